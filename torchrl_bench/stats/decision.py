"""From the log ratios of independent process pairs to a verdict. A pure function."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from scipy.special import stdtrit

DEFAULT_FACTOR = 1.05
FALSE_ALARM_RATE = 0.02
"""The most that a whole run risks of calling any unchanged case slower, however long it looks."""
CONFIDENCE = 0.95
FEWEST_PAIRS = 4

_TRIMMED = 0.2
# A bold bet wins fast on clear changes; a timid one survives pairs that point the wrong way.
_STAKES = (0.97, 0.6)


class Verdict(StrEnum):
    """In the order that reports use."""

    BROKEN = "broken"
    SLOWER = "slower"
    UNDECIDED = "undecided"
    FASTER = "faster"
    FIXED = "fixed"
    FAILING = "failing"
    SAME = "same"
    SKIPPED = "skipped"


CHANGED = (Verdict.SLOWER, Verdict.FASTER)


@dataclass(frozen=True)
class Interval:
    """Head over base."""

    ratio: float
    low: float
    high: float

    def verdict(self, factor: float) -> Verdict:
        if self.low > 1 and self.ratio > factor:
            return Verdict.SLOWER
        if self.high < 1 and self.ratio < 1 / factor:
            return Verdict.FASTER
        if 1 / factor <= self.low and self.high <= factor:
            return Verdict.SAME
        return Verdict.UNDECIDED


def estimate(log_ratios: Sequence[float], factor: float, case_count: int) -> Interval | None:
    """A per-case interval, stretched to hold 1 until the run-wide test has ruled 1 out."""
    if len(log_ratios) < FEWEST_PAIRS:
        return None
    centre, margin = trimmed_mean(log_ratios)
    low, high = centre - margin, centre + margin
    towards_centre = [math.copysign(1, centre) * value for value in log_ratios]
    if _wealth(towards_centre, factor) < case_count / FALSE_ALARM_RATE:
        low, high = min(low, 0), max(high, 0)
    return Interval(math.exp(centre), math.exp(low), math.exp(high))


def looks_slower(log_ratios: Sequence[float], factor: float) -> bool:
    """What this case's pairs alone suggest, before the run-wide test has had enough of them."""
    if len(log_ratios) < FEWEST_PAIRS:
        return min(log_ratios, default=0) > 2 * math.log(factor)
    centre, margin = trimmed_mean(log_ratios)
    return centre > max(margin, math.log(factor))


def pairs_to_confirm(case_count: int) -> int:
    """How many pairs the clearest possible change needs."""
    pairs = FEWEST_PAIRS
    while _wealth([math.inf] * pairs, DEFAULT_FACTOR) < case_count / FALSE_ALARM_RATE:
        pairs += 1
    return pairs


def trimmed_mean(values: Sequence[float], confidence: float = CONFIDENCE) -> tuple[float, float]:
    """The centre and its margin."""
    centre, error, freedom = centre_and_error(values)
    return centre, error * float(stdtrit(freedom, (1 + confidence) / 2))


def centre_and_error(values: Sequence[float]) -> tuple[float, float, int]:
    """Tukey and McLaughlin's, with its degrees of freedom.

    Trimmed, because now and then one process is far slower than its twin.
    """
    count, ordered = len(values), sorted(values)
    cut = int(_TRIMMED * count)
    kept = ordered[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = statistics.fmean(winsorised)
    spread = sum((value - mean) ** 2 for value in winsorised) / (len(kept) * (len(kept) - 1))
    return statistics.fmean(kept), math.sqrt(spread), len(kept) - 1


def _wealth(values: Sequence[float], factor: float) -> float:
    """What 1 becomes when it is bet, pair after pair, on the next value being positive.

    With nothing changed, either side is as likely to lead by any amount, so the game is fair
    whatever the noise looks like. By Ville's inequality, wealth then ever reaches W with
    probability 1/W at most.
    """
    full_win = min(math.log(factor), math.log(DEFAULT_FACTOR)) / 2
    outcomes = [max(-1.0, min(1.0, value / full_win)) for value in values]
    return statistics.fmean(
        math.prod(1 + stake * outcome for outcome in outcomes) for stake in _STAKES
    )
