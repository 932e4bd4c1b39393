"""The figures that a pair gives beside its case's own: costs that a short, steady loop hides."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..stats import decision
from ..stats.blocks import Kind
from ..worker import leftovers
from .pair import Pair


@dataclass(frozen=True)
class Figure:
    name: str
    """Its key in `Pair.hidden`."""
    kind: Kind
    unit: str
    floor: float = 0
    """In a ratio, a smaller figure counts as this one."""
    least_factor: float = decision.DEFAULT_FACTOR
    per: str = "a call"

    def pairs(self, pairs: Sequence[Pair]) -> list[Pair]:
        return [Pair(pair.hidden.get(self.name, {}), floor=self.floor) for pair in pairs]

    def is_open(self, pairs: Sequence[Pair], factor: float) -> bool:
        """Whether it may be worse on head. One pair must not clear it by its noise."""
        ratios = [p.log_ratio for p in self.pairs(pairs) if p.log_ratio is not None]
        factor = max(factor, self.least_factor)
        bar = math.log(factor) * (0.7 if len(ratios) < decision.FEWEST_PAIRS else 1)
        if not ratios or decision.looks_slower(ratios, factor):
            return True
        return statistics.fmean(ratios) > bar


# Timed once a process and not in turns, so it is noisy.
SET_UP = Figure("set_up", Kind.SET_UP, "seconds", 0.005, least_factor=1.2, per="a set-up")
LONG_RUN = Figure("long_run", Kind.LONG_RUN, "seconds")
LEAKS = tuple(
    Figure(
        *(name, Kind.RETAINED if leak.unit == "bytes" else Kind.HANDLES, leak.unit, leak.floor),
        per=leak.per,
    )
    for name, leak in leftovers.LEAKS.items()
)
SHARE = (1 - decision.STEADY_SHARE) / len((SET_UP, LONG_RUN, *LEAKS))
"""Each one's share of the run's false-alarm rate."""
