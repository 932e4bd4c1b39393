"""Chooses a few tests of head, and compares them in pairs, all within half a minute."""

import math
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...base import shell
from ...environments import lending
from ...measure import causes, sampling
from ...measure.engine import Engine
from ...measure.lanes import ImportFailure
from ...measure.process_pair import Sides
from ...measure.sampling import Effort, Rule
from ...measure.tally import CaseResult
from ...process.processes import ExtensionNeeded, ProcessFailure
from ...repo.edits import Line
from ...repo.git import BENCHMARKS, Repository
from ...stats.decision import Verdict
from ...suite import kinds
from ...suite.catalog import Case
from ...suite.selection import matching_names
from ...worker.kinds import held_session, repository_tests
from ..outcome import BASES_VERSION, is_far_slower
from ..request import Request
from . import candidates
from .search import Search, Tried

FACTOR = 1.25
"""The least that counts. On tiny inputs, one more check of an argument can add a tenth."""
_SEARCH_ENDS, _PAIRS_END, _ALL_ENDS = 14, 26, 30
"""Seconds from the start."""
_MOST_TESTS = 12
_CALLS_OF_A_PROFILE, _TIMEOUT, _SECONDS_TO_LOAD = 60, 5, 10
_OTHER = "On head, the test itself has other parameters or runs other lines."
_ABSENT = "-"
"""The id of no test. Base gets it in the place of one that it cannot run."""


