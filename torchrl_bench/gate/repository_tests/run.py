"""Chooses a few tests of head, and compares them in pairs."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...base import scratch, shell
from ...base.errors import BenchError
from ...environments import lending
from ...environments.builds import Subject
from ...measure.engine import Engine, start
from ...measure.sides.lanes import ImportFailure
from ...measure.sides.process_pair import Side
from ...measure.tracing.reach import Change
from ...measure.verdicts.tally import CaseResult
from ...measure.workbench import Workbench
from ...process.launcher import launch
from ...process.processes import ExtensionNeeded, ProcessFailure, ProcessTimeout
from ...repo.edits import Line
from ...repo.git import BENCHMARKS, Repository
from ...stats.decision import FEWEST_PAIRS, Verdict
from ...suite.selection import matching_names
from ...worker.kinds import repository_tests
from .. import evidence
from ..request import Request
from . import candidates, comparison, stalls
from .candidates import Candidate
from .search import Search, Tried

log = logging.getLogger(__name__)

FACTOR = 1.25
"""The smallest factor for a test. On tiny inputs, one more check of an argument can add a tenth."""
_SEARCH_ENDS, _LEAST_SEARCH = 14, 6
"""Seconds from the stage's start, and from the imports' end. The search ends at the later one."""
_MOST_TESTS, _SECONDS_FOR_PAIRS = 12, 20
"""These limit which tests are chosen. A chosen one gets all the pairs that it needs."""
_SECONDS_TO_LOAD = 30
_SECONDS_FOR_A_FILE, _SECONDS_FOR_A_FILE_AGAIN = 4, 30
"""The limits on a test file's import: at first, and in the retry. The retry's is above the
limit within which the check for hangs saw the import end."""


@dataclass(frozen=True)
class Measured:
    results: tuple[CaseResult, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each test or file was left out."""
    compared: frozenset[Line] = frozenset()
    on_head_only: frozenset[Line] = frozenset()

    @property
    def crashed(self) -> bool:
        return evidence.ALL_TESTS in self.left_out


def adds_benchmarks(repo: Repository, base: str, head: str) -> bool:
    touched = candidates.touched_lines(repo, base, head)
    return any(file.startswith(f"{BENCHMARKS}/") for file in touched)


@dataclass(frozen=True)
class Stage:
    """Runs tests for `lines`, and the benchmarks that the diff touches."""

    bench: Workbench
    request: Request
    commits: tuple[str, str]
    subjects: tuple[Subject, Subject]
    change: Change
    lines: Set[Line]

    @property
    def _factor(self) -> float:
        return max(self.request.factor, FACTOR)

    def run(self, engine: Engine, again: bool = False) -> Measured:
        """Runs the stage, which leaves the engine unusable for cases.

        A crash is returned and not raised, since an exception would lose the cases' results.
        """
        try:
            measured = self._compiling_on_demand(engine, again)
        except (ProcessFailure, ImportFailure, BenchError) as failure:
            return Measured(left_out={evidence.ALL_TESTS: shell.tail(str(failure), 3)})
        except Exception as error:
            log.debug("The tests' stage crashed", exc_info=True)
            return Measured(left_out={evidence.ALL_TESTS: repr(error)})
        accepted = self._accepted(result.case.name for result in measured.results)
        marked = (
            replace(r, accepted=evidence.can_be_accepted(r) and r.case.name in accepted)
            for r in measured.results
        )
        return replace(measured, results=tuple(marked))

    def _compiling_on_demand(self, engine: Engine, again: bool) -> Measured:
        """If importing a test file uses the native extension, only this stage starts again."""
        with suppress(ExtensionNeeded):
            return self._run(engine, again)
        log.info("A test file uses the native extension: running the tests again with it")
        before, after = (replace(builder, stand_in=False) for builder in self.bench.builders)
        bench = replace(self.bench, builder=after, base_builder=self.bench.base_builder and before)
        subjects = bench.subjects(*self.commits)
        with start(bench, ()) as fresh:
            fresh.use(*subjects)
            return replace(self, bench=bench, subjects=subjects)._run(fresh, again)

    def _accepted(self, names: Iterable[str]) -> set[str]:
        own = {name: candidates.own_name(name) for name in names}
        shown = list(own.values())
        matching = {name for text in self.request.accept for name in matching_names(shown, text)}
        return {name for name in own if own[name] in matching}

    def _run(self, engine: Engine, again: bool) -> Measured:
        began, repo = time.monotonic(), self.bench.repo
        touched = candidates.touched_lines(repo, *self.commits)
        wanted = {line for line in self.lines if not line.raises}
        if not (wanted or adds_benchmarks(repo, *self.commits)):
            return Measured()
        with scratch.folder() as folder:
            suite, tree = Path(folder, repository_tests.LIST), Path(folder, repository_tests.TREE)
            candidates.export(repo, *self.commits, touched, tree)
            if not (likely := candidates.find(tree, touched, wanted, self.change.head.sources)):
                return Measured()
            lending.lend("pytest", Path(folder, repository_tests.LENT))
            engine.progress.say("Looking for tests of the repository that run the change")
            measured = self._measure(engine, suite, likely, began, again)
        engine.progress.say(f"The tests took {time.monotonic() - began:.0f} s")
        return measured

    def _measure(
        self, engine: Engine, suite: Path, likely: Sequence[Candidate], began: float, again: bool
    ) -> Measured:
        files = list(dict.fromkeys(candidate.name.partition("::")[0] for candidate in likely))
        each = _SECONDS_FOR_A_FILE_AGAIN if again else _SECONDS_FOR_A_FILE
        repository_tests.write(suite, each, [candidate.name for candidate in likely])
        try:
            on_each_core = engine.switch_to(suite, _SECONDS_TO_LOAD + each * len(files))
        except ProcessTimeout:
            # Native code can hang where no signal interrupts it.
            if hanging := self._hanging(suite, files):
                return Measured(_once_each(hanging))
            raise
        deadline = max(began + _SEARCH_ENDS, time.monotonic() + _LEAST_SEARCH)
        search = Search(self.change, likely, self.lines, deadline)
        on_each_core(search.work)
        if not search.has_run:
            raise ProcessFailure("The processes that held the tests have died.")
        hanging = self._hanging(suite, [file for file in files if file in search.late_files])
        # Both versions of a test may die.
        dead = {candidates.own_name(name): name for name in sorted(search.deaths)}
        broken = [self._broken(name, search.deaths[name]) for name in dead.values()]
        fails = self._fail(hanging) or bool(broken)
        if search.late_on_base and not (fails or again):
            raise ProcessFailure("Importing a test file took too long on base.")
        if len(hanging) < len(search.late_files) and not (fails or again):
            raise ProcessFailure("Importing a test file took too long on head.")
        accepted = self._accepted(test.name for test in search.tried)
        pairs = comparison.Comparison(
            engine, on_each_core, self.change, self._factor, accepted, fails
        )
        pairs.sample(_fewest(search.tried, _SECONDS_FOR_PAIRS))
        measured = _sorted_out(pairs.explained(), search.left_out | pairs.left_out, self._factor)
        results = (*broken, *_once_each(hanging), *measured.results)
        told = {result.case.name for result in results}
        left_out = {name: why for name, why in measured.left_out.items() if name not in told}
        return replace(measured, results=results, left_out=left_out)

    def _broken(self, name: str, death: str) -> CaseResult:
        note = f"Its process died twice on head, and base runs it.\n{death}"
        case = comparison.named(name, self._factor)
        return comparison.renamed(CaseResult(case, Verdict.BROKEN, note=note))

    def _fail(self, slower: Sequence[CaseResult]) -> bool:
        names = {result.case.name for result in slower}
        return bool(names - self._accepted(names))

    def _hanging(self, suite: Path, files: Sequence[str]) -> list[CaseResult]:
        """Results for files whose import hangs only on head, up to the first that blocks."""
        found: list[CaseResult] = []
        if not files:
            return found
        with ExitStack() as stack:
            # The engine's processes have imported these files already, or hang in them.
            sides = {
                side: stack.enter_context(launch(subject, self.bench.suite, self.bench.variables))
                for side, subject in zip(Side, self.subjects, strict=True)
            }
            for file in files:
                if seen := stalls.of_import(sides, suite, file):
                    case = comparison.named(file.replace(candidates.OF_BASE, ".py"), self._factor)
                    found.append(stalls.result(case, seen, "to import it and its conftest.py"))
                    if self._fail(found):
                        break
        return found


