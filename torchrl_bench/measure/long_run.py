"""Makes hundreds of calls as a program would, for the costs and leaks that a short look misses."""

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..base.progress import counted
from ..stats.blocks import Kind
from ..stats.decision import CHANGED, Verdict
from ..suite.catalog import Case
from . import filling, hidden, pair, tally
from .filling import Amounts, Growth
from .hidden import Figure
from .pair import LongRun, Pair
from .process_pair import Side, Sides
from .sampler import Sampler
from .sampling import SECONDS_FOR_A_SUSPECT, Rule
from .tally import CaseResult

CALLS = 600
_SECONDS_FOR_ALL, _LEAST_SECONDS, _MOST_SECONDS = 16, 1.5, 6
"""Seconds a side: the total over all cases, and the least and most for one case."""
_FOR_LEAKS_ALONE = 0.05
_FILLING_SECONDS, _NAMING_SECONDS = 600, 30
"""How long to try to tell a leak from a cache without a budget, and if no verdict depends on it."""
_GLANCE_SECONDS = 10
"""The same for growth that base may share. Finding a cache then saves pairs."""
_COUNTING_CALLS = 150
"""More calls than a count of what they leave behind makes, with its warm-up."""
_UNTOLD = "Each call leaves more behind on head."
_PENDING = "Not confirmed, but worse on head: a leak."
_MOST_PAIRS = 40
_LARGE = 1 << 17
"""From this many bytes on, glibc may get a block from the kernel."""


class _Growing(NamedTuple):
    floors: Amounts
    """Of what may grow more on head."""
    timed: int = 0
    """The timed calls after which that was seen."""
    seconds: float = math.inf
    """A limit, where no verdict depends on the answer yet."""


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

    judged, growths, followed = dict(steady), dict[Case, Growth](), set[Case]()
    # A leak adds nothing to the verdict on a call of seconds, and would take minutes to count.
    unsettled = wanted = [case for case, result in steady.items() if not _is_vast(result)]
    while unsettled and time.monotonic() < sampler.deadline:
        title = counted("long runs of {} cases", len(unsettled))
        sampler.round(unsettled, title, seconds, twice=sampler.rounds > 0)
        # The budget may have ended before a case's first pair.
        unsettled = [case for case in unsettled if sampler.pairs[case]]
        growing = {}
        for case in unsettled:
            pairs, factor_of = sampler.pairs[case], steady[case].factor_of
            figures[case] = [
                f for f in figures[case] if f.is_open(pairs, factor_of(f, rule.factor))
            ]
            floors = {f.name: f.floor for f in figures[case] if f in hidden.LEAKS}
            if not (floors and tally.log_ratios(pairs)) or case in followed:
                continue
            timed = max(found.calls for found in pairs)
            if case not in growths:
                fails = steady[case].verdict is Verdict.SLOWER
                growing[case] = _Growing(
                    floors, timed, _NAMING_SECONDS if fails else _GLANCE_SECONDS
                )
            if _needs_filling(steady[case], pairs, figures[case], growths.get(case), rule):
                growing[case] = _Growing(floors, timed)
                followed.add(case)
        growths |= _after_filling(sampler, growing)
        for case in unsettled:
            growth = growths.get(case, Growth())
            figures[case] = [f for f in figures[case] if f.name not in growth.caches]
            if case in growths and steady[case].verdict is Verdict.SLOWER:
                figures[case] = [f for f in figures[case] if f.name in growth.leaks]
            judged[case] = _judge(steady[case], sampler, figures[case], growth, rule)
        unsettled = [c for c in unsettled if judged[c].hidden_costs == steady[c].hidden_costs]
        unsettled = [c for c in unsettled if _is_open(judged[c], sampler, figures[c], rule)]
    if time.monotonic() >= sampler.deadline:
        judged |= {c: _unless_unfinished(judged[c], sampler.pairs[c], figures[c]) for c in wanted}
    return list(judged.values())


def without_caches(sampler: Sampler, results: Sequence[CaseResult], _: Rule) -> list[CaseResult]:
    """The results of figures of growth that rose, unless more calls show that to be a leak."""
    risen = {r.case: r for r in results if r.verdict is Verdict.SLOWER and r.case.is_growth}
    floors = {figure.name: figure.floor for figure in hidden.LEAKS}
    growing = {
        case: _Growing(floors | {"memory": min(floors["memory"], case.floor or math.inf)})
        for case in risen
    }
    found = []
    for case, growth in _after_filling(sampler, growing).items():
        if growth.error:
            found.append(_broken(risen[case], growth.error))
        elif growth.caches == floors.keys():
            note = "It grows at first and then stops, as a cache does."
            found.append(replace(risen[case], verdict=Verdict.SAME, interval=None, note=note))
        elif not growth.leaks:
            found.append(risen[case].suspected_of(_untold(growth)))
    return found


