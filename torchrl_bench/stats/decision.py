"""The rule that decides every figure: from the log ratios of pairs to a verdict, and when to stop.

All of it is pure functions, and all of its constants are here.
"""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..base.compat import StrEnum

DEFAULT_FACTOR = 1.05
FALSE_ALARM_RATE = 0.02
"""Bounds the probability that a run calls any unchanged case slower, however long it samples."""
STEADY_SHARE = 0.8
"""The share of that rate for the cases' own figures. The rest is for their hidden costs."""
_CLEAR_GAIN = 0.15
"""A speed-up blocks nothing, so a t-test is enough if all pairs gain this much, or gain equally."""
CONFIDENCE = 0.95
EXCLUDED_BY_SAME = 1.25
"""The interval of a `same` lies below this power of the factor: 1.063 at the default factor."""
_TOO_WIDE = 1.1
"""A figure that stays undecided passes if its interval is below this, or the factor squared."""

FEWEST_PAIRS = 4
PAIRS_PER_OUTLIER = 8
CLOSE_PAIRS = 16
"""The pairs of the closer look. They meet a fault that hits one process in five 97% of the time."""
ENOUGH_PAIRS = 32
"""Enough to confirm any change that is larger than the noise."""
MOST_PAIRS = 400
SECONDS_FOR_A_GAIN, SECONDS_FOR_A_SUSPECT = 5, 300
"""How long to sample an undecided figure: if it can only be a gain, and if it may be slower."""
SECONDS_FOR_CLOSE_PAIRS = 8
"""After a case has taken this long, half of `CLOSE_PAIRS` is enough."""

TRIMMED = 0.2
_OUTLIER = 0.1
"""The least distance of an outlier from the median log ratio."""
# The weight and stake of each bet in `e_value`. A high stake confirms a clear change in few pairs,
# and a low one confirms a change that is smaller than the noise.
_STAKES = ((0.45, 0.97), (0.3, 0.6), (0.15, 0.25))
# Weight, stake and scale of one more test, which only large differences move. It confirms a
# slowdown in a minority of processes.
_MINORITY = (0.1, 0.97, 0.3)


class Verdict(StrEnum):
    """A case's verdicts, in the order that reports use."""

    BROKEN = "broken"
    SLOWER = "slower"
    UNDECIDED = "undecided"
    FASTER = "faster"
    FIXED = "fixed"
    FAILING = "failing"
    SAME = "same"
    SKIPPED = "skipped"


CHANGED = (Verdict.SLOWER, Verdict.FASTER)
NOT_COMPARED = (Verdict.FIXED, Verdict.FAILING, Verdict.SKIPPED)


@dataclass(frozen=True)
class Interval:
    """The ratio of head to base, with its confidence interval."""

    ratio: float
    low: float
    high: float

    def verdict(self, factor: float) -> Verdict:
        if self.low > 1 and self.ratio > factor:
            return Verdict.SLOWER
        if self.high < 1 and self.ratio < 1 / factor:
            return Verdict.FASTER
        if self.ratio >= 1 / factor and self.excludes_slowdown(factor):
            return Verdict.SAME
        return Verdict.UNDECIDED

    def excludes_slowdown(self, factor: float) -> bool:
        return self.ratio <= factor and self.high <= factor**EXCLUDED_BY_SAME

    def is_too_wide(self, factor: float) -> bool:
        """Whether the interval allows so large a slowdown that an undecided figure may not pass."""
        return self.high > max(factor**2, _TOO_WIDE)


def gets_more_pairs(pairs: int, seconds: float, is_gain: bool, spare_budget: bool = False) -> bool:
    """Whether an undecided figure that has had `pairs` and `seconds` is sampled again."""
    if pairs >= MOST_PAIRS or spare_budget:
        return pairs < MOST_PAIRS
    if is_gain:
        return pairs < ENOUGH_PAIRS and seconds < SECONDS_FOR_A_GAIN
    return pairs < ENOUGH_PAIRS or seconds < SECONDS_FOR_A_SUSPECT