def _once_each(results: Iterable[CaseResult]) -> tuple[CaseResult, ...]:
    """Both versions of a test file may hang, and they have one name."""
    return tuple({result.case.name: result for result in results}.values())


def _cost(test: Tried) -> float:
    """The seconds that a test adds, on two cores. The fewest pairs usually settle it."""
    pairs, at_once = 1 if test.on_base else FEWEST_PAIRS, 1 if test.head.concurrent else 2
    # A pair is costed by base's time, so that a slower head does not make a test look costly.
    each = 2 * test.base.process_seconds if test.base else test.head.process_seconds
    return each * pairs / at_once


def _fewest(tried: Sequence[Tried], room: float) -> list[Tried]:
    """Chooses all suspects, then new benchmarks, then the tests that run most lines per second.

    `room` is in seconds. Tests that both sides can run have the first claim on half of it.
    """
    chosen, half = [test for test in tried if test.is_suspect], room / 2
    # A suspect may yet be left out, so its lines still get another test.
    covered, most = set[Line](), len(chosen) + _MOST_TESTS

    def gain(test: Tried) -> int:
        return sum(not line.raises for line in test.lines - covered)

    def worth(test: Tried) -> tuple[bool, bool, float]:
        return test.is_benchmark, not test.on_base and room > half, gain(test) / _cost(test)

    while len(chosen) < most:
        taken = {candidates.own_name(test.name) for test in chosen}
        useful = (t for t in tried if t.is_benchmark or gain(t))
        useful = (t for t in useful if candidates.own_name(t.name) not in taken)
        fitting = [t for t in useful if _cost(t) <= room or not chosen]
        if not fitting:
            break
        chosen.append(best := max(fitting, key=worth))
        covered |= best.lines
        room -= _cost(best)
    return chosen


def _sorted_out(
    results: Mapping[Tried, CaseResult], left_out: Mapping[str, str], factor: float
) -> Measured:
    """Splits the results into those kept and those left out, and collects the lines they time.

    A test that fails now and then is left out: that is a matter for the repository's own CI.
    """
    kept, left_out = [], dict(left_out)
    compared, on_head = set[Line](), set[Line]()
    for test, result in results.items():
        result, name = comparison.renamed(result), candidates.own_name(test.name)
        has_figures = result.head is not None if test.on_base else result.pairs or result.suspicion
        if not has_figures or result.verdict is Verdict.BROKEN:
            left_out[name] = shell.tail(result.note, 1) or "No pair of it was complete."
            continue
        kept.append(result)
        if test.on_base:
            on_head |= test.lines
        elif evidence.has_verdict(result, factor):
            compared |= test.lines
    return Measured(tuple(kept), left_out, frozenset(compared), frozenset(on_head - compared))
