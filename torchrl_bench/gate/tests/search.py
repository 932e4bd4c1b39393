"""Tries the likeliest tests once each, to see which changed lines they run."""

import re
import threading
import time
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from ...base import shell
from ...measure import footprints
from ...measure.process_pair import Side, Sides
from ...measure.reach import Change
from ...process.processes import ExtensionNeeded, ProcessFailure, ProcessTimeout
from ...repo.edits import Line
from ...worker import tracing
from ...worker.kinds import held_session
from ...worker.tracing import Trace
from .candidates import Candidate

_SECONDS_FOR_A_TEST = 4
"""For its fixtures and two calls, one of them traced."""
_POINTS_OF_A_BENCHMARK = 2


@dataclass(frozen=True)
class Tried:
    name: str
    is_benchmark: bool
    seconds: float
    """About what a call takes."""
    lines: frozenset[Line]
    trace: Trace
    on_base: str
    """Why base cannot run it, if it cannot."""


@dataclass
class Search:
    """Its `work` runs in several lanes at once."""

    change: Change
    candidates: Sequence[Candidate]
    lines: Set[Line]
    deadline: float
    tried: list[Tried] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason, by test or file."""
    _points: dict[Candidate, list[str]] = field(default_factory=dict)
    _hope: dict[Candidate, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def work(self, sides: Sides) -> None:
        listing = sides[Side.HEAD].template.call(held_session.listing)
        with self._lock:
            self.left_out |= {file: _reason(text) for file, text in listing.problems.items()}
            for candidate in self.candidates:
                own = [name for name in listing.ids if name.partition("[")[0] == candidate.name]
                self._points.setdefault(candidate, own)
                self._hope.setdefault(candidate, 1)
        while time.monotonic() < self.deadline and (taken := self._next()):
            self._try(*taken, sides)

    def _left(self) -> dict[Line, float]:
        """The lines that no test compares yet. Those that one runs on head matter less."""
        compared = {line for t in self.tried if not t.on_base for line in t.lines}
        on_head = {line for t in self.tried for line in t.lines}
        return {
            line: 0.2 if line in on_head else 1
            for line in self.lines - compared
            # Only head can run what calls a function by a name that base lacks.
            if line not in on_head or self.change.was_there(line.function)
        }

    def _next(self) -> tuple[Candidate, str] | None:
        with self._lock:
            left = Counter[tuple[str, str]]()
            for line, weight in self._left().items():
                left[line.function] += weight  # type: ignore[assignment]

            def promise(candidate: Candidate) -> float:
                if not candidate.is_benchmark:
                    return candidate.promise(left) * self._hope[candidate]
                have = sum(t.name.partition("[")[0] == candidate.name for t in self.tried)
                return (have < _POINTS_OF_A_BENCHMARK) * 1e3 * self._hope[candidate] ** 6

            best = max(filter(self._points.get, self._points), key=promise, default=None)
            if not (best and promise(best)):
                return None
            self._hope[best] *= 0.4
            return best, self._points[best].pop(0)

    def _try(self, candidate: Candidate, name: str, sides: Sides) -> None:
        head = self._probe(name, sides, Side.HEAD)
        if isinstance(head, str):
            self.left_out[name] = head
            self._hope[candidate] *= 0.1 if head == _TOO_LONG else 1
            return
        seconds, trace = head
        with self._lock:
            left = self._left()
        lines = self.change.lines_run(None, trace) & self.lines
        if not (candidate.is_benchmark or lines & left.keys()):
            return
        base = self._probe(name, sides, Side.BASE)
        if not isinstance(base, str):
            before = footprints.of_trace(base[1], self.change.base)
            lines = self.change.lines_run(before, trace) & self.lines
        on_base = base if isinstance(base, str) else ""
        with self._lock:
            self._hope[candidate] *= 1.5
            self.tried.append(
                Tried(name, candidate.is_benchmark, seconds, frozenset(lines), trace, on_base)
            )

    def _probe(self, name: str, sides: Sides, side: Side) -> tuple[float, Trace] | str:
        """A call's seconds and its trace, or why there are none."""
        launcher = sides[side]
        places = str(launcher.subject.path), str(launcher.host.suite)
        changed = self.change.lines_by_file if side is Side.HEAD else {}
        request = tracing.Request(*places, name, True, [], changed, 1, 0)
        limit = min(_SECONDS_FOR_A_TEST, self.deadline + _SECONDS_FOR_A_TEST / 2 - time.monotonic())
        try:
            with launcher.worker(cuda=False) as worker:
                seconds, trace = worker.call(held_session.probe, request, timeout=max(0.5, limit))
        except ProcessTimeout:
            return _TOO_LONG
        except ProcessFailure as failure:
            return _reason(str(failure))
        except ExtensionNeeded:
            return "It needs the native extension, which no case has had compiled."
        return (seconds, trace) if trace else "It starts a Python that cannot be traced."


_TOO_LONG = "It takes too long."


def _reason(error: str) -> str:
    """The line of pytest's report, or of a traceback, that says what went wrong."""
    marked = re.findall(r"(?m)^E   +(\S.*)", error)
    named = [line for line in marked if re.match(r"[\w.]+(Error|Exception|: )", line)]
    last = (named or marked[:1] or [shell.tail(error, 1)])[-1]
    return re.sub(r"^[\w.]*(NotImplementedError|AbsentAPI): ", "", last)[:300]
