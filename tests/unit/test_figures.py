"""How outputs are compared."""

import numpy as np
import pytest

from torchrl_bench.measure.counts import equal_outputs


@pytest.mark.parametrize(
    ("head", "words"),
    [
        ({"x": [1.0, 100.00001], "new": [1]}, None),
        ({"x": [1.5, 100.0]}, "is off by up to 0.5"),
        ({"x": [1.0, np.nan]}, "not finite"),
        ({"x": [1.0]}, "has shape"),
        ({}, "is gone"),
    ],
)
def test_outputs_are_compared_within_a_tolerance(head, words):
    arrays = {name: np.array(values) for name, values in head.items()}
    found = equal_outputs.differences({"x": np.array([1.0, 100.0])}, arrays)
    assert words in found["x"] if words else not found


def test_complex_outputs_are_compared_in_both_parts():
    base = {"x": np.array([1 + 1j])}
    assert equal_outputs.differences(base, {"x": np.array([1 - 1j])})
    assert not equal_outputs.differences(base, {"x": np.array([1 + 1.00001j])})
