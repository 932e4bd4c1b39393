"""What `time --sweep` plans, and the times in the ranking."""

import pytest

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.stats.decision import Interval
from torchrl_bench.suite import catalog, selection
from torchrl_bench.suite.catalog import Axis
from torchrl_bench.timing import report, sweep
from torchrl_bench.timing.run import Measurement

CASES = selection.select(
    catalog.load(paths.SUITE), "full", [r"neural.Batch.time_batch.*'batch', 'cpu'"]
)


@pytest.mark.parametrize(
    ("own", "real", "sizes"),
    [(2, 12, [2, 4, 8, 12]), (32, 4096, [32, 96, 288, 864, 2592, 4096]), (5, 5, [5])],
)
def test_the_declared_range_has_both_ends(own, real, sizes):
    assert sweep.declared_range(Axis("length", own, real)) == sizes


def test_only_the_cases_with_the_axis_are_swept_at_the_given_sizes():
    planned = sweep.plan(CASES, ["workers=4,1,4"])
    assert [(c.case.params[0], c.sizes) for c in planned] == [
        ("'sync'", [1, 4]),
        ("'async'", [1, 4]),
    ]


@pytest.mark.parametrize(
    ("asked", "told"),
    [("wrokers", "They have: envs, keys"), *((f"envs={n}", "above 0") for n in ("", "0", "1e3"))],
)
def test_a_wrong_request_names_the_remedy(asked, told):
    with pytest.raises(BenchError, match=told):
        sweep.plan(CASES, [asked])


def test_the_ranking_shows_the_time_that_was_measured():
    fast, slow = CASES[:2]
    found = [Measurement(fast, (0.003,)), Measurement(slow, (0.00423,))]
    ranking = {fast: Interval(1, 1, 1), slow: Interval(1.05, 1.01, 1.1)}
    assert "4.23 ms" in report.ranked(found, [ranking])[-1]


@pytest.mark.parametrize(
    ("noise", "told"), [(0.01, "grows with the square of `workers`"), (0.5, "too noisy")]
)
def test_growth_is_named_only_where_the_noise_allows(noise, told):
    curve = sweep.Curve(CASES[1], "workers", [1, 2, 3], True)
    for size in curve.sizes:
        samples = tuple((10 + 2 * size**2) * (1 + noise * n / 4) for n in range(-4, 4))
        curve.points.append(Measurement(curve.case.at("workers", size), samples))
    assert told in curve.growth


def test_two_sizes_name_no_growth():
    curve = sweep.Curve(CASES[1], "workers", [2, 8], True)
    curve.points += [Measurement(curve.case.at("workers", n), (1 + n**2,) * 4) for n in curve.sizes]
    assert curve.growth.startswith("At 4 times the size, it takes 13 times as long.")
