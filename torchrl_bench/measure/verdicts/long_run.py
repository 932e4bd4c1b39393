"""Makes hundreds of calls as a program would, for the costs and leaks that a short look misses."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...stats import decision
from ...stats.blocks import CostKind
from ...stats.decision import CHANGED, Interval, Verdict
from ...suite.catalog import Case
from ..pairs import hidden, pair
from ..pairs.hidden import Figure
from ..pairs.pair import LongRun, Pair
from ..sides.process_pair import Side, Sides
from . import leak_or_cache, sequential, tally
from .leak_or_cache import Amounts, Growth
from .rounds import Sampler
from .sequential import Rule
from .tally import CaseResult

CALLS = 600
SECONDS, _BRIEF_SECONDS = 2, 0.1
"""The most that a side is timed for: in a long run, and in the brief ones beside it."""
_FILLING_SECONDS, _GLANCE_SECONDS = 600, 10
"""The seconds to tell a leak from a cache: when the verdict depends on it, and at first sight."""
_COUNTING_CALLS = 150
"""An upper bound on the calls that counting leaks makes, with its warm-up."""
_FACTOR_WITH_WORKERS = 1.1
"""The least factor with workers. A long run has only their wall time, which is noisy."""
_LARGE = 1 << 17
"""From this many bytes on, glibc may get a block from the kernel."""
_MAY_LEAK = "Head may also leak: the calls were too few to tell. Check again after the fix."


def plans(results: Sequence[CaseResult]) -> dict[Case, LongRun]:
    """Each case's long run. It uses the noisy default allocator only if head may allocate more."""

    def may_allocate_more(result: CaseResult) -> bool:
        rises = [c.head - c.base for c in result.counts if c.name == "track_allocated_bytes"]
        # On a GPU, torch's own allocator keeps freed blocks.
        return not result.case.cuda and max(rises, default=math.inf) >= _LARGE

    return {r.case: LongRun(CALLS, default_allocator=may_allocate_more(r)) for r in results}


def is_wanted(result: CaseResult) -> bool:
    """Whether a timing gets long runs. A vastly slower call gets none: they would take minutes."""
    is_slower = result.verdict is Verdict.SLOWER
    is_vast = is_slower and pair.is_vastly_longer(result.head or 0, result.base or 0)
    is_plain = bool(result.interval) and not result.hidden_costs
    return result.case.kind.gets_long_run and is_plain and not is_vast


def check(sampler: Sampler, results: Sequence[CaseResult], rule: Rule) -> list[CaseResult]:
    """Adds what long runs show to the results of the steady pairs."""
    runs = _LongRuns(sampler, {result.case: result for result in results}, rule)
    found = sequential.sample(sampler, rule, judge=runs.judge, seconds=runs.seconds)
    return [_joined(runs.steady[result.case], result) for result in found]


@dataclass(frozen=True)
class _LongRuns:
    sampler: Sampler
    steady: dict[Case, CaseResult]
    rule: Rule
    growths: dict[Case, Growth] = field(default_factory=dict)
    followed: set[Case] = field(default_factory=set)
    """The cases whose growth has been followed with the full time limit."""
    begun: set[Case] = field(default_factory=set)
    failed: set[Case] = field(default_factory=set)
    """The cases whose long runs have failed the whole run."""

    def seconds(self, case: Case) -> float:
        """The first pair is long. The next three are brief, unless head has looked worse."""
        pairs, steady = self.sampler.pairs[case], self.steady[case]
        half_the_factor = math.sqrt(steady.factor(self.rule.factor))
        # A failure may take all the calls of a long pair to recur.
        is_clean = not any(p.errors or (p.ratio or 0) > half_the_factor for p in pairs)
        # Workers are too noisy for one long pair, and the pair that finds them is discarded.
        has_workers = case.multiprocess or case in self.sampler.concurrent
        has_long = len(pairs) >= 2 if has_workers else case in self.begun
        is_routine = has_long and len(pairs) < decision.FEWEST_PAIRS and is_clean
        self.begun.add(case)
        # A time that changed has its verdict, but a leak may be behind it.
        if is_routine or steady.verdict in CHANGED or case.is_life_cycle:
            return _BRIEF_SECONDS
        return SECONDS / 2 if case.multiprocess else SECONDS

    def _is_slower(self, case: Case) -> bool:
        return self.steady[case].verdict is Verdict.SLOWER

    def judge(self, case: Case) -> CaseResult:
        """The result by the long runs alone."""
        result = self._judge(case)
        if self.rule.failures({case: result}):
            self.failed.add(case)
        return result

    def _judge(self, case: Case) -> CaseResult:
        pairs = self.sampler.pairs[case]
        result = CaseResult(case, Verdict.SAME, Interval(1, 1, 1), base=self.steady[case].base)
        if failure := tally.failure(pairs, self.rule.case_count):
            is_broken = failure[0] is Verdict.BROKEN
            return _broken(result, failure[1]) if is_broken else result.noting(failure[1])
        if len(tally.log_ratios(pairs)) < decision.FEWEST_PAIRS:
            result = replace(result, verdict=Verdict.UNDECIDED, cut_short=True)
        else:
            if not self._is_slower(case):
                result = self._with(result, _time(case, pairs, self.sampler.long_runs[case]))
            result = self._with_leaks(result)
        if result.verdict is Verdict.BROKEN:
            return result
        return tally.with_failures(result, pairs, decision.CLOSE_PAIRS)

    def _with(self, result: CaseResult, figure: Figure) -> CaseResult:
        pairs = self.sampler.pairs[result.case]
        return tally.with_hidden(result, figure, pairs, self.rule.factor, len(self.rule.close))

    def _with_leaks(self, result: CaseResult) -> CaseResult:
        """A rise in what calls leave behind counts only if more calls show that it never stops."""
        case, alone = result.case, replace(result, verdict=Verdict.SAME, hidden_costs=())
        verdicts = {figure: self._with(alone, figure).verdict for figure in hidden.LEAKS}
        unsettled = [figure for figure in verdicts if verdicts[figure] is not Verdict.SAME]
        risen = {figure.name for figure in verdicts if verdicts[figure] is Verdict.SLOWER}
        caches = self.growths.get(case, Growth()).caches
        if risen - caches and self.failed - {case} and result.verdict is not Verdict.SLOWER:
            # Telling a leak from a cache takes minutes, and another case has failed the run.
            return result.suspected_of("Not confirmed, but each call leaves more behind on head.")
        if unsettled and case not in self.growths:
            self._follow(case, unsettled, _GLANCE_SECONDS)
        growth = self.growths.get(case, Growth())
        decides = not (self._is_slower(case) or result.verdict is Verdict.SLOWER)
        is_known = growth.leaks or growth.error or case in self.followed
        if risen - growth.caches and decides and not is_known:
            self.followed.add(case)
            growth = self._follow(case, unsettled, math.inf)
        if growth.error:
            return _broken(result, growth.error)
        untold = risen - growth.caches - growth.leaks
        for figure in unsettled:
            if figure.name in growth.leaks or (
                decides and figure.name not in untold | growth.caches
            ):
                result = self._with(result, figure)
        if untold and decides and result.verdict is not Verdict.SLOWER:
            # More pairs may yet confirm another leak, which would settle the case.
            pending = growth.leaks & {figure.name for figure in unsettled}
            return replace(result.suspected_of(_untold(growth)), is_final=not pending)
        is_open = not growth.leaks and {figure.name for figure in unsettled} - growth.caches
        return result.noting(_MAY_LEAK) if is_open and not decides else result

    def _follow(self, case: Case, figures: list[Figure], seconds: float) -> Growth:
        timed = max(found.calls for found in self.sampler.pairs[case])
        floors = {figure.name: figure.floor for figure in figures}
        self.growths[case] = _after_filling(self.sampler, case, floors, timed, seconds)
        return self.growths[case]


