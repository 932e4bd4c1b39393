"""Counts how often a case's call runs each function of TorchRL, and times a step of busy work."""

import inspect
import os
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from types import FrameType

from ..running import paired_case

_LOG = Path("calls.log")
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_STEPS = 20_000


def start(build: str) -> None:
    """Logs each call from now on, also in the threads and forks that start later."""
    log, package = os.open(_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND), f"{build}/torchrl/"

    def note(frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event != "call" or not code.co_filename.startswith(package):
            return
        # A generator's events are not calls, and `<lambda>` or `<module>` has no body to edit.
        if not code.co_flags & _RESUMABLE and code.co_name.isidentifier():
            file = code.co_filename[len(build) + 1 :]
            os.write(log, f"{os.getpid()} {file}:{code.co_firstlineno}\n".encode())

    threading.setprofile(note)
    sys.setprofile(note)


def count(calls: int) -> dict[str, list[float]]:
    """For each `file:line`, how often each process runs it in one of the case's calls."""
    seen = Counter[str]()
    for _ in range(calls):
        call = paired_case.next_call()
        os.truncate(_LOG, 0)
        call()
        seen.update(_LOG.read_text().split("\n")[:-1])
    found: dict[str, list[float]] = {}
    for row, times in seen.items():
        found.setdefault(row.partition(" ")[2], []).append(times / calls)
    return found


def seconds_per_step() -> float:
    """The CPU time of one step of the busy work that a calibration plants."""
    began = time.thread_time()
    sum(range(1000, 1000 + _STEPS))
    return (time.thread_time() - began) / _STEPS
