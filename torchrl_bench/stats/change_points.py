"""Where the level of a series changes. Each point has its own standard error."""

import statistics

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

FALSE_STEP_RATE = 0.05
"""Bounds the probability that a flat history of `CASES` series gets any change point."""
CASES = 2000
"""Fixed, so that a case's steps do not depend on which others were measured or selected."""
_ENOUGH_FOR_SCATTER = 20
_LEAST_ERROR, _MOST_ERROR = 1e-4, 10


def noise(values: Floats, errors: Floats) -> Floats:
    """Each point's error, raised to at least the series' median error and its points' scatter.

    An error from a few pairs is often too small by luck, and omits the variation between builds.
    """
    usual = float(np.median(errors))
    if len(values) >= _ENOUGH_FOR_SCATTER:
        # For normal noise, four in five differences are under 1.81 standard deviations.
        usual = max(usual, float(np.quantile(np.abs(np.diff(values)), 0.8)) / 1.81)
    return np.clip(errors, min(max(usual, _LEAST_ERROR), _MOST_ERROR), _MOST_ERROR)


def find(values: Floats, errors: Floats) -> list[int]:
    """The position of the first point of each level but the first.

    Binary segmentation with moving sums: it splits where the weighted means of two adjacent
    windows differ most, and again on either side. Windows of every scale are tried, so a level may
    be a single point, and a slow drift becomes a staircase.
    """
    scales = len(values).bit_length()
    tests = CASES * len(values) * scales
    threshold = -statistics.NormalDist().inv_cdf(FALSE_STEP_RATE / tests / 2)
    weights, centred = errors**-2, values - np.median(values)
    weight, total = (np.concatenate([[0], np.cumsum(x)]) for x in (weights, weights * centred))
    found, stretches = [], [(0, len(values))]
    while stretches:
        start, end = stretches.pop()
        if end - start < 2:
            continue
        splits, widths = np.arange(start + 1, end), 2 ** np.arange(scales + 1)[:, None]
        left, right = np.maximum(splits - widths, start), np.minimum(splits + widths, end)
        before, after = weight[splits] - weight[left], weight[right] - weight[splits]
        rise = (total[right] - total[splits]) / after - (total[splits] - total[left]) / before
        scores = (np.abs(rise) / np.sqrt(1 / before + 1 / after)).max(axis=0)
        if scores.max() > threshold:
            found.append(split := int(splits[scores.argmax()]))
            stretches += [(start, split), (split, end)]
    return sorted(found)