def estimate(
    log_ratios: Sequence[float],
    factor: float,
    case_count: int,
    pairs_per_outlier: int = PAIRS_PER_OUTLIER,
    share: float = STEADY_SHARE,
) -> Interval | None:
    """A 95% interval, widened to include 1 unless the run-wide sign test shows a change."""
    if len(log_ratios) < FEWEST_PAIRS:
        return None
    centre, margin = _centre(log_ratios, factor, pairs_per_outlier)
    low, high = centre - margin, centre + margin
    level = share * FALSE_ALARM_RATE / case_count
    clear = max(log_ratios) < -_CLEAR_GAIN or len(set(log_ratios)) == 1
    is_clear_gain = clear and sum(trimmed_mean(log_ratios, 1 - level, 0)) < 0
    if (low > 0 or high < 0) and not is_clear_gain:
        towards_centre = [math.copysign(1, centre) * value for value in log_ratios]
        if e_value(towards_centre, factor) < 1 / level:
            low, high = min(low, 0), max(high, 0)
    return Interval(math.exp(centre), math.exp(low), math.exp(high))


def looks_slower(log_ratios: Sequence[float], factor: float) -> bool:
    """Whether the case's own interval suggests a slowdown, or the ratio exceeds factor squared."""
    if len(log_ratios) < FEWEST_PAIRS:
        return min(log_ratios, default=0) > 2 * math.log(factor)
    centre, margin = _centre(log_ratios, factor, PAIRS_PER_OUTLIER)
    return centre > min(max(margin, math.log(factor)), 2 * math.log(factor))


def least_rise(log_ratios: Sequence[float], factor: float) -> float:
    """The lower end of the figure's own interval, on a log scale, before the run-wide test."""
    if len(log_ratios) < FEWEST_PAIRS:
        return -math.inf
    centre, margin = _centre(log_ratios, factor, PAIRS_PER_OUTLIER)
    return centre - margin


def _centre(
    log_ratios: Sequence[float], factor: float, pairs_per_outlier: int
) -> tuple[float, float]:
    """The mean and its margin. Only rare or balanced outliers are trimmed: others may be real."""
    median, least = statistics.median(log_ratios), max(_OUTLIER, 2 * math.log(factor))
    # Count at two distances, so that many small outliers cannot cancel a few large opposite ones.
    one_sided = max(
        abs(sum((value > median + far) - (value < median - far) for value in log_ratios))
        for far in (least, 3 * least)
    )
    lopsided = one_sided * pairs_per_outlier > len(log_ratios)
    return trimmed_mean(log_ratios, trimmed=0 if lopsided else TRIMMED)


def trimmed_mean(
    values: Sequence[float], confidence: float = CONFIDENCE, trimmed: float = TRIMMED
) -> tuple[float, float]:
    """The trimmed mean, and half the width of its confidence interval."""
    centre, error = centre_and_error(values, trimmed)
    return centre, error * errors_in_margin(len(values), confidence, trimmed)


@functools.cache
def errors_in_margin(count: int, confidence: float, trimmed: float = TRIMMED) -> float:
    """Student's t for the trimmed mean of `count` values."""
    # Imported here: it takes a quarter of a second, and most commands do not need it.
    from scipy.special import stdtrit

    freedom = max(1, count - 2 * int(trimmed * count) - 1)
    return float(stdtrit(freedom, (1 + confidence) / 2))


def centre_and_error(values: Sequence[float], trimmed: float = TRIMMED) -> tuple[float, float]:
    """The trimmed mean and its standard error (Tukey and McLaughlin).

    Trimmed, because now and then one process is far slower than the other for no reason.
    """
    count, ordered = len(values), sorted(values)
    cut = int(trimmed * count)
    kept = ordered[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = statistics.fmean(winsorised)
    spread = sum((value - mean) ** 2 for value in winsorised) / (len(kept) * (len(kept) - 1))
    return statistics.fmean(kept), math.sqrt(spread)


def e_value(values: Sequence[float], factor: float) -> float:
    """The evidence that the values exceed half the factor: an anytime-valid sign test.

    With nothing changed, a log ratio is as likely to be negative as positive by any amount, so each
    product below is a supermartingale whatever the noise. By Ville's inequality their weighted mean
    ever reaches W with probability 1/W at most, so the gate may look after every round. Testing
    against half the factor keeps noise from lifting a small, real change over the whole factor.
    """

    def product(stake: float, scale: float, null: float) -> float:
        return math.prod(1 + stake * max(-1.0, min(1.0, (x - null) / scale)) for x in values)

    half = min(math.log(factor), math.log(DEFAULT_FACTOR)) / 2
    tests = [*((weight, stake, half, half) for weight, stake in _STAKES), (*_MINORITY, 0)]
    return sum(weight * product(*test) for weight, *test in tests)
