"""When a ratio is known well enough, for measurements that need no verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import decision

_MOST_PAIRS_WITH_WORKERS = 8
"""Cases with worker processes are too noisy ever to reach the target."""


@dataclass(frozen=True)
class Precision:
    error: float = 0.007
    """The target: the standard error of the ratio's logarithm."""
    fewest_pairs: int = 6
    most_pairs: int = 20
    least_seconds: float = 0.04

    def is_reached(self, log_ratios: Sequence[float], attempts: int, workers: bool = False) -> bool:
        """Whether sampling can stop. `attempts` counts the pairs that failed too."""
        if attempts >= self.most_pairs or (workers and attempts >= _MOST_PAIRS_WITH_WORKERS):
            return True
        if len(log_ratios) < self.fewest_pairs:
            return False
        return decision.centre_and_error(log_ratios)[1] <= self.error

    def seconds(self, pairs: int) -> float:
        """How long to time each side of the next pair, once `pairs` have been taken."""
        return self.least_seconds * (1 if pairs < decision.FEWEST_PAIRS else 3)


QUICK = Precision(0.01, 4, 6, 0.03)
