"""From two loaded builds to a result for each case: sample, inspect, then explain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..base.progress import Progress
from ..stats.decision import CHANGED, Verdict
from ..suite import catalog
from ..suite.catalog import Case, Judged
from . import inspection, sampling
from .explain import explain
from .inspection import Inspection
from .lanes import Lanes
from .pair import Side, Sides
from .sampling import Effort
from .tally import CaseResult

_NOT_RUN = (Verdict.BROKEN, Verdict.FIXED, Verdict.FAILING, Verdict.SKIPPED)


def reported(cases: Sequence[Case]) -> list[Case]:
    """Evidence gets a row of its own only where no verdict on its workload can carry it."""
    judged = {case.workload for case in cases if case.judged is not Judged.EVIDENCE}
    return [c for c in cases if c.judged is not Judged.EVIDENCE or c.workload not in judged]


@dataclass(frozen=True)
class Comparison:
    lanes: Lanes
    suite: Sequence[Case]
    """Every case, selected or not."""
    factor: float
    progress: Progress

    def run(self, cases: Sequence[Case], effort: Effort, part_of: int = 0) -> list[CaseResult]:
        """`part_of` asks for the evidence that a run of so many cases needs, if that is more."""
        sampled = [case for case in cases if case.judged is Judged.SAMPLED]
        count = max(len(sampled), part_of)
        found = sampling.sample(self.lanes, sampled, count, self.factor, effort, self.progress)
        results = {result.case: result for result in found}
        idle = {
            r.case.workload for r in found if r.verdict in _NOT_RUN and r.case.measure == "time"
        }
        inspections = self.inspect([case for case in cases if case.workload not in idle])
        for case in cases:
            seen = inspections.get(case.workload)
            if case not in results:
                results[case] = (
                    inspection.judge(case, seen, self.factor)
                    if seen
                    else CaseResult(case, Verdict.SKIPPED, note="See its timing's verdict.")
                )
            elif seen and case.measure == "time":
                differs = seen.output_difference
                results[case] = replace(results[case], counts=seen.counts(), outputs=differs)
        return self.explained([results[case] for case in cases])

    def inspect(
        self, cases: Sequence[Case], with_outputs: bool = True
    ) -> dict[tuple[str, ...], Inspection]:
        """The workloads of these cases. Figures come along whether or not they were selected."""
        chosen = {case.workload for case in cases if case.measure != "peakmem"}
        groups = {k: v for k, v in catalog.unsampled_by_workload(self.suite).items() if k in chosen}
        inspections = {}

        def add(case: Case, sides: Sides, first: Side) -> None:
            group = groups[case.workload]
            inspections[case.workload] = inspection.inspect(
                group, sides, first, self.factor, with_outputs
            )
            self.progress.advance()

        if groups:
            with self.progress.step(f"Counting the work of {len(groups)} workloads", len(groups)):
                self.lanes.reload()
                self.lanes.run([group[0] for group in groups.values()], add, twice=False)
        return inspections

    def explained(self, results: Sequence[CaseResult]) -> list[CaseResult]:
        changed = {
            result.case: result.verdict
            for result in results
            if result.verdict in CHANGED and result.case.judged is not Judged.LIMIT
        }
        causes = {}

        def add(case: Case, sides: Sides, first: Side) -> None:
            causes[case] = explain(case, sides, first, changed[case] is Verdict.FASTER)
            self.progress.advance()

        if changed:
            with self.progress.step(f"Profiling {len(changed)} changed cases", len(changed)):
                self.lanes.reload()
                self.lanes.run(list(changed), add, twice=False)
        return [replace(result, causes=causes.get(result.case)) for result in results]
