"""How a figure grows with a size: a constant, plus a power of the size."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

_Size = TypeVar("_Size", bound=float)
_POWERS = np.arange(5, 81) / 20
_FLAT = 1.25
"""A figure that rises by at most this ratio over all its sizes counts as constant."""


class Fit(NamedTuple):
    """`constant + scale * size**power`. The power is 0 if the figure does not grow."""

    constant: float
    scale: float = 0
    power: float = 0

    def at(self, size: float) -> float:
        return self.constant + self.scale * math.pow(size, self.power)


def fit(points: Mapping[_Size, float], flat: float = _FLAT) -> Fit:
    """Fits figures by size, with the least relative error. No figure may be negative.

    The constant keeps a call's overhead from hiding the power at small sizes. Two points cannot
    separate constant from power, so they give a straight line unless they rise too fast for one.
    """
    sizes, values = np.array(sorted(points.items()), dtype=float).T
    if values[-1] <= flat * values[0] or len(sizes) < 2:
        return Fit(float(values[-1]))
    if np.count_nonzero(values) == 1:
        return Fit(0, float(values[-1] / sizes[-1]), 1)
    # A count may be zero at the small sizes.
    weights = np.maximum(values, values[values > 0].min()) ** -2.0
    powers = _POWERS[_POWERS >= 1] if len(sizes) == 2 else _POWERS
    # Weighted least squares, for all powers at once.
    terms = (sizes / sizes[-1]) ** powers[:, None]
    means, mean = terms @ weights / weights.sum(), values @ weights / weights.sum()
    centred = terms - means[:, None]
    scales = np.maximum(0, centred @ (weights * values) / (centred**2 @ weights))
    constants = mean - scales * means
    scales = np.where(constants < 0, terms @ (weights * values) / (terms**2 @ weights), scales)
    constants = np.maximum(0, constants)
    errors = (constants[:, None] + scales[:, None] * terms - values) ** 2 @ weights
    best = np.lexsort((abs(powers - 1), errors.round(9)))[0]
    scale = scales[best] / sizes[-1] ** powers[best]
    return Fit(float(constants[best]), float(scale), float(powers[best]))
