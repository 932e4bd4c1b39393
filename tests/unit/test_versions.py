"""A benchmark's version changes when its work does, and only then."""

import shutil

import pytest

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.suite import catalog, versions


def test_no_workload_changed_under_its_old_version():
    cases = catalog.load(paths.SUITE)
    assert not versions.unversioned_changes(paths.SUITE, cases), "raise their `version`"
    recorded = versions.recorded(paths.SUITE)
    assert versions.current(paths.SUITE, cases) == recorded, "run `torchrl-bench lock`"


@pytest.fixture
def edited(tmp_path):
    suite = shutil.copytree(paths.SUITE, tmp_path / "benchmarks")

    def edit(file, old, new):
        text = (suite / file).read_text()
        assert old in text
        (suite / file).write_text(text.replace(old, new))
        return suite

    return edit


@pytest.mark.parametrize(
    ("file", "old", "new", "affected"),
    [
        ("support/networks.py", "WIDTH = 128", "WIDTH = 64", "losses.SAC"),
        ("losses.py", "Bounded(-1, 1", "Bounded(-2, 2", "losses.TD3"),
        ("replay.py", "4_000", "2_000", "replay.Iterate"),
        ("support/simulators.py", "StepCounter(50)", "StepCounter(5)", "collectors.Pong"),
        ("support/devices.py", "set_num_threads(1)", "set_num_threads(2)", "envs.StepMDP"),
    ],
)
def test_changed_work_is_caught(edited, file, old, new, affected):
    suite = edited(file, old, new)
    with pytest.raises(BenchError, match=affected):
        versions.record(suite, catalog.load(suite), same_work=False)


def test_only_the_changed_loss_needs_a_new_version(edited):
    suite = edited("losses.py", "Bounded(-1, 1", "Bounded(-2, 2")
    changed = versions.unversioned_changes(suite, catalog.load(suite))
    assert {name.rpartition(".")[0] for name in changed} == {"losses.TD3", "compilation.Loss"}


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("losses.py", "# The critic is a head alone", "# The critic has no trunk"),
        ("estimators.py", "300 trajectories of 500 steps.", "Other words."),
        ("estimators.py", 'quick = [{"estimator": "gae"}]', "quick = []"),
        ("envs.py", "[100, 1000], DEVICES", "[100, 200, 1000], DEVICES"),
    ],
)
def test_comments_profiles_and_new_grid_points_keep_the_history(edited, file, old, new):
    suite = edited(file, old, new)
    assert versions.current(suite, catalog.load(suite)) == versions.recorded(paths.SUITE)
