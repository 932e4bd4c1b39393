"""Times each line that a call runs, on each call stack, by tracing it."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..instruments import surroundings
from ..places import is_harness, relative
from ..running import paired_case
from ..support.probes import Schedule
from .rows import Row

_NATIVE = 1.5e-6
"""A longer stretch between two events is native code, whose time tracing hardly changes."""
_PREEMPTED = 1e-4
"""After a longer stretch than this, the thread may have waited for its core."""


class Step(NamedTuple):
    """One line on one call stack. The amounts are per call of the case, without callees."""

    caller: int
    """The index of the step that called its function, or -1."""
    place: Row
    native: float
    """Seconds in operators, in other native code, and asleep."""
    python: float = 0
    """Seconds in the interpreter, which tracing makes several times as slow."""
    runs: float = 1
    then: int = -1
    """The step that ran next. -1 is the call's end."""
    calls: float = 0
    """How often its function was entered at this line."""


Trace = list[Step]
"""Callers come before their callees."""


class _Node:
    __slots__ = ("callees", "caller", "calls", "code", "line", "native", "python", "runs", "then")

    def __init__(self, caller: "_Node | None", code: CodeType | None, line: int) -> None:
        self.caller, self.code, self.line = caller, code, line
        self.native = self.python = self.runs = self.calls = 0.0
        self.callees: dict[int, dict[int, _Node]] = {}
        self.then: _Node | None = None


@contextmanager
def without_compiling() -> Iterator[None]:
    """Compiled code still runs, and the compiler leaves the trace function alone."""
    with sys.modules["torch"].compiler.set_stance("eager_on_recompile"):
        yield


class _Tracer:
    """The clock is stopped while the trace function runs."""

    def __init__(self, by_line: tuple[str, ...], only_those: bool) -> None:
        self._root = _Node(None, None, 0)
        self._nodes: list[_Node] = []
        self._by_line, self._only_those = by_line, only_those

    def run(self, call: Callable[[], object], number: int) -> None:
        clock, schedule, nodes = time.perf_counter, Schedule(), self._nodes
        has_lines = functools.cache(lambda file: relative(file).startswith(self._by_line))
        node, lines, above = self._root, dict[int, _Node](), list[tuple[_Node, dict[int, _Node]]]()
        waited, last = schedule.read()[1], clock()
        since, only_those = last, self._only_those

        def on_event(frame: FrameType, event: str, _: object) -> Any:
            nonlocal node, lines, waited, last, since
            if only_those and event == "call" and not has_lines(frame.f_code.co_filename):
                return None
            now, before = clock(), node
            seconds = now - since
            if now - last > _PREEMPTED:
                earlier, waited = waited, schedule.read()[1]
                seconds = max(0, seconds - (waited - earlier) / 1e9)
            if event == "return":
                node, lines = above.pop()
            elif event != "exception":
                if event == "call":
                    above.append((node, lines))
                    lines = node.callees.setdefault(id(frame.f_code), {})
                    frame.f_trace_lines = has_lines(frame.f_code.co_filename)
                if (line := frame.f_lineno) not in lines:
                    lines[line] = _Node(above[-1][0], frame.f_code, line)
                    nodes.append(lines[line])
                node = lines[line]
                node.runs += 1
                node.calls += event == "call"
            if seconds > _NATIVE:
                before.native += seconds
                before.then = node
            else:
                before.python += seconds
                before.then = before.then or node
            last, since = now, clock()
            return on_event

        sys.settrace(on_event)
        try:
            for _ in range(number):
                call()
        finally:
            sys.settrace(None)

    def steps(self, calls: int) -> Trace:
        """The trace, without the tool's own frames."""
        index: dict[_Node | None, int] = {self._root: -1}
        kept = list[tuple[_Node, CodeType]]()
        for node in self._nodes:
            if not node.code or is_harness(node.code.co_filename):
                index[node] = index[node.caller]
            else:
                index[node] = len(kept)
                kept.append((node, node.code))
        return [
            Step(
                index[node.caller],
                _place(code.co_filename, code, node.line or code.co_firstlineno),
                *(node.native / calls, node.python / calls, node.runs / calls),
                index.get(node.then, -1),
                node.calls / calls * code.co_name.isidentifier(),
            )
            for node, code in kept
        ]


@functools.cache
def _place(_file: str, code: CodeType, line: int) -> Row:
    """The file is a part of the key, since equal code in two files compares equal."""
    return Row.at(code, line)


def of_calls(number: int, by_line: tuple[str, ...], blocks: int = 1) -> Trace:
    """Traces the current case. In files outside the prefixes `by_line`, a function is one step."""
    tracer = _Tracer(by_line, only_those=False)
    surroundings.backward_on_this_thread()
    for _ in range(blocks):
        call = paired_case.next_call()
        with surroundings.without_collector(), without_compiling():
            tracer.run(call, number)
    return tracer.steps(number * blocks)


def of_long_run(calls: int, by_line: tuple[str, ...]) -> Trace:
    """Traces calls with the garbage collector on, whose time goes to the line that set it off."""
    tracer = _Tracer(by_line, only_those=True)
    with without_compiling():
        for _ in range(calls):
            tracer.run(paired_case.next_call(), 1)
    return tracer.steps(calls)


def of_set_up(suite: str, asv_id: str, by_line: tuple[str, ...]) -> Trace:
    """Traces the set-up and the first call, in a process that has run neither."""
    tracer = _Tracer(by_line, only_those=True)
    with without_compiling():
        tracer.run(lambda: paired_case.run_once(suite, asv_id), 1)
    return tracer.steps(1)
