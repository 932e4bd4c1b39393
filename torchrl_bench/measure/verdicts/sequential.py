"""Sequential sampling: which cases get another round of pairs, until each has a verdict."""

import math
import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

from ...base.progress import counted
from ...stats import decision
from ...stats.decision import Verdict
from ...suite.catalog import Case, Judged
from . import tally
from .rounds import Sampler
from .tally import CaseResult, Scrutiny

_SECONDS, _MOST_SECONDS = 0.04, 0.24
"""How long each side of a pair is timed: at first, and where noise keeps a case undecided."""
_CONFIRMED_FIRST = 4
"""If one slower case decides the run, this many of the clearest suspects are confirmed first."""
_LEAST_WORTH = 0.25
"""A suspect that is worth less than this share of the clearest one waits for a later round."""
_CHEAP_PAIR = 0.25
"""In seconds. Below this, the imports of a round cost more than its pairs."""

Results = Mapping[Case, CaseResult]


@dataclass(frozen=True)
class Effort:
    budget: float | None = None
    """Seconds after which no pair starts."""
    quick: bool = False

    def deadline(self) -> float:
        return time.monotonic() + (self.budget or math.inf)

    def until(self, deadline: float) -> "Effort":
        """The same effort, with what is left of its budget."""
        return replace(self, budget=self.budget and max(1e-3, deadline - time.monotonic()))

    def seconds(self, so_far: CaseResult, factor: float) -> float:
        """How long to time each side of the next pair. Longer where noise is the obstacle."""
        is_noisy = so_far.interval and so_far.interval.verdict(factor) is Verdict.UNDECIDED
        if self.quick or not is_noisy or decision.least_rise(so_far.log_ratios, factor) > 0:
            return _SECONDS
        return min(_MOST_SECONDS, _SECONDS * so_far.pairs / 2)


@dataclass(frozen=True)
class Rule:
    """The rule of stats/decision.py, as it applies to one run."""

    factor: float
    case_count: int
    """The number of cases that share the false-alarm rate."""
    effort: Effort
    close: Set[Case] = frozenset()
    """The timings that get the closer look."""
    fails_run: Callable[[CaseResult], bool] | None = None
    """Whether a result decides the whole run. Without it, every case is sampled to its verdict."""
    leading: Set[Case] = frozenset()
    """The cases that are likeliest to fail the run. They are sampled first, as other sizes are."""

    def scrutiny(self, case: Case, spent: float) -> Scrutiny:
        if case.size:
            return replace(tally.ROUTINE, set_ups_judged=self.case_count)
        if case not in self.close:
            return tally.ROUTINE
        halved = self.effort.quick or spent > decision.SECONDS_FOR_CLOSE_PAIRS
        pairs = tally.CLOSE.fewest_pairs // (2 if halved else 1)
        return replace(tally.CLOSE, fewest_pairs=pairs, set_ups_judged=len(self.close))

    def judge(self, sampler: Sampler, case: Case) -> CaseResult:
        scrutiny = self.scrutiny(case, sampler.charged(case))
        return tally.judge(case, sampler.pairs[case], self.factor, self.case_count, scrutiny)

    def is_open(self, result: CaseResult, attempts: int, spare_budget: bool) -> bool:
        """Whether the case gets more pairs. `attempts` counts the pairs that failed too."""
        # A slowdown can be accepted, and that must not excuse a crash.
        if not (result.verdict is Verdict.UNDECIDED or result.may_be_broken) or result.is_final:
            return False
        is_needed = result.withholds_pass(self.factor) or result.may_be_broken
        if self.effort.budget and not (spare_budget or is_needed):
            return False
        is_gain = result.can_only_be_a_gain(self.factor)
        return decision.gets_more_pairs(attempts, result.seconds, is_gain, spare_budget)

    def failures(self, results: Results) -> list[CaseResult]:
        """The results that decide the run."""
        # A count that could not be taken may yet be excused by its timing.
        final = (
            result
            for result in results.values()
            if result.verdict is not Verdict.BROKEN or result.case.judged is Judged.SAMPLED
        )
        return list(filter(self.fails_run, final)) if self.fails_run else []


def unsampled(cases: Sequence[Case]) -> dict[Case, CaseResult]:
    return {case: CaseResult(case, Verdict.UNDECIDED) for case in cases}


