"""Sequential sampling: rounds of fresh pairs, for the cases that are still undecided."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..base.progress import Progress
from ..stats import decision
from ..stats.decision import Verdict
from ..suite.catalog import Case
from . import pair, tally
from .lanes import Lanes
from .pair import Pair, Side, Sides
from .tally import CaseResult

_SECONDS = 0.08
_MOST_PAIRS = 40
_MOST_PAIRS_WITH_BUDGET = 400
_PATIENCE = 45
"""Seconds that a case may use, without a budget, while it shows no change."""


@dataclass(frozen=True)
class Effort:
    budget: float | None = None
    """Seconds after which no pair starts."""
    quick: bool = False
    repeats: int = 1
    """Pairs that each lane takes of a case from one import of the builds."""

    def most_pairs(self, case_count: int, suspect: bool) -> int:
        if self.quick and not suspect:
            return decision.pairs_to_confirm(case_count) + 2
        return _MOST_PAIRS_WITH_BUDGET if self.budget else _MOST_PAIRS

    def seconds(self, so_far: CaseResult, factor: float) -> float:
        """How long to time each side of the next pair. Longer where noise is the obstacle."""
        if self.quick:
            return _SECONDS / 2
        if so_far.interval is None or abs(math.log(so_far.interval.ratio)) > 1.5 * math.log(factor):
            return _SECONDS
        return _SECONDS * min(3, so_far.pairs / 3)


@dataclass(frozen=True)
class Precision:
    """When a ratio is known well enough, where no verdict is wanted."""

    error: float = 0.007
    """The standard error of its logarithm."""
    fewest_pairs: int = 6
    most_pairs: int = 20
    least_seconds: float = _SECONDS

    def is_reached(self, case: Case, log_ratios: Sequence[float], attempts: int) -> bool:
        # Cases with workers would never get there.
        if attempts >= min(self.most_pairs, 8 if case.multiprocess else math.inf):
            return True
        if len(log_ratios) < self.fewest_pairs:
            return False
        return decision.centre_and_error(log_ratios)[1] <= self.error

    def seconds(self, case: Case, pairs: int) -> float:
        return self.least_seconds * (1 if pairs < self.fewest_pairs else 2)


@dataclass
class Sampler:
    lanes: Lanes
    cases: Sequence[Case]
    progress: Progress
    repeats: int = 1
    deadline: float = math.inf
    """No pair starts after it."""

    def __post_init__(self) -> None:
        self.pairs: dict[Case, list[Pair]] = {case: [] for case in self.cases}
        self.spent = dict.fromkeys(self.cases, 0.0)
        self.rounds = 0

    def round(
        self, cases: Sequence[Case], title: str, seconds: Callable[[Case, int], float]
    ) -> None:
        """`seconds` says how long to time each side, given a case and its pairs so far."""
        # Their noise is the scheduler's, which time averages out, not a process's own.
        lengths = {c: seconds(c, len(self.pairs[c])) * (4 if c.multiprocess else 1) for c in cases}
        known = {case: tally.base_figure(self.pairs[case]) for case in cases}

        def add_pair(case: Case, sides: Sides, first: Side) -> None:
            if (started := time.monotonic()) < self.deadline:
                self.pairs[case].append(
                    pair.measure(case, sides, first, lengths[case], known[case])
                )
                self.spent[case] += time.monotonic() - started
            self.progress.advance()

        self.rounds += 1
        with self.progress.step(f"Round {self.rounds}: {title}", 2 * self.repeats * len(cases)):
            self.lanes.reload()
            for _ in range(self.repeats):
                self.lanes.run(cases, add_pair)


def sample(
    lanes: Lanes,
    cases: Sequence[Case],
    case_count: int,
    factor: float,
    effort: Effort,
    progress: Progress,
) -> list[CaseResult]:
    """`case_count` is the number of cases that share the false-alarm rate."""
    deadline = time.monotonic() + (effort.budget or math.inf)
    sampler = Sampler(lanes, cases, progress, effort.repeats, deadline)
    results = {case: CaseResult(case, Verdict.UNDECIDED) for case in cases}

    def is_open(result: CaseResult) -> bool:
        dear = result.seconds > _PATIENCE and result.pairs >= 2 * decision.FEWEST_PAIRS
        if dear and not effort.budget and not result.looks_changed(factor):
            return False
        most = effort.most_pairs(case_count, result.is_suspect(factor))
        return result.verdict is Verdict.UNDECIDED and len(sampler.pairs[result.case]) < most

    while chosen := [case for case in cases if is_open(results[case])]:
        if sampler.rounds and time.monotonic() >= deadline:
            break
        title = f"{len(chosen)} of {len(cases)} cases open"
        # Clearing the unchanged cases first could spend the budget and let a regression through.
        suspects = [
            case
            for case in chosen
            if results[case].is_suspect(factor) and len(sampler.pairs[case]) < _MOST_PAIRS
        ]
        if effort.budget and suspects:
            chosen, title = suspects, f"{title}, {len(suspects)} suspected"
        sampler.round(chosen, title, lambda case, _: effort.seconds(results[case], factor))
        for case in chosen:
            judged = tally.judge(case, sampler.pairs[case], factor, case_count)
            results[case] = replace(judged, seconds=sampler.spent[case])
    return list(results.values())
