"""A case's figures along a history, and the stretches in which they are equal but for noise."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..stats import change_points, decision
from ..stats.decision import Interval
from ..suite.catalog import Case
from .result_file import CONFIDENCE, ResultFile

_UNBOUNDED = 100
"""A log margin so wide that the interval is treated as unbounded."""


@dataclass(slots=True)
class Level:
    """The figure of one commit, or of several in a row."""

    first: ResultFile
    last: ResultFile
    value: float
    floored: float
    """The value, or the case's floor if that is larger."""
    margin: float
    """Half the width of its 99% interval, on a log scale."""
    pairs: int
    points: Sequence["Level"] = ()
    """The figures that this level is the mean of. Empty for a single figure."""

    def ratio_to(self, earlier: "Level") -> Interval:
        old, new = earlier.floored, self.floored
        if old * new <= 0:
            ratio = 1 if old == new else math.inf if new > old else 0
        else:
            ratio = new / old if old > 0 else old / new
        # Each figure is a ratio to the same reference, so their errors add in quadrature.
        margin = math.hypot(earlier.margin, self.margin)
        if margin > _UNBOUNDED:
            return Interval(ratio, 0, math.inf)
        return Interval(ratio, ratio / math.exp(margin), ratio * math.exp(margin))


def figures(case: Case, files: Sequence[ResultFile]) -> list[Level]:
    """The case's figure in each file, without failures and other versions of its workload."""
    found, floor = [], case.floor or -math.inf
    for file in files:
        if (point := file.point(case)) and (value := point.value) is not None:
            if point.low is not None and point.high is not None and point.low < floor:
                point = point._replace(low=floor, high=max(point.high, floor))
            margin = point.margin if point.repeat and point.low != point.high else 0
            found.append(Level(file, file, value, max(value, floor), margin, point.repeat or 0))
    return found


def find(line: Sequence[Level]) -> list[Level]:
    """Groups consecutive figures into levels, with a new level at each change point."""
    # A figure that several commits share was measured once, and is evidence only once.
    runs = (list(run) for _, run in itertools.groupby(line, lambda f: (f.value, f.margin)))
    points = [_spanning(run, run[0].value, run[0].floored, run[0].margin) for run in runs]
    if not any(point.margin for point in points) or min(point.floored for point in points) <= 0:
        return points
    logs = np.log([point.floored for point in points])
    errors = np.array(
        [p.margin and p.margin / decision.errors_in_margin(p.pairs, CONFIDENCE) for p in points]
    )
    errors = change_points.noise(logs, errors)
    edges = [0, *change_points.find(logs, errors), len(points)]
    return [_mean(points[a:b], errors[a:b] ** -2) for a, b in itertools.pairwise(edges)]


def _mean(points: Sequence[Level], weights: change_points.Floats) -> Level:
    if len(points) == 1:
        return points[0]
    shares = weights / weights.sum()
    floored = math.exp(shares @ np.log([point.floored for point in points]))
    all_above_floor = all(point.value == point.floored for point in points)
    value = floored if all_above_floor else float(shares @ [point.value for point in points])
    mean = _spanning(
        points, value, floored, math.hypot(*shares * [min(p.margin, _UNBOUNDED) for p in points])
    )
    return replace(mean, points=points)


def _spanning(points: Sequence[Level], value: float, floored: float, margin: float) -> Level:
    return Level(points[0].first, points[-1].last, value, floored, margin, points[0].pairs)
