"""Which cases a change reaches, and which of its lines they run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from zlib import crc32

from ..base import shell
from ..measure import engine
from ..measure.reach import Change, Reach
from ..measure.tally import CaseResult
from ..measure.tracer import Tracer
from ..measure.workbench import Workbench
from ..repo import edits, outline
from ..repo.edits import Line
from ..stats.decision import Verdict
from ..suite import catalog, classes
from ..suite.catalog import Case, Judged
from .evidence import NOT_COMPARED
from .outcome import ChangedLines, Outcome
from .tests.run import Measured

_MOST_TRIED, _MOST_ADDED = 24, 8
"""Of the cases outside the profile that the index knows, so many are traced, and measured."""
_NOT_TRACED = "A whole program is not traced, so changed lines that nothing runs are not listed."


@dataclass(frozen=True)
class Scope:
    cases: list[Case]
    """Those to measure."""
    changed: set[Line] = field(default_factory=set)
    reached: dict[Case, Reach] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def narrow(
        self, outcome: Outcome, whole: list[Case], own: list[Case]
    ) -> tuple[Outcome, list[Case]]:
        """The reached cases among `own`, which is all of `whole` or one shard's part."""
        shard, affected = outcome.shard, set(self.cases)
        added = [case for case in self.cases if case not in whole]
        if shard:
            added = [c for c in added if crc32(c.name.encode()) % shard.count == shard.index - 1]
        cases = [case for case in own if case in affected] + added
        return replace(
            outcome,
            left_out=tuple(case.name for case in own if case not in affected),
            notes=outcome.notes + self.notes,
            shard=shard and replace(shard, cases=len(cases)),
        ), cases

    def of_what_ran(self) -> "Scope":
        """For a user who named cases: only the changes in the functions that those enter."""
        if any(not reach.runs or not reach.head for reach in self.reached.values()):
            # A case that failed may not have come to its code.
            return self
        traces = [reach.head for reach in self.reached.values() if reach.head]
        functions = {line.function for line in self.changed}
        ran = {function for function in functions if any(trace.ran(function) for trace in traces)}
        return replace(self, changed={line for line in self.changed if line.function in ran})

    def lines_run(self, outcome: Outcome) -> set[Line]:
        """By the cases that were compared, or for a shard by those that any shard will."""
        if outcome.shard:
            return {line for reach in self.reached.values() if reach.runs for line in reach.lines}
        return self._lines_compared(outcome)

    def _lines_compared(self, outcome: Outcome) -> set[Line]:
        compared = {
            result.case.workload
            for result in outcome.results
            if result.verdict not in NOT_COMPARED
            and (result.verdict is not Verdict.UNDECIDED or result.pairs)
        }
        ran = (reach.lines for case, reach in self.reached.items() if case.workload in compared)
        return set[Line]().union(*ran)

    def with_unmeasured(self, outcome: Outcome, tests: Measured) -> Outcome:
        """Adds the tests and the lines that nothing runs, and marks the failures behind those."""
        if self.changed and not all(result.case.kind.traced for result in outcome.results):
            return replace(outcome, notes=(*outcome.notes, _NOT_TRACED))
        # Each step takes away the lines that one more kind of measurement runs.
        left = [self.changed]
        for lines in self._lines_compared(outcome), tests.compared, tests.on_head_only:
            left.append(left[-1] - lines)
        total, after_cases, after_tests, last = (edits.count(lines) for lines in left)
        return replace(
            outcome,
            unmeasured=edits.listed(left[-1]),
            lines=ChangedLines(total, after_cases - after_tests, after_tests - last),
            results=tuple(map(self._marked, outcome.results)),
            tests=tests.results,
            tests_left_out=tests.left_out,
        )

    def _marked(self, result: CaseResult) -> CaseResult:
        if result.verdict is not Verdict.FAILING or not (own := self.reached.get(result.case)):
            return result
        working = [r for case, r in self.reached.items() if r.runs and case != result.case]
        left = {line for line in self.changed if not line.raises}.difference(
            *(reach.lines for reach in working)
        )
        # The case may have failed before it came to the code that it is for.
        named = own.head.own_mentions if own.head else frozenset()
        alone = any(line in own.lines or named >= set(line.function[1].split(".")) for line in left)
        return replace(result, only_measure=alone)


def spare_cases(bench: Workbench, patterns: Sequence[str], chosen: Iterable[Case]) -> list[Case]:
    """The cases outside the profile that may be added. Compiled ones take too long."""
    taken, full = set(chosen), engine.reported(bench.select("full", patterns))
    return [case for case in full if case not in taken and not case.compiles]


def find(tracer: Tracer, cases: list[Case], spare: list[Case] | None) -> Scope:
    """With `spare` cases, keeps those that are reached and adds spare ones that run more."""
    change, reached = tracer.change, tracer.reached(catalog.distinct_work(cases))
    if spare is None:
        return Scope(cases, change.edits.lines, reached)
    notes = [f"Every case is reached: {change.everywhere}."] * bool(change.everywhere)
    notes += [
        f"{case.name} fails on base, and the change does not reach it: {shell.tail(error, 1)}"
        for case, error in tracer.failing.items()
    ]
    if added := _spare_that_run_more(tracer, reached, catalog.distinct_work(spare)):
        notes.append(
            f"Only the full profile runs some of the change, so {len(added)} of its cases "
            "were added."
        )
    # A workload's counts run what its timing does.
    workloads = {case.workload for case in reached}
    kept = [c for c in cases if c in reached or (c.follows_timing and c.workload in workloads)]
    return Scope([*kept, *added], change.edits.lines, reached | added, tuple(notes))


def _spare_that_run_more(
    tracer: Tracer, reached: dict[Case, Reach], spare: list[Case]
) -> dict[Case, Reach]:
    """The fewest that run changed lines, or read changed values, which the profile's do not.

    Any that the change breaks on the way are added too.
    """
    change = tracer.change
    covered = {reason for reach in reached.values() if reach.runs for reason in reach.reasons}
    lines = {line for line in change.edits.lines if not line.raises} - covered
    values = {key for key in change.values if key[1] not in covered}
    names = {line.function[1] for line in lines} | _users(change, values)
    if not names:
        return {}
    spare = sorted((case for case in spare if case.judged is Judged.SAMPLED), key=_expense)
    candidates = tracer.reached(classes.likely_to_run(spare, names, _MOST_TRIED))
    left, added = {*lines, *(name for _, name in values)}, dict[Case, Reach]()
    for case in sorted(candidates, key=lambda c: (_expense(c), -len(left & candidates[c].reasons))):
        reach = candidates[case]
        if reach.runs and left & reach.reasons and len(added) < _MOST_ADDED:
            added[case] = reach
            left -= reach.reasons
    return added | {case: reach for case, reach in candidates.items() if reach.breaks}


def _users(change: Change, values: set[tuple[str, str]]) -> set[str]:
    """The names of these values, and of the functions beside them that mention one."""
    found = {name for _, name in values}
    for file, text in change.head.sources.items():
        if names := [name for module, name in values if module == outline.module_name(file)]:
            for function, definition in outline.outline(text).functions.items():
                if any(repr(name) in code for name in names for code in definition.code):
                    found.add(function)
    return found


def _expense(case: Case) -> tuple[bool, ...]:
    return case.measure != "time", case.needs_whole_machine
