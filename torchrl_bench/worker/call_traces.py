"""Times the call of the case that paired_case has set up by call stack, and by line."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from types import CodeType, FrameType
from typing import Any

from . import paired_case, profiles
from .places import source_line
from .rows import Profile, Row, Stacks

_DEEPEST = 150
"""The time of deeper calls counts as that of their ancestor at this depth."""
_Tracer = Callable[[FrameType, str, Any], Any]


def _trace(on_call: _Tracer, number: int) -> None:
    """Runs the case's call with `on_call` as the trace function."""
    call = paired_case.next_call()

    def traced() -> None:
        sys.settrace(on_call)
        try:
            call()
        finally:
            sys.settrace(None)

    profiles.run(traced, number, without_compiling())


@contextmanager
def without_compiling() -> Iterator[None]:
    """Compiled code still runs, and the compiler leaves the trace function alone."""
    torch = sys.modules.get("torch")
    with torch.compiler.set_stance("eager_on_recompile") if torch else nullcontext():
        yield


@dataclass
class _Node:
    seconds: float = 0
    children: dict[CodeType, "_Node"] = field(default_factory=dict)


def stacks(number: int) -> Stacks:
    """Each call stack's own time. The clock is stopped while the trace function runs."""
    root, clock = _Node(), time.perf_counter
    running, since = [root], clock()

    def on_call(frame: FrameType, *_: object) -> _Tracer | None:
        nonlocal since
        if len(running) > _DEEPEST:
            return None
        caller, now = running[-1], clock()
        caller.seconds += now - since
        frame.f_trace_lines = False
        if frame.f_code not in caller.children:
            caller.children[frame.f_code] = _Node()
        running.append(caller.children[frame.f_code])
        since = clock()
        return on_event

    def on_event(_: FrameType, event: str, __: object) -> _Tracer:
        nonlocal since
        if event == "return":
            running.pop().seconds += clock() - since
            since = clock()
        return on_event

    _trace(on_call, number)
    found: Stacks = {}
    pending: list[tuple[tuple[str, ...], _Node]] = [((), root)]
    while pending:
        above, node = pending.pop()
        for code, child in node.children.items():
            new = Row.of(code)
            stack = (*above, sys.intern(new.key))
            found.setdefault(stack, new).own += child.seconds / number
            pending.append((stack, child))
    return found


def lines(number: int, functions: frozenset[tuple[str, str]]) -> Profile:
    """The time of each line, callees included, of the functions with these files and names."""
    seconds: dict[CodeType, dict[int, float] | None] = {}

    def on_call(frame: FrameType, *_: object) -> _Tracer | None:
        if frame.f_code not in seconds:
            row = Row.of(frame.f_code)
            seconds[frame.f_code] = {} if (row.file, row.name) in functions else None
        if (by_line := seconds[frame.f_code]) is None:
            return None
        line, since = 0, 0.0

        def on_event(frame: FrameType, *_: object) -> _Tracer:
            nonlocal line, since
            if line:
                by_line[line] = by_line.get(line, 0) + time.perf_counter() - since
            line, since = frame.f_lineno, time.perf_counter()
            return on_event

        return on_event

    _trace(on_call, number)
    rows: Profile = {}
    for code, by_line in seconds.items():
        for line, total in (by_line or {}).items():
            row = replace(Row.of(code), line=line, source=source_line(code.co_filename, line))
            rows.setdefault(f"{row.key}:{line}", row).own += total / number
    return rows
