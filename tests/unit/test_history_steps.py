"""Which changes of a stored history are steps, and what became of each."""

import itertools
import math
import random
from dataclasses import replace
from types import SimpleNamespace

import made_up
import pytest

from torchrl_bench.history import steps
from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.history.steps import Policy
from torchrl_bench.suite.catalog import Judged

CASE = made_up.case("it")


def find(*values, case=CASE, margin=1.01, **policy):
    files = [ResultFile(str(n), "env", n, {}, {}) for n in range(len(values))]
    margins = margin if isinstance(margin, list) else [margin] * len(values)
    for file, value, margin in zip(files, values, margins, strict=True):
        exact = value is None or case.judged is not Judged.SAMPLED
        file.set(case, Point(value) if exact else Point(1, 1 / margin, margin, 6).scaled(value))
    return steps.find(case, files, Policy(**policy))


def told(found):
    return [f"{s.before}-{s.after} {s.verdict} {s.state} {s.state_at}" for s in found]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((1, 1.04, 1, 1.04), []),
        ((1, None, 2, 2), ["0-2 slower holds 3"]),
        ((1, 2, 1.5), ["0-1 slower holds 2", "1-2 faster holds 2"]),
        ((1, 2, 1, 2), ["0-1 slower undone 2", "1-2 faster undone 3", "2-3 slower holds 3"]),
        ((1, 1.04, 1.08, 1.1), ["0-2 slower holds 3"]),
        ((1, 1.06, 1.046), ["0-1 slower unclear 2"]),
    ],
)
def test_steps_and_their_states(values, expected):
    assert told(find(*values)) == expected


def test_a_change_within_the_interval_or_under_the_floor_is_no_step():
    assert find(1, 1.3, margin=1.3) == []
    leak = replace(CASE, floor=500)
    assert find(0, 400, 12, case=leak) == []
    (step,) = find(12, 1400, case=leak)
    assert (step.old, step.new, step.interval.ratio) == (12, 1400, 2.8)


def test_a_peaks_least_rise_holds_at_each_level():
    peak = replace(CASE, benchmark="memory.Peak.track_own_peak", unit="bytes")
    assert told(find(3e6, 4e6, 20e6, 25e6, case=peak)) == [
        "1-2 slower holds 3",
        "2-3 slower holds 3",
    ]


def test_two_series_see_one_step_of_a_dependency_at_different_commits():
    (step,) = find(1, 2)
    other = replace(step, before="2", after="3")

    def overlap(*dates):
        points = (SimpleNamespace(hash=n // 2, position=n, since=d) for n, d in enumerate(dates))
        return step.overlaps(other, SimpleNamespace(commits=dict(zip("0123", points, strict=True))))

    assert overlap(1, 3, 2, 4) and not overlap(1, 2, 3, 4)


def noisy(levels, seed=0):
    chance = random.Random(seed)
    return [level * chance.gauss(1, 0.012) for level in levels]


def test_a_long_flat_history_has_no_step_though_neighbours_differ_beyond_their_intervals():
    histories = [noisy([1] * 500, seed) for seed in range(20)]
    assert any(b / a > 1.05 for one in histories for a, b in itertools.pairwise(one))
    assert not any(find(*one, margin=1.02) for one in histories)


@pytest.mark.parametrize("at", [1, 150, 299])
def test_a_step_is_found_where_it_happened(at):
    (step,) = find(*noisy([1] * at + [1.12] * (300 - at)), margin=1.04)
    assert (step.before, step.after, step.gradual) == (str(at - 1), str(at), False)
    assert step.interval.low < 1.12 < step.interval.high


def test_a_slowdown_that_lasts_three_commits_of_a_long_history_is_found():
    found = find(*noisy([1] * 200 + [1.1] * 3 + [1] * 200), margin=1.04)
    assert told(found) == ["199-200 slower undone 203", "202-203 faster holds 402"]


def test_a_noisy_point_hides_neither_a_step_nor_a_drift():
    margins = [1.04] * 50 + [2] + [1.04] * 50
    (step,) = find(*noisy([1] * 50 + [1.3] * 51), margin=margins)
    assert (step.after, step.gradual) in {("50", False), ("51", False)}
    found = find(*noisy([1.75 ** (n / 100) for n in range(101)]), margin=[2] + [1.04] * 100)
    assert {step.verdict for step in found} == {"slower"}
    assert math.prod(step.interval.ratio for step in found) > 1.55


def test_a_figure_without_a_lower_bound_hides_no_step():
    files = [ResultFile(str(n), "env", n, {}, {}) for n in range(8)]
    for n, (file, value) in enumerate(zip(files, noisy([1] * 4 + [2] * 4), strict=True)):
        file.set(CASE, Point(value, value * 0.96 * (n != 6), value * 1.04, 6))
    assert told(steps.find(CASE, files, Policy())) == ["3-4 slower holds 7"]


def test_a_figure_that_many_commits_share_counts_once():
    assert find(*[1] * 100, *[1.08] * 100, margin=1.1) == []
    assert told(find(1, 1, 1, 1.2, 1.2)) == ["2-3 slower holds 4"]


def test_a_step_needs_the_rise_that_would_fail_the_gate():
    (step,) = find(0, 100, 101, case=replace(CASE, judged=Judged.LIMIT))
    assert step.interval.ratio == math.inf and step.is_open
    peak = replace(CASE, benchmark="a.B.track_own_peak", unit="bytes")
    assert [step.new for step in find(3e6, 4e6, 9e6, case=peak)] == [9e6]


def test_a_policy_sets_the_factor_and_accepts_a_step():
    assert find(1, 1.2, factor=lambda case: 1.3) == []
    first, second = find(1, 2, 4, accepted=lambda case, before, after, _: {"1": "Why"}.get(after))
    assert (first.accepted, first.is_open, second.is_open) == ("Why", False, True)
