"""Finds patterns, such as periodic work, in the sequence of a pair's timed blocks."""

import math
import statistics
from collections.abc import Sequence

from ..base.compat import StrEnum

_FEWEST_BLOCKS = 12
_SECONDS_PER_FAULT = 5e-6
"""An upper bound on a page fault's time. It only labels a slowdown, and never decides one."""


class CostKind(StrEnum):
    """The kinds of cost that a short, steady loop hides."""

    GARBAGE = "garbage collection"
    PERIODIC = "periodic work"
    GROWING = "time that grows with use"
    RETAINED = "memory that grows with use"
    PEAK = "peak memory"
    HANDLES = "handles that grow with use"
    SET_UP = "constructors and first calls"
    ALLOCATION = "large allocations"
    LONG_RUN = "a long run"
    INTERMITTENT = "some processes only"


def pattern(
    base: Sequence[float], head: Sequence[float], collecting: float = 0, faults: float = 0
) -> CostKind | None:
    """How head's extra time is spread over the blocks. None if evenly, or if there is none.

    `collecting` is the extra time of head's garbage collector, and `faults` are its extra page
    faults, both summed over the blocks.
    """
    extra = sum(head) - sum(base)
    if extra <= 0 or min(base) <= 0:
        return None
    if collecting > extra / 2:
        return CostKind.GARBAGE
    if faults * _SECONDS_PER_FAULT > extra:
        return CostKind.ALLOCATION
    if len(base) < _FEWEST_BLOCKS:
        return None
    excesses = [after / before - 1 for before, after in zip(base, head, strict=True)]
    overall, third = extra / sum(base), len(base) // 3
    early, late = (statistics.median(part) for part in (excesses[:third], excesses[-third:]))
    if late - early > overall * 2 / 3:
        return CostKind.GROWING
    return CostKind.PERIODIC if statistics.median(excesses) < overall / 3 else None


def quiet_time(blocks: Sequence[float]) -> float:
    """The mean of the fastest quarter of the blocks: noise only ever adds time."""
    return statistics.fmean(sorted(blocks)[: math.ceil(len(blocks) / 4)])


def level(quiet_times: Sequence[float], means: Sequence[float]) -> tuple[float, float]:
    """A case's time on a quiet machine, and its uncertainty on a log scale, from many processes.

    The uncertainty covers both the fastest process and the median of the processes' mean times.
    """
    quiet = sorted(quiet_times)[len(quiet_times) // 4]
    return quiet, max(
        abs(math.log(t / quiet)) for t in (min(quiet_times), statistics.median(means))
    )
