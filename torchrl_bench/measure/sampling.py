"""Sequential sampling: which cases get another round of pairs, until each has a verdict."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace

from ..base.progress import counted
from ..stats import decision
from ..stats.decision import Verdict
from ..suite import kinds
from ..suite.catalog import Case
from . import tally
from .sampler import Sampler
from .tally import CaseResult, Scrutiny

_SECONDS = 0.08
_CONFIRMING_PAIRS = 40
"""Enough pairs to confirm any change that is larger than the noise."""
_MOST_PAIRS = 400
# The most pairs and seconds for a case that shows no change, unless there is a budget.
_ROUTINE_LIMITS = (40, 8)
_CLOSE_LIMITS = (64, 30)
_MANY = 10
"""In a run of more cases than this, two pairs can settle one. So they can a costly one."""
SECONDS_FOR_A_SUSPECT = 300


@dataclass(frozen=True)
class Effort:
    budget: float | None = None
    """Seconds after which no pair starts."""
    quick: bool = False

    def deadline(self) -> float:
        return time.monotonic() + (self.budget or math.inf)

    def seconds(self, so_far: CaseResult, factor: float) -> float:
        """How long to time each side of the next pair. Longer where noise is the obstacle."""
        if self.quick:
            return _SECONDS / 2
        if so_far.interval is None or abs(math.log(so_far.interval.ratio)) > 1.5 * math.log(factor):
            return _SECONDS
        if so_far.interval.verdict(factor) is Verdict.SAME:
            return _SECONDS
        return _SECONDS * min(3, so_far.pairs / 3)


@dataclass(frozen=True)
class Rule:
    """What decides a verdict, and how much sampling it may take."""

    factor: float
    case_count: int
    """The number of cases that share the false-alarm rate."""
    effort: Effort
    close: Set[Case] = frozenset()
    """The timings that get the closer look."""
    bounds: Mapping[Case, Callable[[float], float]] = field(default_factory=dict)
    """The cases that fewer than four pairs may settle, each with its `Reach.bound`."""

    def scrutiny(self, case: Case, spent: float) -> Scrutiny:
        if case not in self.close:
            return tally.ROUTINE
        halved = self.effort.quick or spent > _CLOSE_LIMITS[1] / 2
        pairs = tally.CLOSE.fewest_pairs // (2 if halved else 1)
        return replace(tally.CLOSE, fewest_pairs=pairs, set_ups_judged=len(self.close))

    def screened(self, result: CaseResult) -> CaseResult:
        """Settles a case whose first pairs agree with what its traces let one expect."""
        case, ratios = result.case, result.log_ratios
        if case not in self.bounds or case in self.close or result.note or not ratios:
            return result
        if result.suspicion:
            return result
        limit, mean = math.log(result.factor(self.factor)), statistics.fmean(ratios)
        if result.verdict is not Verdict.UNDECIDED or mean < -limit:
            return result
        bound = self.bounds[case](result.base or 0)
        # The pairs are for what no trace shows, such as a longer loop in native code.
        if bound <= limit / 4 and mean <= 0.7 * limit:
            return replace(result, verdict=Verdict.SAME, cut_short=False, bound=bound)
        costly = self.case_count > _MANY or result.seconds > _ROUTINE_LIMITS[1]
        early = (costly or case.kind is kinds.TEST) and 2 <= len(ratios) < decision.FEWEST_PAIRS
        highest = limit / 2 if case.needs_whole_machine else limit
        if early and mean <= limit / 2 and max(ratios) <= highest:
            return replace(result, verdict=Verdict.SAME, cut_short=False)
        return result

    def may_be_slower(self, result: CaseResult) -> bool:
        """Whether a slowdown is still possible. This prolongs sampling, and blocks no pass."""
        if result.is_suspect(self.factor):
            return True
        if not result.interval:
            return False
        leaning = result.interval.ratio > result.factor(self.factor) and not self.effort.quick
        return leaning or result.is_too_wide(self.factor)

    def is_open(self, result: CaseResult, attempts: int, spare_budget: bool) -> bool:
        if result.verdict is not Verdict.UNDECIDED or attempts >= _MOST_PAIRS:
            return False
        if self.may_be_slower(result):
            confirmable = result.pairs >= _CONFIRMING_PAIRS // 2
            spent = result.seconds > SECONDS_FOR_A_SUSPECT and confirmable
            return spare_budget or result.cut_short or not spent
        if self.effort.quick and not result.cut_short:
            return attempts < decision.pairs_to_confirm(self.case_count) + 2
        if spare_budget:
            return True
        if result.cut_short or result.note:
            return attempts < _CONFIRMING_PAIRS
        pairs, seconds = _CLOSE_LIMITS if result.case in self.close else _ROUTINE_LIMITS
        return attempts < pairs and result.seconds < seconds


def sample(sampler: Sampler, rule: Rule) -> list[CaseResult]:
    cases = sampler.cases
    results = {case: CaseResult(case, Verdict.UNDECIDED) for case in cases}
    # The closer look still needs its long runs, so extra pairs get only half the budget.
    reserve = (rule.effort.budget or 0) / 2 if rule.close else 0

    def still_open() -> list[Case]:
        spare = bool(rule.effort.budget) and time.monotonic() < sampler.deadline - reserve
        return [c for c in cases if rule.is_open(results[c], len(sampler.pairs[c]), spare)]

    while chosen := still_open():
        if sampler.rounds and time.monotonic() >= sampler.deadline:
            break
        title = f"{len(chosen)} of {counted('{} cases', len(cases))} open"
        if rule.effort.budget and (urgent := _most_urgent(sampler, rule, chosen, results)):
            chosen, title = urgent, f"{title}, {len(urgent)} taken first"
        sampler.round(
            chosen,
            title,
            lambda case: rule.effort.seconds(results[case], case.factor(rule.factor)),
            twice=not rule.bounds or sampler.rounds >= 2,
            new_hash_seed=not rule.close.isdisjoint(chosen),
        )
        for case in chosen:
            pairs, spent = sampler.pairs[case], sampler.charged(case)
            scrutiny = rule.scrutiny(case, spent)
            judged = tally.judge(case, pairs, rule.factor, rule.case_count, scrutiny)
            results[case] = rule.screened(replace(judged, seconds=spent))
    return [replace(result, seconds=sampler.spent[case]) for case, result in results.items()]


def _most_urgent(
    sampler: Sampler, rule: Rule, cases: list[Case], results: dict[Case, CaseResult]
) -> list[Case]:
    """The cases to sample next under a budget: unseen ones, suspects, then changed code."""
    pairs = {case: len(sampler.pairs[case]) for case in cases}
    unseen = [case for case in cases if pairs[case] < decision.FEWEST_PAIRS]
    # If the budget cannot cover all first pairs, no pass is possible: confirm slowdowns instead.
    if unseen and time.monotonic() + sum(sampler.spent[c] for c in unseen) / 2 < sampler.deadline:
        return unseen
    suspects = [
        c for c in cases if results[c].is_suspect(rule.factor) and pairs[c] < _CONFIRMING_PAIRS
    ]
    changed = [c for c in cases if c in rule.close and pairs[c] < tally.CLOSE.fewest_pairs]
    return suspects or unseen or changed
