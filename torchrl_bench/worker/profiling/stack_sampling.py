"""Where the calls of a case spend their time, in every thread and worker."""

import bisect
import json
import os
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ..instruments import surroundings
from ..places import is_harness, name_at, relative, source_line
from ..running import paired_case
from ..serving import hooks
from . import stack_hook
from .rows import Row, function_name

CALLER = "the calling thread"
_OUTERMOST = ("_bootstrap", "_bootstrap_inner")
"""Above these, a worker has only the frames of the process that it was forked from."""
_STARTERS = ("/threading.py", "/multiprocessing/process.py")
_log: Path
_sampler: stack_hook.Sampler


class Place(NamedTuple):
    function: Row
    line: int
    source: str


class Sample(NamedTuple):
    thread: str
    stack: tuple[Place, ...]
    """The outermost first. It is empty for a sample that was taken as a call returned."""
    seconds: float
    """The CPU time that the sample stands for."""
    waiting: float
    """The rest of the calling thread's time. Zero for the others."""
    late: float | None = None
    """How long the thread ran on after the timer's tick, if that is known."""


class Samples(NamedTuple):
    calls: int
    taken: list[Sample]


def install() -> None:
    """Installs the sampler. Call it before the set-up, which starts the workers."""
    global _log, _sampler
    _log = Path("samples.jsonl").resolve()
    _sampler = stack_hook.Sampler(str(_log))
    hooks.start_in_children(stack_hook, f"Sampler({str(_log)!a}).start()")


def record(seconds: float, most_calls: int) -> Samples:
    surroundings.backward_on_this_thread()
    spans, until = list[tuple[float, float]](), time.monotonic() + seconds
    # A script's run is a fork, in which the sampler has started already.
    if not _sampler.is_running:
        _sampler.start()
    while not spans or (len(spans) < most_calls and time.monotonic() < until):
        call, began = paired_case.next_call(), time.monotonic()
        call()
        spans.append((began, time.monotonic()))
    return Samples(len(spans), _read(spans))


def _read(spans: list[tuple[float, float]]) -> list[Sample]:
    codes, places = defaultdict[int, list[tuple[Row, str]]](list), dict[tuple[int, ...], Place]()
    taken, workers = [], dict[int, int]()

    def place(pid: int, number: int, line: int) -> Place:
        if (key := (pid, number, line)) not in places:
            function, file = codes[pid][number]
            places[key] = Place(function, line, source_line(file, line))
        return places[key]

    def is_outside(pid: int, number: int) -> bool:
        function, file = codes[pid][number]
        starts_worker = function.name.rpartition(".")[2] in _OUTERMOST and file.endswith(_STARTERS)
        return is_harness(file) or starts_worker

    # The last line is empty, or one that a worker is still writing.
    for pid, kind, *row in map(json.loads, _log.read_text().split("\n")[:-1]):
        if kind == "code":
            name, file, line = row
            # Python 3.10 knows only the bare name.
            name = function_name(name if sys.version_info >= (3, 11) else name_at(file, line, name))
            codes[pid].append((Row(name, name, relative(file), line), file))
            continue
        name, began, ended, cpu, stack, late = row
        if not ((found := bisect.bisect(spans, (ended,))) and ended <= spans[found - 1][1]):
            continue
        start = max(
            (n + 1 for n, (code, _) in enumerate(stack) if is_outside(pid, code)), default=0
        )
        frames = tuple(place(pid, *frame) for frame in stack[start:])
        owner = "" if pid == os.getpid() else f"worker {workers.setdefault(pid, len(workers) + 1)}"
        thread = ", ".join(filter(None, [owner, name])) or CALLER
        if frames or thread == CALLER:
            waiting = max(0, ended - began - cpu) * (thread == CALLER)
            taken.append(Sample(thread, frames, cpu, waiting, late))
    return taken
