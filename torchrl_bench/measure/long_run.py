"""Makes hundreds of calls as a program would, for the costs and leaks that a short look misses."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from ..base.progress import counted
from ..stats.blocks import Kind
from ..stats.decision import CHANGED, Verdict
from ..suite.catalog import Case
from ..worker import leftovers
from . import hidden, pair, tally
from .hidden import Figure
from .pair import LongRun, Pair
from .process_pair import Side, Sides, set_up
from .sampler import Sampler
from .sampling import SECONDS_FOR_A_SUSPECT, Rule
from .tally import CaseResult

CALLS = 600
_SECONDS_FOR_ALL, _LEAST_SECONDS, _MOST_SECONDS = 16, 1.5, 6
"""Seconds a side: the total over all cases, and the least and most for one case."""
_FOR_LEAKS_ALONE = 0.05
_FILLING_SECONDS = 15
_MOST_PAIRS = 40
_LARGE = 1 << 17
"""From this many bytes on, glibc may get a block from the kernel."""


def plans(results: Sequence[CaseResult]) -> dict[Case, LongRun]:
    """The default allocator is noisy, so a case gets it only if it may allocate more on head."""

    def may_allocate_more(result: CaseResult) -> bool:
        rises = [c.head - c.base for c in result.counts if c.name == "track_allocated_bytes"]
        # On a GPU, torch's own allocator keeps freed blocks.
        return not result.case.cuda and max(rises, default=math.inf) >= _LARGE

    return {r.case: LongRun(CALLS, default_allocator=may_allocate_more(r)) for r in results}


def check(sampler: Sampler, results: Sequence[CaseResult], rule: Rule) -> list[CaseResult]:
    """Takes one pair of each case, and more only while one of its figures looks worse."""
    steady = {result.case: result for result in results}
    share = min(_MOST_SECONDS, max(_LEAST_SECONDS, _SECONDS_FOR_ALL / len(results)))
    figures = {
        # A time that changed has its verdict, but a leak may be behind it.
        case: [*[hidden.LONG_RUN] * (result.verdict not in CHANGED), *hidden.LEAKS]
        for case, result in steady.items()
    }

    def seconds(case: Case) -> float:
        if hidden.LONG_RUN not in figures[case]:
            return _FOR_LEAKS_ALONE
        return _LEAST_SECONDS if rule.effort.quick or case.multiprocess else share

    judged, unsettled, filled = dict(steady), list(steady), set[Case]()
    died: dict[Case, str] = {}
    while unsettled and time.monotonic() < sampler.deadline:
        title = counted("long runs of {} cases", len(unsettled))
        sampler.round(unsettled, title, seconds, twice=sampler.rounds > 0)
        # The budget may have ended before a case's first pair.
        unsettled = [case for case in unsettled if sampler.pairs[case]]
        for case in unsettled:
            factor = case.factor(rule.factor)
            figures[case] = [f for f in figures[case] if f.is_open(sampler.pairs[case], factor)]
        growing = [c for c in unsettled if c not in filled and set(figures[c]) & set(hidden.LEAKS)]
        filled.update(growing)
        for case, later in _after_filling(sampler, growing, rule).items():
            if isinstance(later, str):
                died[case] = later
            else:
                figures[case] = [f for f in figures[case] if later.get(f.name, math.inf) > f.floor]
        judged |= {c: _judge(steady[c], sampler, figures[c], rule) for c in unsettled}
        judged |= {case: _broken(steady[case], error) for case, error in died.items()}
        unsettled = [c for c in unsettled if judged[c].hidden_costs == steady[c].hidden_costs]
        unsettled = [c for c in unsettled if _is_open(judged[c], sampler, figures[c], rule)]
    return [_unless_missing(result, sampler) for result in judged.values()]


def without_caches(sampler: Sampler, results: Sequence[CaseResult], rule: Rule) -> list[CaseResult]:
    """The results of figures of growth that rose, if more calls show that to be no leak."""
    risen = {r.case: r for r in results if r.verdict is Verdict.SLOWER and r.case.is_growth}
    found = []
    for case, later in _after_filling(sampler, list(risen), rule).items():
        if isinstance(later, str):
            found.append(_broken(risen[case], later))
        elif later and all(later[f.name] <= f.floor for f in hidden.LEAKS):
            note = "It grows at first and then stops, as a cache does."
            found.append(replace(risen[case], verdict=Verdict.SAME, interval=None, note=note))
    return found


def _after_filling(
    sampler: Sampler, cases: Sequence[Case], rule: Rule
) -> dict[Case, dict[str, float] | str]:
    """What a call leaves behind on head after many more calls, or the error if head alone dies."""
    found: dict[Case, dict[str, float] | str] = {}
    seconds = _FILLING_SECONDS / (3 if rule.effort.quick else 1)

    def fill(case: Case, sides: Sides, side: Side) -> dict[str, float] | str:
        with set_up(case, {side: sides[side]}, side) as one:
            _, trial = pair.calls_per_block(one)
            readings = pair.leak_readings(trial[side].seconds if trial else 1)
            later = one.in_turn(leftovers.count_later, *readings, seconds)
        return later[side] if later else one.errors.get(side, {})

    def look(case: Case, sides: Sides, _: Side) -> None:
        # A death counts if it repeats, and if base survives as many calls.
        for _attempt in range(2):
            found[case] = fill(case, sides, Side.HEAD)
            if not isinstance(found[case], str):
                return
        if isinstance(fill(case, sides, Side.BASE), str):
            found[case] = {}

    if cases and time.monotonic() < sampler.deadline:
        sampler.progress.say(counted("Filling the caches of {} cases", len(cases)))
        sampler.lanes.run(cases, look)
    return found


def _broken(result: CaseResult, error: str) -> CaseResult:
    return replace(result, verdict=Verdict.BROKEN, note=f"In a long run:\n{error}")


def _judge(steady: CaseResult, sampler: Sampler, figures: list[Figure], rule: Rule) -> CaseResult:
    case, pairs = steady.case, sampler.pairs[steady.case]
    result = replace(steady, seconds=steady.seconds + sampler.spent[case])
    if (found := tally.failure(pairs, rule.case_count)) and found[0] is Verdict.BROKEN:
        return _broken(result, found[1])
    for figure in figures:
        if figure is hidden.LONG_RUN:
            figure = _named(pairs, sampler.long_runs[case])
        result = tally.with_hidden(result, figure, pairs, rule.factor, len(rule.close))
    if result.verdict is Verdict.SLOWER:
        return result
    if sum((Side.HEAD in p.errors) - (Side.BASE in p.errors) for p in pairs) > 0:
        return result.suspected_of("It failed on head in a long run.")
    return result


def _named(pairs: Sequence[Pair], plan: LongRun) -> Figure:
    """The long run's time, under the kind of cost that its pairs point to."""
    calls = statistics.median_low(found.calls for found in pairs)
    kind = tally.usual_pattern(pairs) or Kind.LONG_RUN
    if kind is Kind.ALLOCATION and not plan.default_allocator:
        kind = Kind.LONG_RUN
    return replace(hidden.LONG_RUN, kind=kind, per=f"a call, over {calls:,} calls")


def _is_open(result: CaseResult, sampler: Sampler, figures: list[Figure], rule: Rule) -> bool:
    pairs = sampler.pairs[result.case]
    if result.verdict is Verdict.BROKEN or len(pairs) >= _MOST_PAIRS:
        return False
    if sampler.spent[result.case] > 2 * SECONDS_FOR_A_SUSPECT:
        return False
    if not tally.log_ratios(pairs):
        return not tally.failure(pairs, rule.case_count)
    return bool(figures or result.suspicion)


def _unless_missing(result: CaseResult, sampler: Sampler) -> CaseResult:
    if sampler.pairs[result.case] or result.verdict is Verdict.SLOWER:
        return result
    note = result.note or "The budget ended before its long run."
    return replace(result, verdict=Verdict.UNDECIDED, cut_short=True, note=note)
