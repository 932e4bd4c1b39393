"""The summary graphs of asv's front page."""

import math

import pytest

from torchrl_bench.plugin import thumbnails


def test_a_larger_profile_makes_no_step_in_a_thumbnail():
    small, large = [1, 1, None, 2], [None, 100, math.nan, 200]
    assert thumbnails.chained(small, large) == pytest.approx([1, 1, None, 2])
