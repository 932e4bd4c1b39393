"""How a figure grows with a size: a constant, plus a power of the size."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

_Size = TypeVar("_Size", bound=float)
_POWERS = np.arange(5, 81) / 20
_FLAT = 1.25
"""A figure that rises less than this over all its sizes does not grow."""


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
    tell the two apart, so they give a straight line, unless they rise faster than one can.
    """
    sizes, values = np.array(sorted(points.items()), dtype=float).T
    if values[-1] <= flat * values[0] or len(sizes) < 2:
        return Fit(float(values[-1]))
    # A count may be zero at the small sizes.
    weights = 1 / np.maximum(values, values[values > 0].min())
    fits = []
    for power in _POWERS[_POWERS >= 1] if len(sizes) == 2 else _POWERS:
        terms = np.stack([weights, weights * (sizes / sizes[-1]) ** power], axis=1)
        parts = np.linalg.lstsq(terms, weights * values, rcond=None)[0]
        if parts.min() < 0:
            parts = np.array([0, terms[:, 1] @ (weights * values) / (terms[:, 1] @ terms[:, 1])])
        error = round(float(np.square(terms @ parts - weights * values).sum()), 9)
        found = Fit(float(parts[0]), float(parts[1] / sizes[-1] ** power), float(power))
        fits.append((error, abs(power - 1), found))
    return min(fits)[2]
