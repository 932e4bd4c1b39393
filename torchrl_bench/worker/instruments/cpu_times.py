"""The CPU time of a call with workers, in its own process and in each of theirs.

All of them run on one core. After each message that the caller sends, it sleeps until the workers
have nothing left to do. So it never spins while it waits for them, as `ParallelEnv` would for a
whole time slice, and no worker runs ahead of the calls that are counted.
"""

import os
import resource
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple
from unittest.mock import patch

from .clock import cpu_time, threads, workers

_FIRST_SLEEP, _LONGEST_SLEEP = 0.0002, 0.002
_NEVER_RESTS = 0.5
"""Workers that use this many seconds of CPU time after one message are not waited for again."""


class Work(NamedTuple):
    """Seconds of CPU time for one call."""

    own: float
    workers: list[float]


class _Workers:
    def __init__(self, stack: ExitStack) -> None:
        self.pids = list(workers())
        self.waiting = 0.0
        """The CPU time that `wait` itself has used."""
        self._rest = True
        self._states = []
        for pid in self.pids:
            for thread in threads(pid):
                with suppress(OSError):
                    self._states.append(os.open(f"/proc/{pid}/task/{thread}/stat", os.O_RDONLY))
                    stack.callback(os.close, self._states[-1])

    def cpu(self) -> list[float]:
        return list(map(cpu_time, self.pids))

    def _can_run(self) -> bool:
        for state in self._states:
            with suppress(OSError):
                if os.pread(state, 64, 0).rpartition(b")")[2].startswith(b" R"):
                    return True
        return False

    def wait(self) -> None:
        began, used, sleep = time.thread_time(), sum(self.cpu()), _FIRST_SLEEP
        while self._rest and self._can_run():
            time.sleep(sleep)
            sleep = min(1.5 * sleep, _LONGEST_SLEEP)
            self._rest = sum(self.cpu()) - used < _NEVER_RESTS
        self.waiting += time.thread_time() - began

    def own_cpu(self) -> float:
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + ended.ru_utime + ended.ru_stime - self.waiting


def _pin(pids: Iterable[int], cpu: int) -> None:
    for pid in pids:
        for thread in threads(pid):
            with suppress(OSError):
                os.sched_setaffinity(thread, {cpu})


def of_calls(call: Callable[[], object], number: int, cpu: int) -> Work:
    """Makes `number` calls. The processes stay on that CPU afterwards."""
    send = Connection._send_bytes  # type: ignore[attr-defined]

    def send_and_wait(*arguments: Any) -> None:
        send(*arguments)
        # A queue sends from a thread of its own.
        if threading.current_thread() is threading.main_thread():
            others.wait()

    with ExitStack() as stack:
        others = _Workers(stack)
        _pin([os.getpid(), *others.pids], cpu)
        others.wait()
        stack.enter_context(patch.object(Connection, "_send_bytes", send_and_wait))
        before, own = others.cpu(), others.own_cpu()
        for _ in range(number):
            call()
        others.wait()
        own = others.own_cpu() - own
        used = (max(0, now - then) for now, then in zip(others.cpu(), before, strict=True))
        return Work(own / number, [seconds / number for seconds in used])
