"""What the order of a pair's blocks says, and when a ratio is precise enough."""

import json
import math
import random

import pytest

from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.stats import blocks
from torchrl_bench.stats.blocks import CostKind
from torchrl_bench.stats.precision import Precision
from torchrl_bench.suite.catalog import Case


@pytest.mark.parametrize(
    ("extra", "collecting", "kind"),
    [
        (lambda index: 0.2, 0, None),
        (lambda index: -0.2, 0, None),
        (lambda index: 30 * (index % 150 == 149), 0, CostKind.PERIODIC),
        (lambda index: index / 750, 0, CostKind.GROWING),
        (lambda index: 30 * (index % 150 == 149), 50, CostKind.GARBAGE),
    ],
)
def test_the_pattern_of_extra_time(extra, collecting, kind):
    chance = random.Random(0)
    base = [chance.gauss(1, 0.05) for _ in range(300)]
    head = [chance.gauss(1, 0.05) + extra(index) for index in range(300)]
    assert blocks.pattern(base, head, collecting) == kind


def test_a_level_is_the_quiet_time_and_its_error_covers_the_noise():
    chance = random.Random(0)
    runs = [[chance.choice([1, 1.8]) for _ in range(40)] for _ in range(8)] + [[3.0] * 40] * 4
    means = [sum(run) / len(run) for run in runs]
    value, error = blocks.level(list(map(blocks.quiet_time, runs)), means)
    assert value == 1 and 1.3 < math.exp(error) < 1.6


@pytest.mark.parametrize(
    ("ratios", "attempts", "workers", "reached"),
    [
        ([0.1] * 5, 5, False, False),
        ([0.1] * 6, 6, False, True),
        ([0.1, 0.2] * 4, 8, False, False),
        ([0.1, 0.2] * 4, 8, True, True),
        ([0.1] * 9 + [2], 10, False, True),
        ([], 20, False, True),
    ],
)
def test_precision(ratios, attempts, workers, reached):
    assert Precision().is_reached(ratios, attempts, workers) is reached


def test_the_precision_that_is_claimed_is_had():
    chance, errors = random.Random(0), []
    for _ in range(200):
        ratios = []
        while not Precision().is_reached(ratios, len(ratios)):
            ratios += [chance.gauss(0, 0.02), chance.gauss(0, 0.02)]
        errors.append(sum(ratios) / len(ratios))
    assert math.sqrt(sum(error**2 for error in errors) / 200) < 1.2 * Precision().error


def test_a_stored_time_keeps_its_level_s_error_out_of_its_interval(tmp_path):
    case = Case("x.time_y", (), 0, (), "1", "seconds", 1, False)
    file = ResultFile("a" * 40, "env", 0, {"machine": "m", "python": "3.11"}, {})
    file.set(case, Point(2.0, 2.0, 2.0, 6, math.log(1.25)))
    file.write(tmp_path)
    (written,) = tmp_path.iterdir()
    data = json.loads(written.read_text())
    row = dict(zip(data["result_columns"], data["results"]["x.time_y"], strict=False))
    assert (row["stats_q_25"], row["stats_q_75"]) == ([1.6], [2.5]), "asv prints these as the ±"
    point = ResultFile.read(written).point(case)
    assert point.margin == 0 and point.level_error == pytest.approx(math.log(1.25))
