"""The further figures of a case with workers, and which figure gives its verdict.

The wall clock depends on the scheduler and on every other program. The case's *work* does not: it
is the CPU time of the calling process, plus that of the workers divided by their number. That is
how long a call would take with a core for each process.

The work is blind to sleeps and to lost parallelism. Both show in the wall clock, and in how
*serial* the call is: its wall time over the time that its threads ran or waited for a core. Other
programs lengthen both of those alike, so that figure is often the steadier one.
"""

import os
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...stats import decision
from ...stats.decision import Interval, Verdict
from ...worker.instruments.clock import Reading
from ...worker.instruments.cpu_times import Work
from ...worker.running import paired_case
from ..sides.process_pair import ProcessPair, Side

Figures = dict[str, dict[Side, float]]
WORK, SERIAL = "work", "serial"
"""Their keys in `Pair.hidden`."""
_SECONDS, _MOST_SECONDS = 0.1, 2
"""The CPU time to spend on each side, and the most that the shortest block may take."""
_LEAST_RUNNABLE = 0.8
"""The work does not describe a case that sleeps for more than a fifth of its time."""
_BUSY = 0.25
"""A worker counts if it uses this share of the busiest one's CPU time."""


def measure(both: ProcessPair, readings: Mapping[Side, Sequence[Reading]]) -> Figures:
    """Both figures, or none if base's timing shows that they would not describe the case."""
    threads = {
        side: sum(r.runnable for r in row) / sum(r.seconds for r in row)
        for side, row in readings.items()
    }
    cpu = min(r.seconds - r.asleep + r.elsewhere for r in readings[Side.BASE])
    number = both.fixed_number or 1
    if threads[Side.BASE] < _LEAST_RUNNABLE or number * cpu > _MOST_SECONDS:
        return {}
    # At once on one core, both sides see the same drift in the machine's speed.
    core = random.choice(list(os.sched_getaffinity(0)))
    used = both.at_once(paired_case.cpu_time, number, core)
    if both.whole and not both.fixed_number:
        cpu = max(work.own + sum(work.workers) for work in used.values())
        if (number := round(_SECONDS / cpu)) > 1:
            used = both.at_once(paired_case.cpu_time, number, core)
    serial = {side: 1 / max(count, 1e-3) for side, count in threads.items()}
    return {WORK: found, SERIAL: serial} if (found := of_sides(used)) else {}


def of_sides(used: Mapping[Side, Work]) -> dict[Side, float]:
    """Each side's work. Both divide by base's number of workers, so an added one hides no work."""
    if len(used) < len(Side) or not (most := max(used[Side.BASE].workers, default=0)):
        return {}
    busy = sum(seconds >= _BUSY * most for seconds in used[Side.BASE].workers)
    return {side: work.own + sum(work.workers) / busy for side, work in used.items()}


class Estimate(NamedTuple):
    log_ratios: Sequence[float]
    interval: Interval


def decides(work: Estimate, serial: Estimate, wall: Estimate, factor: float) -> bool:
    """Whether the verdict is the work's, and not the wall clock's. Either can show a slowdown."""
    by_work, by_wall = work.interval.verdict(factor), wall.interval.verdict(factor)
    if by_wall in decision.CHANGED:
        return False
    if by_work is Verdict.SLOWER or decision.looks_slower(work.log_ratios, factor):
        # More CPU time may buy a shorter wait, as when workers spin.
        return decision.least_rise([-value for value in wall.log_ratios], factor) <= 0
    # A rise that is split between work and serial must not be allowed the factor twice.
    together = work.interval.ratio * serial.interval.ratio
    waits_no_longer = wall.interval.excludes_slowdown(factor) or (
        serial.interval.excludes_slowdown(factor) and together <= factor
    )
    if by_work is Verdict.FASTER and wall.interval.ratio > 1:
        return False
    if not waits_no_longer or decision.looks_slower(wall.log_ratios, factor):
        return False
    return by_work is not Verdict.UNDECIDED or by_wall is Verdict.UNDECIDED
