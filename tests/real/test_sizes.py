"""Each declared axis of the gate's classes, at a second size on a real release."""

import functools
from dataclasses import replace
from pathlib import Path

import pytest

from torchrl_bench.base import paths
from torchrl_bench.process import launcher
from torchrl_bench.suite import catalog

GATED = [
    case
    for case in catalog.load(paths.SUITE)
    if case.measure == "time" and "gate" in case.profiles and not case.cuda
]
ONE_EACH = {
    (case.workload[0], axis.name): case.at(axis.name, 2 * axis.own + 1)
    for case in GATED
    for axis in case.axes
}


@pytest.fixture(scope="module")
def check(build_release):
    with launcher.launch(build_release("v0.15.0"), paths.SUITE) as side, side.worker(False) as one:
        one.call_named("site.addsitedir", str(Path(__file__).parents[1]))
        yield functools.cache(
            lambda name, case: one.call_named(f"size_checks.{name}", str(paths.SUITE), case)
        )


def test_every_timing_of_the_gate_has_an_axis_but_the_whole_programs():
    assert {case.family for case in GATED if not case.axes} == {"programs"}


@pytest.mark.parametrize("larger", ONE_EACH.values(), ids=lambda case: case.name)
def test_an_axis_runs_at_an_odd_size_and_adds_work(check, larger):
    assert check("work", replace(larger, size=()).asv_id) < check("work", larger.asv_id)


@pytest.mark.parametrize(("axis", "size"), [("length", 65), ("envs", 9)])
def test_a_call_returns_all_the_trajectories_that_it_collects_at_any_size(check, axis, size):
    name = "collectors_options.Single.time_batch('flat_trajectories', 'cpu')"
    (case,) = (case for case in catalog.load(paths.SUITE) if case.name == name)
    collected, returned = check("frames_of_calls", case.at(axis, size).asv_id)
    assert list(returned) == [collected] * 4 and collected > 128
