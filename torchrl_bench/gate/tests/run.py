"""Chooses a few tests of head, and compares them in pairs, all within half a minute."""

import tempfile
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...base import shell
from ...environments import lending
from ...measure.engine import Engine
from ...measure.lanes import ImportFailure
from ...measure.tally import CaseResult
from ...process.processes import ExtensionNeeded, ProcessFailure
from ...repo.edits import Line
from ...repo.git import BENCHMARKS, Repository
from ...stats.decision import Verdict
from ...suite.selection import matching_names
from ...worker.kinds import repository_tests
from ..request import Request
from . import candidates, comparison
from .search import Search, Tried

FACTOR = 1.25
"""The least that counts. On tiny inputs, one more check of an argument can add a tenth."""
_SEARCH_ENDS = 14
"""Seconds from the start."""
_MOST_TESTS, _SECONDS_TO_LOAD = 12, 10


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
            chosen = _fewest(search.tried, 0.8 * (began + comparison.PAIRS_END - time.monotonic()))
            results = comparison.compare(engine, chosen, factor, began, on_each_core)
        except (ProcessFailure, ImportFailure, ExtensionNeeded) as failure:
            reason = shell.tail(str(failure), 1) or "They need the native extension."
            return Measured(left_out={"All tests": reason})
    measured = _sorted_out(results, search.left_out)
    engine.progress.say(f"The tests took {time.monotonic() - began:.0f} s")
    names = [result.case.name for result in measured.results]
    accepted = {name for text in request.accept for name in matching_names(names, text)}
    overdue = [
        comparison.overdue(name, *seconds, factor) for name, seconds in search.overdue.items()
    ]
    marked = (
        replace(r, accepted=r.verdict is Verdict.SLOWER and r.case.name in accepted)
        for r in (*measured.results, *overdue)
    )
    return replace(measured, results=tuple(marked))


def _cost(test: Tried) -> float:
    """The seconds that a test adds, on two cores. Two or three pairs usually settle it."""
    pairs, at_once = 1 if test.on_base else 2.5, 1 if test.head.concurrent else 2
    return comparison.pair_seconds(test) * pairs / at_once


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
        taken = {comparison.own_name(test.name) for test in chosen}
        useful = (t for t in tried if t.is_benchmark or gain(t))
        useful = (t for t in useful if comparison.own_name(t.name) not in taken)
        fitting = [t for t in useful if _cost(t) <= room or not chosen]
        if not fitting:
            break
        chosen.append(best := max(fitting, key=worth))
        covered |= best.lines
        room -= _cost(best)
    return chosen


def _sorted_out(
    results: Sequence[tuple[Tried, CaseResult]], left_out: Mapping[str, str]
) -> Measured:
    """A test that fails now and then is the business of the repository's own CI."""
    kept, left_out = [], dict(left_out)
    compared, on_head = set[Line](), set[Line]()
    for test, result in results:
        result, name = comparison.renamed(result), comparison.own_name(test.name)
        if result.head is None or not (test.on_base or result.pairs):
            left_out[name] = shell.tail(result.note, 1) or "No time was left to measure it."
        else:
            kept.append(result)
            (on_head if test.on_base else compared).update(test.lines)
    return Measured(tuple(kept), left_out, frozenset(compared), frozenset(on_head - compared))
