"""How outputs and profiles are compared."""

import numpy as np
import pytest

from torchrl_bench.measure import causes, outputs
from torchrl_bench.worker.profiles import Row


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
    found = outputs.differences({"x": np.array([1.0, 100.0])}, arrays)
    assert words in found["x"] if words else not found


def test_growth_outside_the_libraries_names_the_innermost_function_behind_it(tmp_path):
    def row(name, file, own, total):
        return Row(name, name, file, 1, own, total)

    head = {
        "outer": row("outer", "torchrl/specs.py", 0, 10),
        "inner": row("inner", "tensordict/base.py", 0, 9),
        "search": row("search", "importlib/util.py", 9, 9),
    }
    found = causes.grown([({}, head)], causes.Diff(tmp_path, tmp_path))
    assert [growth.name for growth in found] == ["search", "inner"]
