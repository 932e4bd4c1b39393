"""Tries the likeliest tests once each, to see which changed lines they run."""

import math
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...base import shell
from ...measure.sides.process_pair import Side, Sides
from ...measure.tracing import footprints
from ...measure.tracing.reach import Change
from ...process.processes import ExtensionNeeded, ProcessFailure, ProcessTimeout
from ...repo.edits import Line
from ...repo.outline import Function
from ...worker.kinds import held_session
from ...worker.tracing import probed_test, recording
from ...worker.tracing.probed_test import COMPILES
from ...worker.tracing.recording import Trace
from ..evidence import TESTS_FAIL_FROM
from . import stalls
from .candidates import OF_BASE, Candidate, own_name

_SECONDS_FOR_A_TEST, _SECONDS_FOR_A_GUESS = 4, 2
"""Limits on the fixtures and two calls, one traced: for a test that the diff touches, or not."""
_POINTS_OF_A_BENCHMARK = 2
_MISSES_OF_A_TEST = 3
"""A test function is given up once this many of its parameter sets have run nothing new."""
_SLOW_MISS = 0.7
"""One parameter set that runs nothing new is enough if it took more than this many seconds."""
_MOST_MISSES = 20
"""The search ends after this many untouched tests in a row run nothing new."""
_TOO_LONG = "It takes too long."


class _Death(str):
    """The reason why a test killed two processes in a row."""


class Run(NamedTuple):
    """One traced run of a test on one side."""

    seconds: float
    """The rough time of one call."""
    process_seconds: float
    """The rough time of a process that times the test, fixtures included."""
    whole_seconds: float
    """What the fixtures and two calls took, one of them traced."""
    concurrent: bool
    trace: Trace


@dataclass(frozen=True, eq=False)
class Tried:
    name: str
    is_benchmark: bool
    head: Run
    """Head's run, or base's if head timed out."""
    base: Run | None
    lines: frozenset[Line]
    on_base: str = ""
    """Why base cannot run it, if it cannot."""
    stalled: bool = False
    """Whether head once exceeded a time limit that was ample for base."""

    @property
    def whole_seconds(self) -> float:
        return (self.base or self.head).whole_seconds

    @property
    def is_suspect(self) -> bool:
        slower = self.base and self.head.seconds > TESTS_FAIL_FROM * self.base.seconds
        return self.stalled or bool(slower)


