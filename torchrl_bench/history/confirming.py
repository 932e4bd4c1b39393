"""Whether a case that a commit reaches may keep its neighbour's figure."""

import math
import statistics
from collections.abc import Sequence

from ..measure import tally
from ..measure.pair import Pair
from ..stats import decision
from ..suite.catalog import Case
from .result_file import Point


def confirms(case: Case, pairs: Sequence[Pair], expected: Point, reference: float) -> bool:
    """Whether a few pairs lie within half the factor of a figure. A noisy figure gets up to all.

    The pairs are beside the reference, so small differences cannot add up from commit to commit.
    """
    ratios = tally.log_ratios(pairs)
    if not expected.value or len(ratios) < len(pairs):
        return False
    limit = math.log(min(case.factor(decision.DEFAULT_FACTOR), decision.DEFAULT_FACTOR))
    tolerance = min(limit, max(limit, expected.margin) / 2)
    offsets = [ratio - math.log(expected.value / reference) for ratio in ratios]
    return abs(statistics.fmean(offsets)) <= tolerance and max(map(abs, offsets)) <= 2 * tolerance
