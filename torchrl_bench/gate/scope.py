"""Which cases a change reaches, and which of its lines they time."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace

from ..base import shell
from ..measure import engine
from ..measure.tracing.reach import Reach
from ..measure.tracing.tracer import Tracer
from ..measure.verdicts.tally import CaseResult
from ..measure.workbench import Workbench
from ..repo import edits, outline
from ..repo.edits import Line, LineKind
from ..stats.decision import NOT_COMPARED, Verdict
from ..suite import catalog
from ..suite.catalog import Case
from ..worker.tracing.trace_hook import CALLS, COMPILER, COUNTS, SET_UP
from . import extra_cases
from .outcome import UNREACHED_FAILURE, ChangedLines, Outcome
from .repository_tests.run import Measured

_RUN_BUT_NOT_TIMED = {
    CALLS: "the case that runs it was not compared",
    SET_UP: "only a set-up runs it",
    COMPILER: "only the compiler's tracing runs it",
    COUNTS: "only a count runs it, such as on the pretend GPU",
}
_NOT_TRACED = "A whole program is not traced, so changed lines that nothing runs are not listed."


@dataclass(frozen=True)
class Scope:
    cases: list[Case]
    """The cases to measure."""
    changed: set[Line] = field(default_factory=set)
    reached: dict[Case, Reach] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    settings: Set[Line] = frozenset()
    """The changed lines outside functions that change a value."""
    elsewhere: int = 0
    """The number of changed lines that `of_what_ran` took away."""

    def narrow(
        self, outcome: Outcome, whole: list[Case], own: list[Case]
    ) -> tuple[Outcome, list[Case]]:
        """Notes the unreached cases in the outcome, and returns it with the cases to measure.

        `own` is all of `whole`, or one shard's part. The first shard takes all added cases: they
        are chosen by traced times, on which shards may disagree.
        """
        shard, affected = outcome.shard, set(self.cases)
        added = [] if shard and shard.index > 1 else [c for c in self.cases if c not in whole]
        cases = [case for case in own if case in affected] + added
        return replace(
            outcome,
            left_out=tuple(case.name for case in own if case not in affected),
            notes=outcome.notes + self.notes,
            shard=shard and replace(shard, cases=len(cases)),
        ), cases

    def of_what_ran(self) -> "Scope":
        """For a run of named cases: keeps only the changes in code that they enter or read."""
        if any(not reach.runs or not reach.head for reach in self.reached.values()):
            # A case that failed may have stopped before the code that it is meant to run.
            return self
        traces = [reach.head for reach in self.reached.values() if reach.head]
        functions = {line.function for line in self.changed}
        ran = {function for function in functions if any(trace.ran(function) for trace in traces)}
        read = set[Line]().union(*(reach.lines for reach in self.reached.values()))
        near = {line for line in self.changed if line.function in ran or line in read}
        return replace(self, changed=near, elsewhere=edits.count(self.changed) - edits.count(near))

    def left_for_tests(self, outcome: Outcome) -> set[Line]:
        """The lines that a test may run, less those that a compared case times.

        A shard counts the cases of all shards as compared.
        """
        left = {n for n in self.changed if n.kind is LineKind.IN_FUNCTION or n in self.settings}
        if outcome.shard:
            return left.difference(*(r.timed for r in self.reached.values() if r.runs))
        return left - self._lines_compared(outcome)

    def _lines_compared(self, outcome: Outcome) -> set[Line]:
        compared = {
            case
            for result in outcome.results
            for case in (result.case, result.case.at_own_size)
            if result.verdict not in NOT_COMPARED
            and (result.verdict is not Verdict.UNDECIDED or result.pairs)
        }
        ran = (reach.timed for case, reach in self.reached.items() if case in compared)
        return set[Line]().union(*ran)

    def with_unmeasured(self, outcome: Outcome, tests: Measured) -> Outcome:
        """Adds the tests' results and the untimed lines to the outcome.

        It also marks each failing case that alone would have run some changed lines.
        """
        outcome = replace(outcome, tests=tests.results, tests_left_out=tests.left_out)
        if self.changed and any(result.case.kind.is_process for result in outcome.results):
            return replace(outcome, notes=(*outcome.notes, _NOT_TRACED))
        # Each step takes away the lines that one more kind of measurement times.
        left = [self.changed]
        for lines in self._lines_compared(outcome), tests.compared, tests.on_head_only:
            left.append(left[-1] - lines)
        total, after_cases, after_tests, last = (edits.count(lines) for lines in left)
        return replace(
            outcome,
            unmeasured=edits.listed(left[-1], self._why_unmeasured),
            lines=ChangedLines(
                total, after_cases - after_tests, after_tests - last, self.elsewhere
            ),
            results=tuple(map(self._marked, outcome.results)),
        )

    def _why_unmeasured(self, line: Line) -> str:
        for phase, reason in _RUN_BUT_NOT_TIMED.items():
            if any(line in reach.by_phase.get(phase, ()) for reach in self.reached.values()):
                return reason
        if line.kind is LineKind.FILE:
            is_native = outline.is_native(line.function[0])
            return "no trace follows native code" if is_native else "no timed call opens it"
        return (
            "no timed line names its value"
            if line in self.settings
            else "nothing that was compared runs it"
        )

    def _marked(self, result: CaseResult) -> CaseResult:
        if result.verdict is not Verdict.FAILING or not (own := self.reached.get(result.case)):
            return result
        working = [r for case, r in self.reached.items() if r.runs and case != result.case]
        inside = (line for line in self.changed if line.kind is LineKind.IN_FUNCTION)
        left = {line for line in inside if not line.raises}.difference(
            *(reach.lines for reach in working)
        )
        # The case may have failed before it came to the code that it is for.
        named = own.head.own_mentions if own.head else frozenset()
        alone = any(line in own.lines or named >= set(line.function[1].split(".")) for line in left)
        return replace(result, only_measure=alone)


def spare_cases(bench: Workbench, patterns: Sequence[str], chosen: Iterable[Case]) -> list[Case]:
    """The cases outside the profile that may be added."""
    taken, full = set(chosen), engine.reported(bench.select("full", patterns))
    return [case for case in full if case not in taken]


def find(tracer: Tracer, cases: list[Case], spare: list[Case] | None) -> Scope:
    """Traces the cases. Given `spare`, drops the unreached ones and adds useful spare ones."""
    change, reached = tracer.change, tracer.reached(catalog.distinct_work(cases))
    lines, settings = change.accounts.lines, change.accounts.settings
    if spare is None:
        return Scope(cases, lines, reached, settings=settings)
    notes = [f"Every case is reached: {change.everywhere}."] * bool(change.everywhere)
    notes += [
        f"{case.name} {UNREACHED_FAILURE}: {shell.tail(error, 1)}"
        for case, error in tracer.failing.items()
    ]
    if added := extra_cases.choose(tracer, reached, catalog.distinct_work(spare)):
        notes.append(
            f"{len(added)} of the full profile's cases were added, since they time more of the "
            "change, or it is a larger part of their call."
        )
    # A workload's counts run the same code as its timing, so they are kept with it.
    workloads = {case.workload for case in reached}
    kept = [c for c in cases if c in reached or (c.follows_timing and c.workload in workloads)]
    return Scope([*kept, *added], lines, reached | added, tuple(notes), settings)
