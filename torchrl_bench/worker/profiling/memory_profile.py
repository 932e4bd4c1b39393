"""The bytes that each line holds: Python's objects, NumPy's arrays and torch's tensors."""

import functools
import gc
import sys
import sysconfig
import tracemalloc
import weakref
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..places import WORKER, Functions, frame_in, name_around, relative, source_line
from ..running import paired_case
from ..support import dispatch
from ..support.dispatch import Observer, Operation
from .operators import observing
from .rows import Profile, Row

_Place = tuple[str, int]
_FRAMES = 30
_LIBRARIES = ("<", sys.prefix, sysconfig.get_path("stdlib"), WORKER)


@functools.cache
def _is_library(file: str) -> bool:
    """Whether the file's allocations are charged to its caller in TorchRL or in the case."""
    # Not by the whole path: an environment may be named after TorchRL.
    package, *inner = relative(file).split("/")
    in_build = package == "torchrl" or "benchmarks" in (package, *inner[:1])
    return not in_build and (file.startswith(_LIBRARIES) or package == "tensordict")


def _caller(frame: FrameType | None) -> _Place:
    while frame and _is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


class Tensors:
    """Tracks tensor bytes by line. A line of an `edited` function is charged for its callees."""

    def __init__(self, edited: Functions = frozenset()) -> None:
        self._edited = edited
        self.live, self.most = Counter[_Place](), Counter[_Place]()

    def note(self, operation: Operation) -> None:
        for storage in operation.new_storages():
            frame = frame_in(self._edited, operation.caller) or operation.caller
            place, size = _caller(frame), storage.nbytes()
            self.live[place] += size
            self.most[place] = max(self.most[place], self.live[place])
            weakref.finalize(storage, self.live.subtract, {place: size})

    def at_most(self) -> Profile:
        return _rows(self.most, 1)


def tensors_at_most(edited: Functions, work: Callable[[], object]) -> Profile:
    """The most that each line holds in tensors at one time."""
    return _tensors_of(work, edited).at_most()


def objects_at_most(work: Callable[[], object]) -> Profile:
    """The most that each line holds in other objects at one time."""
    rises, place, before = Counter[_Place](), ("", 0), 0

    def on_event(frame: FrameType, event: str, _: object) -> Any:
        nonlocal place, before
        if _is_library(frame.f_code.co_filename):
            return None
        now, peak = tracemalloc.get_traced_memory()
        rises[place] = max(rises[place], peak - before)
        place, before = _caller(frame.f_back if event == "return" else frame), now
        tracemalloc.reset_peak()
        return on_event

    def traced() -> None:
        sys.settrace(on_event)
        try:
            work()
        finally:
            sys.settrace(None)

    return _rows(_objects_left_by(traced) | rises, 1)


def retained(calls: int, edited: Functions) -> Profile:
    """What each line leaves behind in one call of the case that paired_case has set up."""

    def work() -> None:
        for _ in range(calls):
            paired_case.next_call()()

    objects = Counter[_Place]()
    tensors = _tensors_of(lambda: objects.update(_objects_left_by(work)), edited)
    return _rows(tensors.live + objects, calls)


def _tensors_of(work: Callable[[], object], edited: Functions) -> Tensors:
    tensors = Tensors(edited)
    with observing(Observer(tensors.note)):
        work()
    return tensors


def _objects_left_by(work: Callable[[], object]) -> Counter[_Place]:
    objects = Counter[_Place]()
    tracemalloc.start(_FRAMES)
    try:
        work()
        gc.collect()
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    for found in snapshot.statistics("traceback"):
        if found.traceback[-1].filename not in (__file__, dispatch.__file__):
            own = (frame for frame in reversed(found.traceback) if not _is_library(frame.filename))
            if frame := next(own, None):
                objects[frame.filename, frame.lineno] += found.size
    return objects


def _rows(sizes: Counter[_Place], calls: int) -> Profile:
    """A profile of the sizes, keyed by each line's text, which survives edits above it."""
    rows: Profile = {}
    for (file, line), size in sizes.items():
        if file:
            name = name_around(file, line, "<module>")
            new = Row(name, name, relative(file), line, calls=1, source=source_line(file, line))
            rows.setdefault(f"{new.key}:{new.source}", new).bytes += size / calls
    return rows
