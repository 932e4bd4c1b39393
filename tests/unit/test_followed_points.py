"""Which points a series that follows its dependencies measures, and their commands."""

import pytest
from fake_packages import Clone

from torchrl_bench.history import following
from torchrl_bench.history.result_schema import Followed
from torchrl_bench.history.stored import Series
from torchrl_bench.history.timeline import Timeline

FORK = "https://example.org/mine/tensordict"
OLD, BETWEEN, NEW = (
    Followed(tensordict=letter * 40, tensordict_from=FORK, torch=torch)
    for letter, torch in ("a1", "b1", "b2")
)


@pytest.fixture
def night(tmp_path):
    """Each call is a run of its own, on the commits of these numbers. Returns its points."""
    repo = Clone.create(tmp_path / "rl")
    commits = [repo.save({}) for _ in range(5)]

    def run(numbers, now, new=False):
        series = Series(tmp_path / "m", "env", {"machine": "m", "python": "3.11"})
        names = following.points(repo, series, [commits[n] for n in numbers], now, new)
        run.files = [series.files[name] for name in reversed(names)]
        for file in run.files:
            series.save(file)
        return [(commits.index(file.torchrl), file.followed) for file in run.files]

    run.repo = repo
    return run


def test_only_one_thing_moves_from_a_point_to_the_next(night):
    assert night([0, 2], OLD, new=True) == [(0, OLD), (2, OLD)]
    assert night([], OLD, new=True) == []
    # Filling a gap neither takes today's dependencies nor adds a point for them.
    assert night([1], NEW) == [(1, OLD)]
    assert night([], NEW, new=True) == [(2, BETWEEN), (2, NEW)]
    assert night([3], NEW, new=True) == [(3, NEW)]
    # An interrupted run resumes each point of its commit.
    assert night([2], NEW, new=True) == [(2, OLD), (2, BETWEEN), (2, NEW)]


def test_a_step_over_a_point_without_a_figure_has_no_owner_and_two_bisections(night):
    night([0], OLD)
    night([3], NEW)
    night([0, 3], NEW)
    timeline = Timeline(night.repo, "main")
    first, second, _, last = (timeline.commits[f.commit] for f in timeline.ordered(night.files))
    assert (second.subject, last.subject) == ("tensordict aaaaaaaa → bbbbbbbb", "Change")
    assert following.whose(first, second).startswith("It is tensordict's")
    assert following.whose(first, last).startswith("Its owner is not known")
    gate, of_tensordict, of_torchrl = following.commands(first, last, ["-b", "x"], bisects=True)
    assert "--base-with=torch==1" in gate and f"@{'b' * 12} --head-with=torch==2 -b x" in gate
    assert of_tensordict.startswith(f"TORCHRL_BENCH_TORCH=1 torchrl-bench bisect {'a' * 12} ")
    assert f"@{'b' * 12} torchrl-bench bisect {first.hash[:12]} {last.hash[:12]}" in of_torchrl
    assert all(FORK in command for command in (gate, of_tensordict, of_torchrl))
    assert len(following.commands(first, second, [], bisects=True)) == 2
