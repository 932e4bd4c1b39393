"""Chooses the timings that get more pairs and a long run: the fewest that run the change."""

import math
from collections.abc import Mapping, Set

from ..repo.edits import Line
from ..suite.catalog import Case
from .tracing.reach import Reach
from .verdicts import long_run, tally

_TIMED_SECONDS = 0.1
_LEADING = 6


def choose(reached: Mapping[Case, Reach]) -> set[Case]:
    """Covers each changed line with a cheap timing of which the change takes a large share."""
    timings = {
        case: reach
        for case, reach in sorted(reached.items(), key=lambda item: item[0].name)
        if case.measure == "time" and reach.runs
    }
    costs = {case: _cost(case, reach) for case, reach in timings.items()}

    def worth(case: Case) -> float:
        """The change's share of the case, over its cost. A tenth is enough to show a fault."""
        return (0.01 + min(0.1, timings[case].weight)) / costs[case]

    chosen = set[Case]()
    # A leak shows only in a case whose calls run the line.
    lines = {
        case: {(line, line in reach.timed) for line in reach.lines}
        for case, reach in timings.items()
    }
    left = set[tuple[Line, bool]]().union(*lines.values())
    left -= {(line, False) for line, in_a_call in left if in_a_call}
    while left:
        chosen.add(best := max(timings, key=lambda case: len(left & lines[case]) * worth(case)))
        left -= lines[best]
    if timings and not chosen:
        chosen.add(max(timings, key=worth))
    # A failure that the trace saw may take as many calls as a long run to recur.
    return chosen | {c for c, reach in reached.items() if c.measure == "time" and reach.breaks}


def leading(reached: Mapping[Case, Reach], close: Set[Case]) -> set[Case]:
    """The timings that would show a slowdown of the changed lines soonest."""
    plain = [
        case
        for case, reach in reached.items()
        if case.measure == "time" and not (case.needs_whole_machine or case.compiles)
    ]

    def rank(case: Case) -> tuple[float, str]:
        return reached[case].weight / math.sqrt(_cost(case, reached[case])), case.name

    heaviest = sorted((case for case in plain if reached[case].timed), key=rank)[-_LEADING:]
    found = {*heaviest, *(case for case in close if case in plain or reached[case].breaks)}
    # Workers are costly, but far more so at the larger sizes that would come next.
    return found or {case for case in close if not case.compiles}


def _cost(case: Case, reach: Reach) -> float:
    """An estimate of the core-seconds that the closer look at this case takes."""
    set_up, call = reach.head.seconds if reach.head else (0, 0)
    # A trace makes code about twice as slow, and a pair has two sides.
    pair = set_up + 3 * call + _TIMED_SECONDS
    alone = 8 if case.needs_whole_machine or case.compiles else 1
    long_runs = 2 * min(long_run.SECONDS, long_run.CALLS * call / 2)
    return alone * (tally.CLOSE.fewest_pairs * pair + long_runs)