@dataclass(frozen=True)
class Measured:
    results: tuple[CaseResult, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The reason, by test or file."""
    compared: frozenset[Line] = frozenset()
    on_head_only: frozenset[Line] = frozenset()


def adds_benchmarks(repo: Repository, base: str, head: str) -> bool:
    touched = candidates.touched_lines(repo, base, head)
    return any(file.startswith(f"{BENCHMARKS}/") for file in touched)


def run(
    repo: Repository, base: str, head: str, engine: Engine, lines: Set[Line], request: Request
) -> Measured:
    """Runs tests for `lines`, and the benchmarks that the diff touches. It uses the engine up."""
    began = time.monotonic()
    touched, change = candidates.touched_lines(repo, base, head), engine.tracer.change
    wanted = {line for line in lines if not line.raises}
    if not (wanted or adds_benchmarks(repo, base, head)):
        return Measured()
    with tempfile.TemporaryDirectory(prefix="trb-", ignore_cleanup_errors=True) as folder:
        suite, tree = Path(folder, repository_tests.LIST), Path(folder, repository_tests.TREE)
        candidates.export(repo, base, head, touched, tree)
        if not (likely := candidates.find(tree, touched, wanted, change.head.sources)):
            return Measured()
        suite.write_text("\n".join(candidate.name for candidate in likely), encoding="utf-8")
        lending.lend("pytest", Path(folder, repository_tests.LENT))
        engine.progress.say("Looking for tests of the repository that run the change")
        factor = max(request.factor, FACTOR)
        search = Search(change, likely, lines, began + _SEARCH_ENDS)
        try:
            on_each_core = engine.switch_to(suite, _SECONDS_TO_LOAD)
            on_each_core(search.work)
            chosen = _fewest(search.tried, 0.8 * (began + _PAIRS_END - time.monotonic()))
            results = _compare(engine, chosen, factor, began, on_each_core)
        except (ProcessFailure, ImportFailure, ExtensionNeeded) as failure:
            reason = shell.tail(str(failure), 1) or "They need the native extension."
            return Measured(left_out={"All tests": reason})
    measured = _sorted_out(results, search.left_out)
    engine.progress.say(f"The tests took {time.monotonic() - began:.0f} s")
    names = [result.case.name for result in measured.results]
    accepted = {name for text in request.accept for name in matching_names(names, text)}
    overdue = [_overdue(name, *seconds, factor) for name, seconds in search.overdue.items()]
    marked = (
        replace(r, accepted=r.verdict is Verdict.SLOWER and r.case.name in accepted)
        for r in (*measured.results, *overdue)
    )
    return replace(measured, results=tuple(marked))


def _own_name(name: str) -> str:
    return name.replace(f"{candidates.OF_BASE}::", ".py::", 1)


def _pair_seconds(test: Tried) -> float:
    return test.head.process_seconds * (1 if test.on_base else 2)


def _cost(test: Tried) -> float:
    """The seconds that a test adds, on two cores. Two or three pairs usually settle it."""
    return _pair_seconds(test) * (1 if test.on_base else 2.5) / (1 if test.head.concurrent else 2)


def _fewest(tried: Sequence[Tried], room: float) -> list[Tried]:
    """New benchmarks, then the tests that run most lines for their time.

    Those that both sides can run have the first claim on half of the `room`.
    """
    chosen, covered, half = list[Tried](), set[Line](), room / 2

    def gain(test: Tried) -> int:
        return sum(not line.raises for line in test.lines - covered)

    def worth(test: Tried) -> tuple[bool, bool, float]:
        return test.is_benchmark, not test.on_base and room > half, gain(test) / _cost(test)

    while len(chosen) < _MOST_TESTS:
        taken = {_own_name(test.name) for test in chosen}
        useful = (t for t in tried if t.is_benchmark or gain(t))
        useful = (t for t in useful if _own_name(t.name) not in taken)
        fitting = [t for t in useful if _cost(t) <= room or not chosen]
        if not fitting:
            break
        chosen.append(best := max(fitting, key=worth))
        covered |= best.lines
        room -= _cost(best)
    return chosen


def _named(name: str, factor: float) -> Case:
    plain = Case(name, (), 0, ("gate", "full"), "", "seconds", _TIMEOUT, False)
    return replace(plain, kind=kinds.TEST, own_factor=factor)


def _case(test: Tried, factor: float) -> Case:
    rival = _ABSENT * bool(test.on_base)
    return replace(_named(test.name, factor), multiprocess=test.head.concurrent, rival=rival)


def _overdue(name: str, base: float, head: float, factor: float) -> CaseResult:
    note = (
        f"Head was stopped after {head:.2g} s, and base took {base:.2g} s for the same two calls."
    )
    ratios = (math.log(head / base),)
    return _renamed(CaseResult(_named(name, factor), Verdict.UNDECIDED, None, ratios, note=note))


def _renamed(result: CaseResult) -> CaseResult:
    if (name := _own_name(result.case.name)) == result.case.name:
        return result
    result = replace(result, case=replace(result.case, benchmark=name))
    return result.noting(f"{BASES_VERSION}\n{result.note}")


def _compare(
    engine: Engine,
    tests: Sequence[Tried],
    factor: float,
    began: float,
    on_each_core: Callable[[Callable[[Sides], None]], None],
) -> list[tuple[Tried, CaseResult]]:
    cases = [_case(test, factor) for test in tests]
    deadline = began + min(_PAIRS_END, _ALL_ENDS - 1 - max(map(_pair_seconds, tests), default=0))
    compared = [case for case in cases if not case.rival]
    rule = Rule(
        factor,
        max(1, len(compared)),
        Effort(max(1, deadline - time.monotonic()), quick=True),
        bounds=dict.fromkeys(compared, lambda _: math.inf),
    )
    results = sampling.sample(engine.sampler(cases, deadline), rule)
    slower = [index for index, result in enumerate(results) if is_far_slower(result)]

    def doubt(sides: Sides) -> None:
        with suppress(IndexError):
            while True:
                if _does_other_work(tests[index := slower.pop()].name, sides):
                    results[index] = replace(results[index], verdict=Verdict.UNDECIDED, note=_OTHER)

    on_each_core(doubt)
    found = list(zip(tests, results, strict=True))
    return [(test, _explained(engine, test, result, factor, began)) for test, result in found]


def _does_other_work(name: str, sides: Sides) -> bool:
    """As when it loops over a list of the library's, and head's is longer."""
    seen = set()
    for launcher in sides.values():
        with launcher.worker(cuda=False) as worker, suppress(ProcessFailure):
            seen.add(worker.call(held_session.own_work, name, timeout=_TIMEOUT))
    return len(seen) > 1


def _explained(
    engine: Engine, test: Tried, result: CaseResult, factor: float, began: float
) -> CaseResult:
    """With a profile if there is time for one, or else with the edited functions that it runs."""
    if test.on_base:
        return result.noting(f"Base cannot run it: {test.on_base}")
    if not (result.verdict is Verdict.SLOWER or result.is_suspect(factor)):
        return result
    if time.monotonic() + 1 + _CALLS_OF_A_PROFILE * test.head.seconds < began + _ALL_ENDS:
        return replace(result, causes=engine.profile({result.case: Verdict.SLOWER})[result.case])
    edited = causes.edited(engine.tracer.change.edits, test.head.trace.functions, ())
    return replace(result, causes=causes.Causes(edited))


def _sorted_out(
    results: Sequence[tuple[Tried, CaseResult]], left_out: Mapping[str, str]
) -> Measured:
    """A test that fails now and then is the business of the repository's own CI."""
    kept, left_out = [], dict(left_out)
    compared, on_head = set[Line](), set[Line]()
    for test, result in results:
        result, name = _renamed(result), _own_name(test.name)
        if result.head is None or not (test.on_base or result.pairs):
            left_out[name] = shell.tail(result.note, 1) or "No time was left to measure it."
        else:
            kept.append(result)
            (on_head if test.on_base else compared).update(test.lines)
    return Measured(tuple(kept), left_out, frozenset(compared), frozenset(on_head - compared))