def _is_vast(result: CaseResult) -> bool:
    is_slower = result.verdict is Verdict.SLOWER
    return is_slower and pair.is_vastly_longer(result.head or 0, result.base or 0)


def _needs_filling(
    steady: CaseResult, pairs: list[Pair], figures: list[Figure], known: Growth | None, rule: Rule
) -> bool:
    """Whether a rise over base is confirmed, and the verdict depends on its being a leak."""
    if steady.verdict is Verdict.SLOWER or (known and known.leaks):
        return False
    leaks = (figure for figure in figures if figure in hidden.LEAKS)
    judged = (tally.with_hidden(steady, f, pairs, rule.factor, len(rule.close)) for f in leaks)
    return any(result.hidden_costs != steady.hidden_costs for result in judged)


def _after_filling(sampler: Sampler, growing: Mapping[Case, _Growing]) -> dict[Case, Growth]:
    found = {case: Growth() for case in growing}

    def look(case: Case, sides: Sides, _: Side) -> None:
        floors, timed, seconds = growing[case]
        # Each timed call may have had a lead-in.
        seen_after = 2 * timed + _COUNTING_CALLS
        usual = _FILLING_SECONDS if sampler.deadline == math.inf else math.inf
        until = min(sampler.deadline, time.monotonic() + min(seconds, usual))
        found[case] = filling.on_head(case, sides, floors, seen_after, until)

    if growing and time.monotonic() < sampler.deadline:
        sampler.progress.say(counted("Telling a leak from a cache in {} cases", len(growing)))
        sampler.lanes.run(list(growing), look)
    return found


def _untold(growth: Growth) -> str:
    return (
        f"{_UNTOLD} {growth.calls:,} calls were too few to tell a leak from a cache. Give it a "
        f"--budget of more than {_FILLING_SECONDS // 60} minutes, or --accept it."
    )


def _broken(result: CaseResult, error: str) -> CaseResult:
    return replace(result, verdict=Verdict.BROKEN, note=f"In a long run:\n{error}")


def _judge(
    steady: CaseResult, sampler: Sampler, figures: list[Figure], growth: Growth, rule: Rule
) -> CaseResult:
    case, pairs = steady.case, sampler.pairs[steady.case]
    result = replace(steady, seconds=steady.seconds + sampler.spent[case])
    if (found := tally.failure(pairs, rule.case_count)) and found[0] is Verdict.BROKEN:
        return _broken(result, found[1])
    if growth.error:
        return _broken(result, growth.error)
    untold = False
    for figure in figures:
        if figure is hidden.LONG_RUN:
            figure = _named(pairs, sampler.long_runs[case])
        with_it = tally.with_hidden(result, figure, pairs, rule.factor, len(rule.close))
        is_confirmed = with_it.hidden_costs != result.hidden_costs
        if is_confirmed and figure in hidden.LEAKS and figure.name not in growth.leaks:
            untold = True
        else:
            result = with_it
    if result.verdict is Verdict.SLOWER:
        return result
    if untold:
        # A leak that more pairs may confirm would settle the case.
        pending = growth.leaks & {figure.name for figure in figures}
        return result.suspected_of(_PENDING if pending else _untold(growth))
    if _unexplained_failures(pairs):
        return result.suspected_of("It failed on head in a long run.")
    if errors := [(side, error) for found in pairs for side, error in found.errors.items()]:
        failed = f"{len(errors)} of its processes failed in a long run. On {errors[-1][0]}:"
        return result.noting(f"{result.note}\n{failed}\n{errors[-1][1]}")
    return result


def _unexplained_failures(pairs: Sequence[Pair]) -> int:
    """Head's failures in excess of base's, unless enough long runs show them to be chance."""
    excess = sum((Side.HEAD in p.errors) - (Side.BASE in p.errors) for p in pairs)
    return excess if len(pairs) < tally.CLOSE.fewest_pairs * excess else 0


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
    if result.suspicion.startswith(_UNTOLD):
        return False
    if _unexplained_failures(pairs) == 1:
        return True
    if sampler.charged(result.case) > 2 * SECONDS_FOR_A_SUSPECT:
        return False
    if not tally.log_ratios(pairs):
        return not tally.failure(pairs, rule.case_count)
    return bool(figures or result.suspicion)


def _unless_unfinished(result: CaseResult, pairs: list[Pair], figures: list[Figure]) -> CaseResult:
    """Withholds the pass if the time ended while a figure might still be worse on head."""
    if result.verdict in (Verdict.SLOWER, Verdict.BROKEN) or result.suspicion:
        return result
    if not figures or len(pairs) >= _MOST_PAIRS or tally.failure(pairs):
        return result
    note = result.note or "The time ended before its long runs did."
    return replace(result, verdict=Verdict.UNDECIDED, cut_short=True, note=note)
