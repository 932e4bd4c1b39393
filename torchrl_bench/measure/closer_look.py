"""Chooses the timings that get more pairs and a long run: a few for each changed line."""

from collections.abc import Hashable, Mapping

from ..suite.catalog import Case
from . import long_run, tally
from .reach import Reach

_SECONDS = 40
"""Once all of the change is covered, more cases are added up to this much time of one core."""
_TIMED_SECONDS = 0.2
_LONG_RUN_SECONDS = 4


def choose(reached: Mapping[Case, Reach]) -> set[Case]:
    """Covers each changed line, function and value, with cases in which it weighs much."""
    timings = {
        case: reach
        for case, reach in sorted(reached.items(), key=lambda item: item[0].name)
        if case.measure == "time" and reach.runs
    }
    costs = {case: _cost(case, reach) for case, reach in timings.items()}
    uncovered: set[Hashable] = {reason for reach in timings.values() for reason in reach.reasons}

    def worth(case: Case) -> float:
        """Where the changed code is a tenth of the call, a fault in it shows well enough."""
        return (0.01 + min(0.1, timings[case].weight)) / costs[case]

    chosen = set[Case]()
    while uncovered:
        best = max(timings, key=lambda case: len(uncovered & timings[case].reasons) * worth(case))
        chosen.add(best)
        uncovered -= timings[best].reasons
    for case in sorted(timings, key=worth, reverse=True):
        if sum(costs[other] for other in {*chosen, case}) <= _SECONDS:
            chosen.add(case)
    return chosen


def _cost(case: Case, reach: Reach) -> float:
    """An estimate of the look's seconds of one core."""
    set_up, call = reach.head.seconds if reach.head else (0, 0)
    # A trace makes code about three times as slow, and a pair has two sides.
    pair = 2 * (set_up + 4 * call) / 3 + _TIMED_SECONDS
    alone = 8 if case.needs_whole_machine or case.compiles else 1
    return alone * (tally.CLOSE.fewest_pairs * pair + min(_LONG_RUN_SECONDS, long_run.CALLS * call))
