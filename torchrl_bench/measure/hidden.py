"""The figures that a pair gives beside its case's own: costs that a short, steady loop hides."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..stats import decision
from ..stats.blocks import Kind
from ..suite import kinds
from ..suite.catalog import Case
from ..worker import leaks
from ..worker.kinds import usage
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
    least_rise: float = 0

    def factor(self, of_case: float, base: float | None) -> float:
        by_size = 1 + self.least_rise / max(base or 0, self.floor) if self.least_rise else 1
        return max(of_case, self.least_factor, by_size)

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
    for name, leak in leaks.LEAKS.items()
)
# Resident memory moves by a few MB with the pages of libraries that a process touches.
PEAK = Figure(usage.PEAK, Kind.PEAK, "bytes", 1e7, per="at its peak", least_rise=1e7)
KEPT = tuple(
    Figure(
        *(usage.KEPT + name, figure.kind, leak.unit, leak.floor_of_a_run),
        per=leak.per.replace("a call", "a run"),
        least_rise=leak.floor_of_a_run,
    )
    for figure, (name, leak) in zip(LEAKS, leaks.LEAKS.items(), strict=True)
)
SHARE = (1 - decision.STEADY_SHARE) / len((SET_UP, LONG_RUN, *LEAKS))
"""Each one's share of the run's false-alarm rate."""


def of_every_pair(case: Case) -> tuple[Figure, ...]:
    """Those of a user's timing. A script has no long run, so its leaks are what one run keeps."""
    if case.kind in (kinds.WORKLOAD, kinds.TEST) or case.measure != "time":
        return ()
    return (PEAK, *KEPT) if case.kind is kinds.PROGRAM else (PEAK,)
