"""Which series and steps the site shows."""

from dataclasses import replace

import made_up
import pytest
from conftest import Checkout

from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.history.result_schema import Benchmark
from torchrl_bench.history.steps import Policy
from torchrl_bench.history.stored import LABEL
from torchrl_bench.history.timeline import Timeline
from torchrl_bench.site.contents import Contents
from torchrl_bench.suite.catalog import Judged

TIMING = made_up.case("it")
COUNT = replace(TIMING, benchmark="family.Class.track_calls", unit="calls", judged=Judged.EVIDENCE)


def test_processors_stay_apart_and_only_judged_paired_steps_are_regressions(tmp_path):
    repo = Checkout(tmp_path)
    repo.git("init", "--initial-branch=main")
    commits, suite, files = [repo.save("One"), repo.save("Two")], [TIMING, COUNT], []
    for environment, label in ("raw", {}), ("amd", LABEL), ("intel", LABEL):
        for value, commit in enumerate(commits, start=1):
            params = {"machine": "runner", "cpu": environment, **label}
            files.append(ResultFile(commit, environment, 0, params, {}))
            for case in suite:
                files[-1].set(case, Point(value))
    listed = {
        case.benchmark: Benchmark(name=case.benchmark, version="1", params=[], param_names=[])
        for case in suite
    }

    def regressions(files):
        contents = Contents(
            files, listed, suite, Timeline(repo, "main"), Policy(), "runner", tmp_path
        )
        return [(one.labels.get("environment"), step.case) for one, step in contents.regressions()]

    assert regressions(files) == [("amd", TIMING), ("intel", TIMING)]
    assert regressions(files[:2]) == [(None, TIMING)]

    # The runner has not had the other processor since the fix.
    files.append(ResultFile(repo.save("Fix"), "intel", 0, files[-1].params, {}))
    files[-1].set(TIMING, Point(1))
    assert regressions(files) == []
    files[-3].set(TIMING, Point(2))
    assert regressions(files) == [("amd", TIMING)]


@pytest.mark.parametrize("last", [("new", "intel"), ("newer", "amd")])
def test_a_failure_ends_in_a_series_that_continues_its_own_and_not_in_one_beside_it(tmp_path, last):
    repo = Checkout(tmp_path)
    repo.git("init", "--initial-branch=main")
    listed = {TIMING.benchmark: Benchmark(name="it", version="1", params=[], param_names=[])}
    files, failing = [], []
    runs = ("old", "amd", 1), ("new", "amd", None), ("old", "amd", 1), (*last, 1)
    for torch, cpu, value in runs:
        params = {"machine": "runner", "cpu": cpu, "torch": torch, **LABEL}
        files.append(ResultFile(repo.save("Edit"), f"{torch}-paired-{cpu}", 0, params, {}))
        files[-1].set(TIMING, Point(value))
        files[-1].rows[TIMING.benchmark].started_at = len(files)
        timeline = Timeline(repo, "main")
        contents = Contents(files, listed, [TIMING], timeline, Policy(), "runner", tmp_path)
        failing.append(len(contents.failing(contents.series)))
    assert failing == [0, 1, 1, 0]
