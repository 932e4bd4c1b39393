"""The measuring engine that the gate, history runs, bisect and calibration all use."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from ..base import limits
from ..base.progress import Progress, counted
from ..environments.builds import Subject
from ..stats.decision import CHANGED, NOT_COMPARED, Verdict
from ..suite import catalog
from ..suite.catalog import Case, Judged
from . import closer_look, explain
from .counts import figures, inspection, syncs
from .counts.figures import Taken
from .counts.inspection import Inspection
from .growth.check import Check
from .pairs import busy_waits
from .pairs.pair import LongRun
from .profiling import causes
from .sides import cap
from .sides.cores import divide
from .sides.lanes import Lanes
from .sides.process_pair import Side, Sides
from .tracing.definitions import Importer
from .tracing.reach import Reach
from .tracing.tracer import Tracer
from .verdicts import long_run, sequential
from .verdicts.rounds import Sampler, placed
from .verdicts.sequential import Effort, Results, Rule
from .verdicts.tally import CaseResult
from .workbench import Workbench

_T = TypeVar("_T")
_Workload = tuple[str, ...]
Larger = Callable[[list[CaseResult]], list[Case]]
"""Gets the results that have failed the run so far, and gives more cases, at other sizes."""
_NOT_RUN = (Verdict.BROKEN, *NOT_COMPARED)
_SPEED_UPS_EXPLAINED = 4


def reported(cases: Sequence[Case]) -> list[Case]:
    """Drops the evidence counts that can be shown beside a verdict on their workload."""
    judged = {case.workload for case in cases if case.judged is not Judged.EVIDENCE}
    return [c for c in cases if c.judged is not Judged.EVIDENCE or c.workload not in judged]


def following_timings(results: Sequence[CaseResult]) -> list[CaseResult]:
    """Skips each uncompared count whose workload has a broken timing, or no timing that runs.

    Such a count adds nothing to the timing's verdict. A count that was compared keeps its own.
    """
    timings = defaultdict[_Workload, set[Verdict]](set)
    for result in (result for result in results if result.case.measure == "time"):
        timings[result.case.workload].add(result.verdict)

    def follows(count: CaseResult) -> bool:
        verdicts = timings.get(count.case.workload)
        told = verdicts and (Verdict.BROKEN in verdicts or verdicts.issubset(_NOT_RUN))
        uncompared = count.verdict in _NOT_RUN and not (count.is_removed or count.is_new)
        return bool(told) and uncompared and count.case.judged is not Judged.SAMPLED

    note = "See its timing's verdict."
    return [CaseResult(r.case, Verdict.SKIPPED, note=note) if follows(r) else r for r in results]


@contextmanager
def start(bench: Workbench, cases: Sequence[Case], for_history: bool = False) -> Iterator["Engine"]:
    """Starts an engine that is prepared for `cases`. Hold `store.measuring()` meanwhile."""
    cores = divide(limits.read(), bench.jobs)
    cap.share_among(len(cores.single))
    # A stored figure of a case with workers must not depend on the number of jobs.
    cores = cores.undivided() if for_history else cores
    with (
        closing(Lanes(bench.suite, bench.variables, cores, bench.early_root)) as lanes,
        closing(Importer(bench.suite, bench.variables, lanes.lend_root)) as importer,
    ):
        lanes.expect(cases)
        yield Engine(lanes, bench, importer)


@dataclass
class Engine:
    """Measures cases on two subjects. `compare` gives verdicts, and `sampler` gives raw pairs.

    Any method that measures raises ImportFailure if a subject does not import.
    """

    _lanes: Lanes
    _bench: Workbench
    _importer: Importer
    progress: Progress = field(default_factory=Progress)
    _concurrent: set[Case] = field(default_factory=set)
    _on_cpu: set[Case] = field(default_factory=set)
    _spinning: set[Case] = field(default_factory=set)
    tracer: Tracer = field(init=False)
    growth: Check = field(init=False)

    def use(self, base: Subject | None, head: Subject) -> None:
        """Sets the two subjects. Without a base, only `figures` and head's footprints work."""
        subjects = {Side.HEAD: head} | ({Side.BASE: base} if base else {})
        if subjects != self._lanes.subjects:
            self._lanes.subjects = subjects
            self.tracer = Tracer(subjects, self._importer, self.once_each)
            self.growth = Check(self.tracer, self.once_each)

    def check_imports(self) -> None:
        """Imports every module of both subjects, while the lanes get ready."""
        self._lanes.start_loading()
        self.tracer.check_imports()
        self._lanes.check_first_imports(self.tracer.packages_with_new_imports())

    @property
    def versions(self) -> dict[Side, dict[str, str]]:
        """What each side really loaded, the last time that it was imported."""
        return self._lanes.versions

    def switch_to(self, suite: Path, timeout: float) -> Callable[[Callable[[Sides], None]], None]:
        """Switches suites, for `sampler` and `profile` only. Returns `Lanes.on_each_core`."""
        self._lanes.switch_to(suite, timeout)
        return self._lanes.on_each_core

    def sampler(
        self,
        cases: Sequence[Case],
        deadline: float = math.inf,
        long_runs: Mapping[Case, LongRun] | None = None,
        takes_cpu_time: bool = False,
    ) -> Sampler:
        """A sampler, for a caller that decides by itself how many pairs it wants."""
        found = self._concurrent, self._on_cpu, self._spinning
        return Sampler(
            self._lanes, cases, self.progress, deadline, *found, long_runs or {}, takes_cpu_time
        )

    def compare(
        self,
        cases: Sequence[Case],
        factor: float,
        effort: Effort,
        part_of: int = 0,
        fails_run: Callable[[CaseResult], bool] | None = None,
        larger: Larger | None = None,
    ) -> list[CaseResult]:
        """A verdict on each case, with counts and causes.

        `part_of` is the number of cases in the whole run, which share the false-alarm rate. Once
        `fails_run` is true of one result, the other cases may stay undecided.
        """
        self._lanes.expect(cases)
        reached = self.tracer.reached(catalog.distinct_work(cases))
        inspections = self._inspect(cases, reached)
        results = {
            case: settled
            for case in cases
            if case.judged is not Judged.SAMPLED
            and (settled := inspections[case.workload].settle(case, factor))
        }
        risen = self._risen_syncs([case for case in cases if case not in results], inspections)
        results |= {case: r for case, r in risen.items() if r.verdict is Verdict.SLOWER}
        sampled = [case for case in cases if case not in results]
        # Long runs are for a case's own size: at a large one, they would not fit the cap.
        at_own_size = {case: reach for case, reach in reached.items() if not case.size}
        close = closer_look.choose(at_own_size)
        leading = closer_look.leading(at_own_size, close)
        # Sampling begins before the larger sizes are known.
        count = max(len(sampled), part_of) + (self.growth.most_suspects if larger else 0)
        rule = Rule(factor, count, effort, close, fails_run, leading)
        sampler = self.sampler(sampled, effort.deadline(), takes_cpu_time=True)
        found = self._sampled(sampler, rule, rule.failures(results), larger)
        if rule.failures(results | {result.case: result for result in found}):
            found = [sequential.without_closer_look(sampler, rule, result) for result in found]
        for result in found:
            if result.case in risen:
                result = syncs.without_places(result, risen[result.case])
            seen = inspections.get(result.case.workload)
            if seen and result.verdict not in _NOT_RUN and result.case.measure != "peakmem":
                result = replace(result, counts=seen.counts() + result.counts)
                if result.case.measure == "time":
                    result = replace(result, outputs=seen.output_difference, equal=seen.equal)
            results[result.case] = result
        if not rule.failures(results):
            results |= self._long_runs([results[case] for case in close], rule, sampler.deadline)
        return self._explained(
            following_timings([results[c] for c in dict.fromkeys([*cases, *results])])
        )

    def _sampled(
        self, sampler: Sampler, rule: Rule, failures: list[CaseResult], larger: Larger | None
    ) -> list[CaseResult]:
        """Samples the cases, and those that `larger` adds. `failures` are those of the counts."""
        spins = busy_waits.in_edits(self.tracer.change.edits, self.tracer.change.head.sources)

        def judge(case: Case) -> CaseResult:
            return long_run.without_cache(sampler, rule.judge(sampler, case))

        def sample(so_far: Results, only_suspects: bool) -> dict[Case, CaseResult]:
            self._spinning.update(so_far if spins else ())
            found = sequential.sample(sampler, rule, only_suspects, judge, so_far=so_far)
            return {result.case: result for result in found}

        results, deadline = sequential.unsampled(sampler.cases), sampler.deadline
        # Larger sizes cost far more than a first look, and a run that fails it needs few of them.
        # They keep half of any budget.
        if larger:
            sampler.deadline = (time.monotonic() + deadline) / 2
            results = sample(results, only_suspects=True)
        paused, failures = time.monotonic(), failures + rule.failures(results)
        sampler.add(added := larger(failures) if larger else [])
        peaks = self.growth.peaks([case for case in sampler.cases if case.size], rule.factor)
        sampler.deadline = deadline + time.monotonic() - paused
        results |= sequential.unsampled(added)
        if has_failed := bool(failures or rule.failures(peaks)):
            # On their own, since the others' failure would end their sampling.
            results |= sample(sequential.unsampled(added), only_suspects=True)
        results = sample(results, only_suspects=has_failed)
        return [self.growth.completed(results[case], peaks.get(case)) for case in results]

    def with_outputs(self, results: list[CaseResult], every: bool) -> list[CaseResult]:
        """Compares the outputs of faster cases with workers, or with `every` of all such cases.

        Each costs one pair.
        """
        timed = (r for r in results if r.case.multiprocess and r.case.measure == "time" and r.pairs)
        wanted = (r.case for r in timed if every or r.verdict is Verdict.FASTER)
        seen = self.once_each(
            "Comparing the outputs of {} cases",
            [case for case in wanted if case.kind.shares_workload],
            lambda case, sides, first: inspection.inspect([], sides, first, case),
        )
        return [
            replace(r, outputs=s.output_difference, equal=s.equal) if (s := seen.get(r.case)) else r
            for r in results
        ]

    def profile(self, verdicts: dict[Case, Verdict]) -> dict[Case, causes.Causes]:
        """What grew in each slower case and shrank in each faster one, from profiles."""
        return self.once_each(
            "Profiling {} changed cases",
            list(verdicts),
            lambda case, sides, first: explain.explain(case, verdicts[case], sides, first),
        )

    def figures(
        self, cases: Sequence[Case], done: Callable[[dict[Case, Taken]], object] = lambda _: None
    ) -> dict[Case, Taken]:
        """Head's figures: a workload's counts from one process, and its memory from a few.

        After each process, `done` gets what its cases have so far.
        """
        found, one_at_a_time = {case: Taken() for case in cases}, threading.Lock()

        def take(groups: Iterable[list[Case]]) -> None:
            by_first = {group[0]: group for group in groups}

            def run(first: Case, sides: Sides, _: Side) -> None:
                figures.add(sides[Side.HEAD], by_first[first], found)
                with one_at_a_time:
                    done({case: found[case] for case in by_first[first]})

            self.once_each("Counts and sizes of {} workloads", list(by_first), run)

        memory = [[case] for case in cases if case.judged is Judged.SAMPLED]
        take([*catalog.unsampled_by_workload(cases).values(), *memory])
        for _ in range(figures.PROCESSES_FOR_MEMORY - 1):
            take(group for group in memory if found[group[0]].samples)
        return found

    def once_each(
        self, title: str, cases: Sequence[Case], job: Callable[[Case, Sides, Side], _T]
    ) -> dict[Case, _T]:
        """Runs a job that needs no timing, in whichever lane is free."""
        answers, as_run = {}, {placed(case, self._on_cpu): case for case in cases}

        def run(case: Case, sides: Sides, first: Side) -> None:
            answers[as_run[case]] = job(case, sides, first)
            self.progress.advance()

        if cases:
            with self.progress.step(counted(title, len(cases)), len(cases)):
                self._lanes.run(list(as_run), run)
        return answers

    def _inspect(
        self, cases: Sequence[Case], reached: Mapping[Case, Reach]
    ) -> dict[_Workload, Inspection]:
        """The counts and outputs of these cases' workloads, whether or not they were selected."""
        chosen = {case.workload for case in cases if case.measure != "peakmem"}
        given = {case: case for case in cases}  # These have their own factors.
        suite = [given.get(case, case) for case in catalog.with_every_count(self._bench.suite)]
        groups = catalog.unsampled_by_workload(c for c in suite if c.workload in chosen)
        traced = {
            case.workload: seen
            for case, reach in reached.items()
            if (group := groups.get(case.workload))
            and (seen := inspection.from_traces(group, self.tracer.counts_of(case), reach))
        }
        timed = {case.workload for case in suite if case.measure == "time"}

        def look(case: Case, sides: Sides, first: Side) -> Inspection:
            group = groups[case.workload]
            reach = (
                None
                if case.workload in timed
                else next(filter(None, map(reached.get, group)), None)
            )
            if reach and (files := self.tracer.files_for_counts(group, reach)):
                return inspection.with_stored_base(group, sides, first, files)
            return inspection.inspect(group, sides, first)

        found = self.once_each(
            "Counting the work of {} workloads",
            [group[0] for workload, group in groups.items() if workload not in traced],
            look,
        )
        return traced | {case.workload: seen for case, seen in found.items()}

    def _risen_syncs(
        self, unsettled: Sequence[Case], inspections: Mapping[_Workload, Inspection]
    ) -> dict[Case, CaseResult]:
        """Confirms and locates each rise in host syncs. They are exact, so one more pair does."""
        seen = {
            case: totals
            for case in filter(syncs.is_counted_by, unsettled)
            if (totals := inspections[case.workload].totals(case))
        }
        found = self.once_each(
            "Finding the host synchronisations of {} workloads",
            list(seen),
            lambda case, *where: syncs.confirm(case, seen[case], *where),
        )
        return {
            case: replace(result, case=case, counts=inspections[case.workload].counts())
            for case, result in found.items()
            if result
        }

    def _long_runs(
        self, timings: list[CaseResult], rule: Rule, deadline: float
    ) -> dict[Case, CaseResult]:
        chosen = [r for r in timings if long_run.is_wanted(r) and not r.is_suspect(rule.factor)]
        if not chosen:
            return {}
        # One leak may decide the run, and the shortest call shows it soonest.
        chosen.sort(key=lambda result: result.base or 0)
        self.progress.say(counted("Long runs of {} cases", len(chosen)))
        sampler = self.sampler([r.case for r in chosen], deadline, long_run.plans(chosen))
        return {result.case: result for result in long_run.check(sampler, chosen, rule)}

    def _explained(self, results: list[CaseResult]) -> list[CaseResult]:
        """Profiles each slower case, and those that gained most."""
        changed = [r for r in results if r.verdict in CHANGED and explain.can_explain(r.case)]
        faster = [result for result in changed if result.verdict is Verdict.FASTER]
        faster.sort(key=lambda result: result.interval.ratio if result.interval else 0)
        gains = [r for r in faster if not explain.compiles_again(r.case)][:_SPEED_UPS_EXPLAINED]
        chosen = {self._as_seen(r.case): r for r in changed if r in gains or r not in faster}
        too_slow = {self._as_seen(r.case) for r in explain.too_slow(chosen.values())}
        found = dict.fromkeys(too_slow, explain.NO_TIME) | self.once_each(
            "Profiling {} changed cases",
            [case for case in chosen if case not in too_slow],
            lambda case, *where: explain.explain_result(replace(chosen[case], case=case), *where),
        )
        return [replace(result, causes=found.get(self._as_seen(result.case))) for result in results]

    def _as_seen(self, case: Case) -> Case:
        return replace(case, concurrent=case in self._concurrent)
