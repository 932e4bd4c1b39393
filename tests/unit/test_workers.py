"""A case with workers is judged by its work and by the wall clock."""

import itertools

import pytest

from torchrl_bench.measure.pairs import with_workers
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts import tally
from torchrl_bench.phrases import results as phrases
from torchrl_bench.suite.catalog import Case
from torchrl_bench.worker.instruments.cpu_times import Work

CASE = Case("x.time_y", (), 0, ("gate", "full"), "1", "seconds", 1, True)
STEADY, UNSTEADY, NOISY = (1.005, 0.995), (1.04, 1 / 1.04), (1.3, 1 / 1.3)


def judge(wall, worked, serial):
    """Each figure is its true ratio and its noise."""

    def sides(ratio, noise):
        return ({Side.BASE: 1, Side.HEAD: ratio * error} for error in itertools.cycle(noise))

    figures = zip(sides(*wall), sides(*worked), sides(*serial), strict=True)
    pairs = [
        Pair(values, hidden={with_workers.WORK: used, with_workers.SERIAL: waits})
        for values, used, waits in itertools.islice(figures, 12)
    ]
    return tally.judge(CASE, pairs, 1.05, 1)


@pytest.mark.parametrize(
    ("wall", "worked", "serial", "verdict"),
    [
        pytest.param((1, NOISY), (1, STEADY), (1, STEADY), "same", id="a busy neighbour"),
        pytest.param((1.08, NOISY), (1.08, STEADY), (1, NOISY), "slower", id="more work"),
        pytest.param((1, STEADY), (1.08, STEADY), (1, STEADY), "slower", id="hidden by spinning"),
        pytest.param((1.08, STEADY), (1, STEADY), (1.08, STEADY), "slower", id="a sleep"),
        pytest.param((1.08, NOISY), (1, STEADY), (1.08, STEADY), "undecided", id="a noisy sleep"),
        pytest.param((1, NOISY), (1, STEADY), (1.04, UNSTEADY), "undecided", id="maybe a sleep"),
        pytest.param((1.08, NOISY), (1.04, STEADY), (1.04, STEADY), "undecided", id="half each"),
        pytest.param((1.02, NOISY), (0.8, STEADY), (1, STEADY), "undecided", id="no wall gain"),
        pytest.param((1, NOISY), (1, STEADY), (1, NOISY), "undecided", id="waits are unknown"),
        pytest.param((0.8, STEADY), (1.5, STEADY), (0.5, STEADY), "faster", id="spinning pays"),
        pytest.param((1, STEADY), (1, NOISY), (1, NOISY), "same", id="only the work is noisy"),
    ],
)
def test_either_figure_shows_a_slowdown(wall, worked, serial, verdict):
    assert judge(wall, worked, serial).verdict == verdict


def test_a_verdict_of_the_work_has_its_interval_and_says_so():
    result = judge((1, NOISY), (1, STEADY), (1, STEADY))
    assert result.interval.high < 1.01 and [count.name for count in result.counts] == ["cpu_time"]
    assert phrases.line(result).endswith("of CPU time")


def test_neither_an_idle_helper_nor_a_new_worker_dilutes_the_work():
    used = {Side.BASE: Work(1, [4, 4, 0.1]), Side.HEAD: Work(1, [4, 4, 4, 0.1])}
    assert with_workers.of_sides(used) == pytest.approx({Side.BASE: 5.05, Side.HEAD: 7.05})
