"""Each declared axis of the gate's classes, at a second size on a real release."""

import functools
from pathlib import Path

from torchrl_bench.base import paths
from torchrl_bench.process import launcher
from torchrl_bench.suite import catalog

GATED = [
    case
    for case in catalog.load(paths.SUITE)
    if case.measure == "time" and "gate" in case.profiles and not case.cuda
]


def test_every_timing_of_the_gate_has_an_axis_but_the_whole_programs():
    assert {case.family for case in GATED if not case.axes} == {"programs"}


def test_each_axis_runs_at_an_odd_size_and_changes_the_work(build_release, subtests):
    one_each = {(case.workload[0], axis.name): (case, axis) for case in GATED for axis in case.axes}
    with launcher.launch(build_release("v0.15.0"), paths.SUITE) as side, side.worker(False) as one:
        one.call_named("site.addsitedir", str(Path(__file__).parents[1]))

        @functools.cache
        def work(case):
            return one.call_named("size_checks.work", str(paths.SUITE), case.asv_id)

        for case, axis in one_each.values():
            larger = case.at(axis.name, 2 * axis.own + 1)
            with subtests.test(larger.name):
                assert work(case) < work(larger)