@dataclass
class Search:
    """The search's state, shared by `work` in several lanes. A test may outlast the deadline."""

    change: Change
    candidates: Sequence[Candidate]
    lines: Set[Line]
    deadline: float
    tried: list[Tried] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each test or file was left out."""
    late_files: set[str] = field(default_factory=set)
    """The files that base imports, and whose import timed out on head."""
    late_on_base: set[str] = field(default_factory=set)
    """The files that head imports, and whose import timed out on base."""
    deaths: dict[str, str] = field(default_factory=dict)
    """How head's process died, by the name of a test that base runs."""
    has_run: bool = False
    _points: dict[Candidate, list[str]] = field(default_factory=dict)
    """The ids of each test's parameter sets that are yet to be tried."""
    _tries: Counter[Candidate] = field(default_factory=Counter)
    """How many of each test's tries ran nothing new, or are still running."""
    _turns: Counter[Function] = field(default_factory=Counter)
    _stands_in: set[str] = field(default_factory=set)
    """The test functions whose version on base is worth a try, since head's cannot be compared."""
    _compiling: dict[Candidate, str] = field(default_factory=dict)
    """Each test's first parameter set that was stopped when it began to compile."""
    _compiled: set[Candidate] = field(default_factory=set)
    _misses: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def work(self, sides: Sides) -> None:
        before, listing = (sides[side].template.call(probed_test.listing) for side in Side)
        if listing.error:
            raise ProcessFailure(f"pytest does not start: {_reason(listing.error)}")
        with self._lock:
            self.has_run = True
            self.late_files |= listing.late - before.problems.keys()
            self.late_on_base |= before.late - listing.problems.keys()
            problems = (item for item in listing.problems.items() if OF_BASE not in item[0])
            self.left_out |= {file: _reason(text) for file, text in problems}
            if not self._points:
                self._list(listing)
        while time.monotonic() < self.deadline and (taken := self._next()):
            self._try(*taken, sides, may_compile=False)
        while time.monotonic() < self.deadline and (taken := self._last_resort()):
            self._try(*taken, sides, may_compile=True)

    def _list(self, listing: held_session.Listing) -> None:
        by_name = {candidate.name: candidate for candidate in self.candidates}
        ids = {name: test for name in listing.ids if (test := by_name.get(name.partition("[")[0]))}
        for name, test in ids.items():
            if name not in listing.skips:
                self._points.setdefault(test, []).append(name)
        skipped = {test: name for name, test in ids.items() if test not in self._points}
        self.left_out |= {n: listing.skips[n] for n in skipped.values() if OF_BASE not in n}
        listed = {test.name for test in self._points}
        self._stands_in = set(map(own_name, listed)) - listed

    def _left(self) -> set[Line]:
        """The lines that no test compares yet, and that one still may."""
        compared = {line for t in self.tried if not t.on_base for line in t.lines}
        on_head = {line for t in self.tried for line in t.lines}
        return {
            line
            for line in self.lines - compared
            if not line.raises
            # Only head can run what calls a function by a name that base lacks.
            if line not in on_head or self.change.was_there(line.function)
        }

    def _next(self) -> tuple[Candidate, str] | None:
        """The next test to try: benchmarks, then base's versions, touched tests, and the rest.

        For the rest, the uncovered functions take turns, each with the test that names it best.
        """
        with self._lock:
            left = {line.function for line in self._left()}
            old = set(filter(self.change.was_there, left))

            def is_hopeful(test: Candidate) -> bool:
                if test.is_benchmark:
                    have = sum(t.name.partition("[")[0] == test.name for t in self.tried)
                    return have < _POINTS_OF_A_BENCHMARK
                if OF_BASE in test.name and own_name(test.name) not in self._stands_in:
                    return False
                wanted = old if OF_BASE in test.name else left
                leads_there = wanted and (test.touched or test.weight(wanted))
                return bool(leads_there) and self._tries[test] < _MISSES_OF_A_TEST

            def rank(test: Candidate) -> tuple[object, ...]:
                claims = [(-self._turns[f], test.mentions[f]) for f in left & test.mentions.keys()]
                # A touched test gets two tries before another gets one.
                ahead = test.touched - self._tries[test]
                claim = max(claims, default=(-math.inf, 0))
                # Head's version has just failed, and base's may well compare the same lines.
                stands_in = OF_BASE in test.name and not self._tries[test]
                return test.is_benchmark, stands_in, ahead, test.touched, claim

            hopeful = (test for test, points in self._points.items() if points and is_hopeful(test))
            if not (best := max(hopeful, key=rank, default=None)) or self._misses >= _MOST_MISSES:
                return None
            self._tries[best] += 1
            self._turns.update(best.mentions.keys())
            # New tests that fail on base must not use up the turns of those that it can run.
            self._misses += not best.touched
            return best, self._points[best].pop(0)

    def _last_resort(self) -> tuple[Candidate, str] | None:
        """The next test to run with compiling allowed, for a function that nothing else enters."""
        with self._lock:
            timed = (self.change.edits.lines - self.lines).union(*(t.lines for t in self.tried))
            wanted = {line.function for line in self._left()} - {line.function for line in timed}
            # If a test has run with parameters that do not compile, its lines are already known.
            known = {test.name.partition("[")[0] for test in self.tried}
            for test, name in self._compiling.items():
                if test.weight(wanted) and test.name not in known and test not in self._compiled:
                    self._compiled.add(test)
                    self.left_out.pop(name, None)
                    return test, name
            return None

    def _try(self, candidate: Candidate, name: str, sides: Sides, may_compile: bool) -> None:
        limit = _SECONDS_FOR_A_TEST if candidate.touched else _SECONDS_FOR_A_GUESS
        head = self._probe(name, sides, Side.HEAD, limit, may_compile)
        base, stalled = None, False
        if head in (_TOO_LONG, COMPILES):
            # The timeout or the compilation may be the slowdown itself, so see what base does.
            base = self._probe(name, sides, Side.BASE, limit, may_compile or head == _TOO_LONG)
            if isinstance(base, Run):
                stalled = head == _TOO_LONG and limit > TESTS_FAIL_FROM * base.whole_seconds
                head = self._probe(name, sides, Side.HEAD, stalls.patience(base.whole_seconds))
                if head == _TOO_LONG:
                    late = Tried(name, candidate.is_benchmark, base, base, frozenset(), "", True)
                    self.tried.append(late)
                    return
            elif base not in (_TOO_LONG, COMPILES):
                self._stands_in.add(candidate.name)
        if isinstance(head, _Death):
            base = base or self._on_base(name, sides, limit, limit)
            if isinstance(base, Run):
                self.deaths[name] = head
                return
        with self._lock:
            left = self._left()
            if isinstance(head, str):
                self._leave_out(candidate, name, head, {line.function for line in left})
                return
            lines = self.change.lines_run(None, head.trace) & self.lines
            tried = Tried(name, candidate.is_benchmark, head, None, frozenset(lines))
            if isinstance(base, Run):
                tried = replace(tried, base=base, stalled=stalled)
            if not (candidate.is_benchmark or tried.is_suspect or lines & left):
                if head.whole_seconds > _SLOW_MISS:
                    self._points[candidate].clear()
                return
        base = base or self._on_base(name, sides, limit, head.whole_seconds)
        if isinstance(base, str):
            self._add(candidate, replace(tried, on_base=base))
        else:
            before = footprints.of_trace(base.trace, self.change.base)
            lines = self.change.lines_run(before, head.trace) & self.lines
            self._add(candidate, replace(tried, base=base, lines=frozenset(lines)))

    def _add(self, candidate: Candidate, tried: Tried) -> None:
        with self._lock:
            known = (other.lines for other in self.tried if tried.on_base or not other.on_base)
            if candidate.is_benchmark or tried.lines.difference(*known):
                self._misses = 0
                self._tries[candidate] -= 1
            if tried.on_base:
                self._stands_in.add(candidate.name)
            self.tried.append(tried)

    def _on_base(self, name: str, sides: Sides, limit: float, of_head: float) -> Run | str:
        """Runs the test on base. One timeout may be chance, and would leave head uncompared."""
        if (base := self._probe(name, sides, Side.BASE, limit)) == _TOO_LONG:
            return self._probe(name, sides, Side.BASE, stalls.patience(of_head))
        return base

    def _leave_out(self, test: Candidate, name: str, reason: str, left: Set[Function]) -> None:
        if (test.touched or test.weight(left)) and OF_BASE not in name:
            self.left_out[name] = reason
        if reason == _TOO_LONG:
            self._points[test].clear()
        elif reason == COMPILES:
            self._compiling.setdefault(test, name)
        else:
            self._stands_in.add(test.name)

    def _probe(
        self,
        name: str,
        sides: Sides,
        side: Side,
        limit: float,
        may_compile: bool = True,
        again: bool = False,
    ) -> Run | str:
        """Runs the test once, or returns why it did not run. Raises if no process can start."""
        began = time.monotonic()
        launcher = sides[side]
        places = str(launcher.subject.path), str(launcher.host.suite)
        changed = self.change.lines_by_file if side is Side.HEAD else {}
        request = recording.Request(*places, name, True, [], changed, 1, 0)
        with launcher.worker(cuda=False) as worker:
            try:
                probe = worker.call(probed_test.probe, request, may_compile, timeout=limit)
            except ProcessTimeout:
                return _TOO_LONG
            except ProcessFailure as failure:
                # A process can die by chance.
                if worker.has_ended and not again:
                    return self._probe(name, sides, side, limit, may_compile, again=True)
                reason = _reason(str(failure))
                return _Death(reason) if worker.has_ended else reason
            except ExtensionNeeded:
                return (
                    "It needs the native extension, which was not compiled since no case uses it."
                )
            whole = time.monotonic() - began
        if not probe.trace:
            return "It starts a Python that cannot be traced."
        untraced = time.monotonic() - began - probe.trace.seconds[1] + 1.5 * probe.seconds
        return Run(probe.seconds, untraced + 0.1, whole, probe.concurrent, probe.trace)


def _reason(error: str) -> str:
    """The line of pytest's report, or of a traceback, that says what went wrong."""
    marked = re.findall(r"(?m)^E   +(\S.*)", error)
    named = [line for line in marked if re.match(r"[\w.]+(Error|Exception|: )", line)]
    last = (named or marked[:1] or [shell.tail(error, 1)])[-1]
    return re.sub(r"^[\w.]*(NotImplementedError|AbsentAPI): ", "", last)[:300]
