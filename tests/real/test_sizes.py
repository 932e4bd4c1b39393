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
def work(build_release):
    with launcher.launch(build_release("v0.15.0"), paths.SUITE) as side, side.worker(False) as one:
        one.call_named("site.addsitedir", str(Path(__file__).parents[1]))
        yield functools.cache(
            functools.partial(one.call_named, "size_checks.work", str(paths.SUITE))
        )


def test_every_timing_of_the_gate_has_an_axis_but_the_whole_programs():
    assert {case.family for case in GATED if not case.axes} == {"programs"}


@pytest.mark.parametrize("larger", ONE_EACH.values(), ids=lambda case: case.name)
def test_an_axis_runs_at_an_odd_size_and_adds_work(work, larger):
    assert work(replace(larger, size=()).asv_id) < work(larger.asv_id)
