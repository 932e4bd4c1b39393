"""Counts the work of a case's set-up and of one call, so that two sizes can be compared."""

import os
import resource
import sys
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any, NamedTuple

from ..instruments import allocator, surroundings
from . import paired_case

_PYTHON_SECONDS, _OPERATOR_SECONDS, _ELEMENT_SECONDS, _BYTE_SECONDS = 1e-7, 3e-6, 5e-10, 1e-10
_READ_A_PART = (
    *("index", "_index_put", "gather", "scatter", "take", "put", "embedding", "searchsorted"),
    *("new_", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like"),
)
"""The name prefixes of operators whose time does not depend on the size of their first argument."""
_TOUCH_NOTHING = ("empty", "new_empty", "_unsafe_view", "set_", "resize_", "is_", "sym_")


class Counts(NamedTuple):
    python: int = 0
    """The calls of any Python function, and the lines of TorchRL that ran."""
    operators: int = 0
    elements: int = 0
    """The tensor elements that operators read or wrote."""
    allocated: int = 0
    peak: int = 0
    """The most bytes held at one time. A call's peak includes what the set-up keeps."""

    @property
    def work(self) -> float:
        """A rough time in seconds. It only decides what gets measured."""
        python = self.python * _PYTHON_SECONDS + self.operators * _OPERATOR_SECONDS
        return python + self.elements * _ELEMENT_SECONDS + self.allocated * _BYTE_SECONDS


class Request(NamedTuple):
    build: str
    suite: str
    asv_id: str
    discount_waiting: bool
    counts: bool
    """Whether to count. If not, the case is only set up and warmed up."""
    changed: Mapping[str, Sequence[int]]
    """This side's changed lines, by file."""
    is_full: bool
    """Whether to find the heaviest changed line, and count Python and numpy memory in the peak."""

    @property
    def changed_by_path(self) -> dict[str, set[int]]:
        return {f"{self.build}/{file}": set(lines) for file, lines in self.changed.items()}


class Counted(NamedTuple):
    number: int
    """The number of calls that the case wants in a row, or 0 for any."""
    set_up_seconds: float
    resident: int
    """The most that the process has grown, in bytes."""
    seconds: float
    """The CPU time of the set-up and the call, the counting included."""
    set_up: Counts | None = None
    call: Counts | None = None
    heaviest: tuple[str, int, str] | None = None
    """The file, number and function of the changed line that did the most work."""
    line_seconds: Mapping[tuple[str, int], float] = {}
    """The CPU time of each changed line in a call, with its callees."""


def take(request: Request) -> Counted | paired_case.Skip:
    """Sets the case up and counts its work. Leaves it ready for `paired_case.block`."""
    allocator.steady(returns_large=True)
    surroundings.backward_on_this_thread()
    began, resident = time.process_time(), _most_resident()
    counter, options = _Counter(request), paired_case.Options(False, request.discount_waiting)
    with counter.counting():
        ready = paired_case.setup(request.suite, request.asv_id, options)
    if isinstance(ready, paired_case.Skip):
        return ready
    set_up = counter.read()
    if request.counts or not ready.warm:
        # What `next_call` rebuilds counts towards the peak, but not towards the call's work.
        with counter.counting():
            call = paired_case.next_call()
            counter.read()
            call()
    counts = set_up, counter.read()
    tracemalloc.stop()
    used = _most_resident() - resident, time.process_time() - began
    found = Counted(ready.number, ready.seconds, *used, *counts, counter.heaviest())
    if not request.counts:
        return found._replace(set_up=None, call=None)
    if request.is_full or not request.changed:
        return found
    first, second = (_line_seconds(request.changed_by_path) for _ in range(2))
    return found._replace(line_seconds={k: min(v, second.get(k, 0)) for k, v in first.items()})


def _line_seconds(changed: Mapping[str, set[int]]) -> dict[tuple[str, int], float]:
    """The CPU time of each changed line in one call.

    It shows work that no count sees, such as a search of a list, while that work is still tiny.
    """
    seconds = defaultdict[tuple[str, int], float](float)
    running: dict[FrameType, tuple[int, float]] = {}

    def on_event(frame: FrameType, event: str, _: object) -> Any:
        if (file := frame.f_code.co_filename) not in changed:
            return None
        if began := running.pop(frame, None):
            seconds[file, began[0]] += time.thread_time() - began[1]
        if event == "line" and frame.f_lineno in changed[file]:
            running[frame] = frame.f_lineno, time.thread_time()
        return on_event

    call = paired_case.next_call()
    sys.settrace(on_event)
    try:
        call()
    finally:
        sys.settrace(None)
    return dict(seconds)


def _most_resident() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class _Counter:
    def __init__(self, request: Request) -> None:
        self._is_on, self._package = request.counts, f"{request.build}/torchrl/"
        self._changed = request.changed_by_path if request.is_full else {}
        self._python = self._elements = self._peak = 0
        self._stack, self._operators = ExitStack(), None
        self._by_line: dict[tuple[str, int, str], float] = defaultdict(float)
        # With a torch that lacks dispatch modes, only Python's work is counted.
        with suppress(ImportError):
            from ..support.counting import Operators

            self._operators = Operators()
        # A case's workers must run at their usual speed.
        os.register_at_fork(after_in_child=self._stack.close)
        if request.is_full:
            tracemalloc.start()
            os.register_at_fork(after_in_child=tracemalloc.stop)

    @contextmanager
    def counting(self) -> Iterator[None]:
        with self._stack as stack:
            if self._is_on:
                if self._operators:
                    stack.enter_context(self._observing())
                sys.settrace(self._on_call)
                stack.callback(sys.settrace, None)
            yield

    @contextmanager
    def _observing(self) -> Iterator[None]:
        from ..support.counting import memmaps_under_dispatch
        from ..support.dispatch import Observer

        class Untraced(Observer):
            def run(self, *arguments: Any) -> Any:
                # The observer's own calls would take most of the time, and of the count.
                traces.append(sys.gettrace())
                sys.settrace(None)
                try:
                    return super().run(*arguments)
                except BaseException:
                    sys.settrace(traces.pop())
                    raise

        def note(operation: Any) -> None:
            self._on_operator(operation)
            sys.settrace(traces.pop())

        traces: list[Any] = []
        with memmaps_under_dispatch(), Untraced(note):
            yield

    def read(self) -> Counts:
        """The counts since the last reading."""
        self._note_peak()
        torch = (self._operators.calls, self._operators.allocated) if self._operators else (0, 0)
        found = Counts(self._python, torch[0], self._elements, torch[1], self._peak)
        self._python = self._elements = self._peak = 0
        if self._operators:
            self._operators.calls = self._operators.allocated = 0
        return found

    def heaviest(self) -> tuple[str, int, str] | None:
        if not self._by_line:
            return None
        file, line, function = max(self._by_line, key=self._by_line.__getitem__)
        return f"torchrl/{file.removeprefix(self._package)}", line, function

    def _note_peak(self) -> None:
        tensors = self._operators._live if self._operators else 0
        self._peak = max(self._peak, tensors + tracemalloc.get_traced_memory()[1])
        tracemalloc.reset_peak()

    def _on_call(self, frame: FrameType, _event: str, _: object) -> Any:
        self._python += 1
        return self._on_line if frame.f_code.co_filename.startswith(self._package) else None

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        self._python += event == "line"
        if self._changed:
            self._charge(frame, _PYTHON_SECONDS, only_own=True)
        return self._on_line

    def _on_operator(self, operation: Any) -> None:
        assert self._operators
        name, allocated = operation.operator.__name__, self._operators.allocated
        # A memory map does not count as allocated memory.
        if not name.startswith("from_file"):
            self._operators._note(operation)
            self._elements += (elements := _elements(operation, name))
            self._note_peak()
            if self._changed:
                own = Counts(0, 1, elements, self._operators.allocated - allocated)
                self._charge(operation.caller, own.work)

    def _charge(self, frame: FrameType | None, work: float, only_own: bool = False) -> None:
        """Adds work to the innermost changed line that is running."""
        while frame:
            file = frame.f_code.co_filename
            # Reading a frame's line takes a search of its code, so the file is tested first.
            if file in self._changed and (line := frame.f_lineno) in self._changed[file]:
                self._by_line[file, line, frame.f_code.co_name] += work
                return
            frame = None if only_own else frame.f_back


def _elements(operation: Any, name: str) -> int:
    from ..support.dispatch import tensors_in

    if getattr(operation.operator, "is_view", False) or name.startswith(_TOUCH_NOTHING):
        return 0
    touched = {id(t): t for t in tensors_in(operation.args, operation.kwargs, operation.result)}
    if name.startswith(_READ_A_PART) and operation.args:
        touched.pop(id(operation.args[0]), None)
    return sum(tensor.numel() for tensor in touched.values())