def sample(
    sampler: Sampler,
    rule: Rule,
    only_suspects: bool = False,
    judge: Callable[[Case], CaseResult] | None = None,
    seconds: Callable[[Case], float] | None = None,
    so_far: Results | None = None,
) -> list[CaseResult]:
    """Takes rounds of pairs for as long as one can change the outcome.

    With `only_suspects`, it samples only the leading cases and those that seem to fail the run.
    `judge` gives a case's result so far, and `seconds` the length of its next pair. By default,
    both are for the case's own figure. With `so_far`, it goes on with those cases alone.
    """
    so_far = unsampled(sampler.cases) if so_far is None else so_far
    cases, judge = list(so_far), judge or partial(rule.judge, sampler)
    results = {case: replace(so_far[case], seconds=sampler.charged(case)) for case in cases}
    # The closer look still needs its long runs, so extra pairs get only half the budget.
    reserve = (rule.effort.budget or 0) / 2 if rule.close else 0

    def usual_seconds(case: Case) -> float:
        return rule.effort.seconds(results[case], results[case].factor(rule.factor))

    while not (sampler.rounds and time.monotonic() >= sampler.deadline):
        spare = bool(rule.effort.budget) and time.monotonic() < sampler.deadline - reserve
        still_open = [c for c in cases if rule.is_open(results[c], len(sampler.pairs[c]), spare)]
        is_narrow = only_suspects or bool(rule.failures(results))
        if not (chosen := _next(sampler, rule, still_open, results, is_narrow)):
            break
        title = f"{len(still_open)} of {counted('{} cases', len(cases))} open"
        sampler.round(
            chosen,
            title + f", {len(chosen)} taken first" * (len(chosen) < len(still_open)),
            seconds or usual_seconds,
            new_hash_seed=not (sampler.long_runs or rule.close.isdisjoint(chosen)),
            sharing={case for case in chosen if _only_needs_more_pairs(results[case], rule)},
        )
        results |= {case: replace(judge(case), seconds=sampler.charged(case)) for case in chosen}
    return [replace(result, seconds=sampler.spent[case]) for case, result in results.items()]


def without_closer_look(sampler: Sampler, rule: Rule, result: CaseResult) -> CaseResult:
    """Once the run has failed, judges a case that lacks only its closer look like any other."""
    if result.verdict is not Verdict.UNDECIDED or result.suspicion or result.case not in rule.close:
        return result
    routine = replace(rule, close=frozenset()).judge(sampler, result.case)
    return replace(routine, seconds=result.seconds) if routine.verdict is Verdict.SAME else result


def _only_needs_more_pairs(result: CaseResult, rule: Rule) -> bool:
    """Whether its next pairs only look for a rare fault, which an import's bias cannot hide."""
    is_fine = result.interval and result.interval.excludes_slowdown(result.factor(rule.factor))
    return bool(is_fine) and result.cut_short and not (result.suspicion or result.note)


def _next(
    sampler: Sampler, rule: Rule, cases: list[Case], results: Results, only_suspects: bool
) -> list[Case]:
    """Chooses which of the open cases the next round samples."""
    unseen = [case for case in cases if len(sampler.pairs[case]) < decision.FEWEST_PAIRS]
    new = [case for case in cases if len(sampler.pairs[case]) < decision.ENOUGH_PAIRS]
    if rule.fails_run:
        if leading := [case for case in unseen if case in rule.leading or case.size]:
            return leading
        if rule.failures({c: r for c, r in results.items() if r.verdict is Verdict.SLOWER}):
            return []
        # A run that has failed in another way still says whether it is slower too.
        clearest = _clearest_suspects(new, results, rule)
        if clearest or only_suspects:
            return clearest
    # If the budget cannot cover all first pairs, no pass is possible: confirm slowdowns instead.
    if unseen and time.monotonic() + sum(sampler.spent[c] for c in unseen) / 2 < sampler.deadline:
        return unseen
    if not rule.effort.budget:
        return cases
    suspects = [case for case in new if results[case].is_suspect(rule.factor)]
    return suspects or unseen or [case for case in new if results[case].cut_short] or cases


def _clearest_suspects(cases: Sequence[Case], results: Results, rule: Rule) -> list[Case]:
    """The few cases that look slower by their own interval, and rise most for their cost.

    A case that has no interval yet counts only if each of its pairs is beyond the factor.
    """

    def rise(result: CaseResult) -> float:
        ratios, factor = result.log_ratios, result.factor(rule.factor)
        if not result.interval:
            return min(ratios, default=0) - math.log(factor)
        return decision.least_rise(ratios, factor) if decision.looks_slower(ratios, factor) else 0

    def worth(result: CaseResult) -> float:
        return rise(result) * result.pairs / max(result.seconds / result.pairs, _CHEAP_PAIR)

    def would_fail(result: CaseResult) -> bool:
        return bool(result.pairs and rule.failures({result.case: result.slower_by()}))

    worths = {case: worth(results[case]) for case in cases if would_fail(results[case])}
    best = sorted(worths, key=worths.__getitem__, reverse=True)[:_CONFIRMED_FIRST]
    return [case for case in best if worths[case] > max(0, worths[best[0]] * _LEAST_WORTH)]