def _joined(steady: CaseResult, long: CaseResult) -> CaseResult:
    result = replace(steady, seconds=steady.seconds + long.seconds)
    if long.verdict is Verdict.BROKEN:
        return replace(result, verdict=Verdict.BROKEN, note=long.note)
    if long.note:
        result = result.noting(f"{result.note}\nIn a long run: {long.note}")
    if long.verdict is Verdict.SLOWER:
        return result.slower_by(*long.hidden_costs)
    if long.verdict is Verdict.SAME or steady.verdict is Verdict.SLOWER:
        return result
    cut_short = steady.cut_short or long.cut_short or not long.interval
    result = replace(result.suspected_of(long.suspicion), cut_short=cut_short)
    return result.noting(result.note or "Its long runs are undecided.")


def without_cache(sampler: Sampler, result: CaseResult) -> CaseResult:
    """A figure of growth that rose is `slower` only if more calls show it to be a leak."""
    case, floors = result.case, {figure.name: figure.floor for figure in hidden.LEAKS}
    if not (result.verdict is Verdict.SLOWER and case.is_growth):
        return result
    floors["memory"] = min(floors["memory"], case.floor or math.inf)
    growth = _after_filling(sampler, case, floors, 0, math.inf)
    if growth.error:
        return _broken(result, growth.error)
    if growth.caches == floors.keys():
        note = "It grows at first and then stops, as a cache does."
        return replace(result, verdict=Verdict.SAME, interval=None, note=note)
    return result if growth.leaks else replace(result.suspected_of(_untold(growth)), is_final=True)


def _after_filling(
    sampler: Sampler, case: Case, floors: Amounts, timed: int, seconds: float
) -> Growth:
    """`timed` is the number of timed calls after which the growth was seen."""
    found = [Growth()]

    def look(case: Case, sides: Sides, _: Side) -> None:
        # Each timed call may have had a lead-in.
        seen_after = 2 * timed + _COUNTING_CALLS
        usual = _FILLING_SECONDS if sampler.deadline == math.inf else math.inf
        until = min(sampler.deadline, time.monotonic() + min(seconds, usual))
        found.append(leak_or_cache.on_head(case, sides, floors, seen_after, until))

    if time.monotonic() < sampler.deadline:
        sampler.progress.say(f"Telling a leak from a cache in {case.name}")
        sampler.lanes.run([case], look)
    return found[-1]


def _untold(growth: Growth) -> str:
    return (
        f"Each call leaves more behind on head. {growth.calls:,} calls were too few to tell a leak "
        f"from a cache. Give it a --budget of more than {_FILLING_SECONDS // 60} minutes, or "
        "--accept it."
    )


def _broken(result: CaseResult, error: str) -> CaseResult:
    return replace(result, verdict=Verdict.BROKEN, note=f"In a long run:\n{error}")


def _time(case: Case, pairs: Sequence[Pair], plan: LongRun) -> Figure:
    """The long run's time, under the kind of cost that its longer pairs point to."""
    calls = statistics.median_high(found.calls for found in pairs)
    kind = (
        tally.usual_pattern([p for p in pairs if p.calls > calls / 2] or pairs) or CostKind.LONG_RUN
    )
    if kind is CostKind.ALLOCATION and not plan.default_allocator:
        kind = CostKind.LONG_RUN
    figure = replace(hidden.LONG_RUN, kind=kind, per=f"a call, over {calls:,} calls")
    has_workers = case.multiprocess or any(found.concurrent for found in pairs)
    return replace(figure, least_factor=_FACTOR_WITH_WORKERS) if has_workers else figure
