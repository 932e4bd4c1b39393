"""Whether a case that a commit reaches may keep its neighbour's figure."""

import math
from collections.abc import Sequence

from ..measure.pairs.pair import Pair
from ..measure.verdicts import tally
from ..stats import decision
from ..suite.catalog import Case
from .result_file import Point


def confirms(case: Case, pairs: Sequence[Pair], expected: Point, reference: float) -> bool:
    """Whether the pairs agree with the expected figure, by the gate's rule in both directions.

    The tolerance is half the factor, or up to all of it for a noisy figure. The pairs compare the
    commit with the reference, so small differences cannot add up from commit to commit.
    """
    ratios = tally.log_ratios(pairs)
    if not expected.value or min(expected.value, reference) <= 0 or len(ratios) < len(pairs):
        return False
    limit = math.log(min(case.factor(decision.DEFAULT_FACTOR), decision.DEFAULT_FACTOR))
    factor = math.exp(min(limit, max(limit / 2, expected.margin)))
    offsets = [ratio - math.log(expected.value / reference) for ratio in ratios]
    both_ways = (decision.estimate([sign * x for x in offsets], factor, 1) for sign in (1, -1))
    return all(interval and interval.excludes_slowdown(factor) for interval in both_ways)
