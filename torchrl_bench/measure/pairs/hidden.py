"""The figures that a pair gives beside its case's own: costs that a short, steady loop hides."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...stats import decision
from ...stats.blocks import CostKind
from ...suite.catalog import Case
from ...worker.instruments import leaks
from ...worker.kinds import usage
from .pair import Pair


@dataclass(frozen=True)
class Figure:
    name: str
    """Its key in `Pair.hidden`."""
    kind: CostKind
    unit: str
    floor: float = 0
    """A smaller value is raised to this one in a ratio, and a rise of less than this is ignored."""
    least_factor: float = decision.DEFAULT_FACTOR
    per: str = "a call"
    least_rise: float = 0

    def factor(self, of_case: float, base: float | None) -> float:
        base = max(base or 0, 0)
        counted = max(base, self.floor)
        least = max(counted + self.least_rise, base + self.floor)
        return max(of_case, self.least_factor, least / counted if counted else 1)

    def pairs(self, pairs: Sequence[Pair]) -> list[Pair]:
        return pairs_of(self.name, pairs, self.floor)


def pairs_of(name: str, pairs: Sequence[Pair], floor: float = 0) -> list[Pair]:
    """The pairs that have the hidden figure `name`, with it as their `values`."""
    return [Pair(pair.hidden[name], floor=floor) for pair in pairs if name in pair.hidden]


def _kind(leak: leaks.Leak) -> CostKind:
    return CostKind.RETAINED if leak.unit == "bytes" else CostKind.HANDLES


# Timed once a process and not in turns, so it is noisy.
SET_UP = Figure("set_up", CostKind.SET_UP, "seconds", 0.005, least_factor=1.2, per="a set-up")
LONG_RUN = Figure("long_run", CostKind.LONG_RUN, "seconds")
LEAKS = tuple(
    Figure(name, _kind(leak), leak.unit, leak.floor, per=leak.per)
    for name, leak in leaks.LEAKS.items()
)
# Resident memory moves by a few MB with the pages of libraries that a process touches.
PEAK = Figure(usage.PEAK, CostKind.PEAK, "bytes", 1e7, per="at its peak", least_rise=1e7)
KEPT = tuple(
    Figure(
        *(usage.KEPT + name, _kind(leak), leak.unit, leak.floor_of_a_run),
        per=leak.per.replace("a call", "a run"),
        least_rise=leak.floor_of_a_run,
    )
    for name, leak in leaks.LEAKS.items()
)
SHARE = (1 - decision.STEADY_SHARE) / len((SET_UP, LONG_RUN, *LEAKS))
"""Each hidden figure's share of the run's false-alarm rate."""


def of_every_pair(case: Case) -> tuple[Figure, ...]:
    """The hidden figures of a user's timing. A script has no long run, so one run shows leaks."""
    if not case.kind.compares_peaks or case.measure != "time":
        return ()
    return (PEAK, *KEPT) if case.kind.is_process else (PEAK,)
