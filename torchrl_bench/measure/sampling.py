"""Sequential sampling: which cases get another round of pairs, until each has a verdict."""

import math
import time
from collections.abc import Set
from dataclasses import dataclass, replace

from ..stats import decision
from ..stats.decision import Verdict
from ..suite.catalog import Case
from . import tally
from .sampler import Sampler
from .tally import CaseResult, Scrutiny

_SECONDS = 0.08
_MOST_PAIRS = 40
_MOST_PAIRS_OF_CHANGED_CODE = 64
MOST_PAIRS_EVER = 400
_SECONDS_FOR_A_QUIET_CASE = 45
SECONDS_FOR_A_SUSPECT = 300
"""What a case may use, without a budget, while it shows no change and while it looks slower."""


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
    changed: Set[Case] = frozenset()
    """The timings that run changed code, or whose counts differ. They get a closer look."""

    def scrutiny(self, case: Case, spent: float) -> Scrutiny:
        if case not in self.changed:
            return tally.ROUTINE
        expensive = spent > _SECONDS_FOR_A_QUIET_CASE and not self.effort.budget
        if self.effort.quick or expensive:
            return replace(tally.CLOSE, fewest_pairs=tally.CLOSE.fewest_pairs // 2)
        return tally.CLOSE

    def may_be_slower(self, result: CaseResult) -> bool:
        """Weaker than being a suspect: reason enough to go on, but not to withhold a pass."""
        if result.is_suspect(self.factor):
            return True
        if self.effort.quick or not result.interval:
            return False
        wide = result.case in self.changed and result.interval.high > self.factor**2
        return wide or result.interval.ratio > self.factor

    def is_open(self, result: CaseResult, attempts: int) -> bool:
        if result.verdict is not Verdict.UNDECIDED or attempts >= MOST_PAIRS_EVER:
            return False
        enough = result.pairs >= 2 * decision.FEWEST_PAIRS
        if self.may_be_slower(result):
            confirmable = result.pairs >= _MOST_PAIRS // 2
            spent = result.seconds > SECONDS_FOR_A_SUSPECT and confirmable
            return bool(self.effort.budget) or not spent
        if self.effort.quick:
            return attempts < decision.pairs_to_confirm(self.case_count) + 2
        if self.effort.budget:
            return True
        expensive = enough and result.seconds > _SECONDS_FOR_A_QUIET_CASE
        if expensive and not result.looks_changed(self.factor) and not result.note:
            return False
        changed = result.case in self.changed
        return attempts < (_MOST_PAIRS_OF_CHANGED_CODE if changed else _MOST_PAIRS)


def sample(sampler: Sampler, rule: Rule) -> list[CaseResult]:
    cases = sampler.cases
    results = {case: CaseResult(case, Verdict.UNDECIDED) for case in cases}
    while chosen := [c for c in cases if rule.is_open(results[c], len(sampler.pairs[c]))]:
        if sampler.rounds and time.monotonic() >= sampler.deadline:
            break
        title = f"{len(chosen)} of {len(cases)} cases open"
        if rule.effort.budget and (urgent := _most_urgent(sampler, rule, chosen, results)):
            chosen, title = urgent, f"{title}, {len(urgent)} taken first"
        sampler.round(
            chosen,
            title,
            lambda case: rule.effort.seconds(results[case], rule.factor),
            new_hash_seed=not rule.changed.isdisjoint(chosen),
        )
        for case in chosen:
            pairs, spent = sampler.pairs[case], sampler.spent[case]
            scrutiny = rule.scrutiny(case, spent)
            judged = tally.judge(case, pairs, rule.factor, rule.case_count, scrutiny)
            results[case] = replace(judged, seconds=spent)
    return list(results.values())


def _most_urgent(
    sampler: Sampler, rule: Rule, cases: list[Case], results: dict[Case, CaseResult]
) -> list[Case]:
    """Under a budget: every case's first pairs, then the suspects, then changed code."""
    pairs = {case: len(sampler.pairs[case]) for case in cases}
    unseen = [case for case in cases if pairs[case] < decision.FEWEST_PAIRS]
    # If they cannot all be had, there will be no pass, and a confirmed slowdown says more.
    if unseen and time.monotonic() + sum(sampler.spent[c] for c in unseen) / 2 < sampler.deadline:
        return unseen
    suspects = [c for c in cases if results[c].is_suspect(rule.factor) and pairs[c] < _MOST_PAIRS]
    changed = [c for c in cases if c in rule.changed and pairs[c] < tally.CLOSE.fewest_pairs]
    return suspects or unseen or changed
