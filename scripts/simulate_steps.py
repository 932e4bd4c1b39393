"""The history's steps on made-up series, with the noise of the gate's pairs on real commits."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from torchrl_bench.history import steps
from torchrl_bench.history.result_file import CONFIDENCE, Point, ResultFile
from torchrl_bench.history.steps import Policy, Step
from torchrl_bench.stats import decision
from torchrl_bench.stats.change_points import Floats
from torchrl_bench.stats.decision import DEFAULT_FACTOR, Verdict
from torchrl_bench.stats.precision import Precision
from torchrl_bench.suite.catalog import Case

RUNS, CASES, COMMITS, POOLS, FEWEST_PAIRS = 100, 200, 500, 10, 40
CASE = Case("x.time_y", (), 0, (), "1", "seconds", 1, False)
RANDOM = np.random.default_rng(0)


def measured_pairs(runs: Path) -> list[Floats]:
    """The log ratios of unchanged timings, for the cases that have the most."""
    found = defaultdict[str, list[float]](list)
    for report in runs.glob("*/report.json"):
        for case in json.loads(report.read_text())["cases"]:
            is_flat = case["verdict"] == "same" and abs((case["ratio"] or 1) - 1) < 0.02
            found[case["name"]] += case["log_ratios"] * (is_flat and case["unit"] == "seconds")
    pools = sorted(found.values(), key=len)[-POOLS:]
    # Draws from a few values often agree exactly, which looks like a precise step.
    if min(map(len, pools), default=0) < FEWEST_PAIRS:
        sys.exit(
            f"{runs} needs {FEWEST_PAIRS} pairs of each of {POOLS} timings. Gate more commits."
        )
    return list(map(np.array, pools))


def noise(pairs: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """The error, margin and number of pairs of so many points, sampled as `run` does."""
    precision, found = Precision(), np.zeros((3, count))
    drawn, left = RANDOM.choice(pairs, (count, precision.most_pairs)), np.arange(count)
    for taken in range(precision.fewest_pairs, precision.most_pairs + 1, 2):
        # decision.centre_and_error, for all points at once.
        cut = int(decision.TRIMMED * taken)
        ordered = np.sort(drawn[left, :taken])
        kept = ordered[:, cut : taken - cut]
        spread = np.clip(ordered, kept[:, :1], kept[:, -1:]).var(axis=1) * taken
        error = np.sqrt(spread / (kept.shape[1] * (kept.shape[1] - 1)))
        margin = error * decision.errors_in_margin(taken, CONFIDENCE)
        found[:, left] = kept.mean(axis=1), margin, np.full(len(left), taken)
        left = left[error > precision.error]
    return found[0], found[1], found[2]


def found_in(logs: Floats, margins: Floats, pairs: Floats) -> list[Step]:
    if np.ptp(logs) <= math.log(DEFAULT_FACTOR):
        return []
    files = [ResultFile(str(n), "env", n, {}, {}) for n in range(len(logs))]
    for file, log, margin, count in zip(files, logs, margins, pairs, strict=True):
        low, value, high = (math.exp(log + side * margin) for side in (-1, 0, 1))
        file.set(CASE, Point(value, low, high, int(count)))
    return steps.find(CASE, files, Policy())


def flat(pools: list[Floats]) -> bool:
    for pool in pools:
        columns = (
            column.reshape(-1, COMMITS) for column in noise(pool, CASES // len(pools) * COMMITS)
        )
        if any(found_in(*series) for series in zip(*columns, strict=True)):
            return False
    return True


def one_step(pools: list[Floats], noisy: bool = False) -> bool:
    logs, margins, pairs = noise(pools[RANDOM.integers(len(pools))], COMMITS)
    logs[(at := int(RANDOM.integers(1, COMMITS))) :] += math.log(1.07)
    if noisy:
        beside = at - RANDOM.integers(2)
        logs[beside] += RANDOM.normal(0, 0.05)
        margins[beside], pairs[beside] = 0.05 * decision.errors_in_margin(20, CONFIDENCE), 20
    found = found_in(logs, margins, pairs)
    return len(found) == 1 and not found[0].gradual and abs(int(found[0].after) - at) <= 1


def drift(pools: list[Floats]) -> bool:
    logs, margins, pairs = noise(pools[RANDOM.integers(len(pools))], COMMITS)
    found = found_in(logs + np.linspace(0, math.log(1.1), COMMITS), margins, pairs)
    return bool(found) and all(step.gradual and step.verdict is Verdict.SLOWER for step in found)


TRIALS: dict[str, Callable[[list[Floats]], bool]] = {
    f"{CASES} flat cases have no step": flat,
    "a 7% step is the only one, within one commit": one_step,
    "the same, beside a point with 5% noise": lambda pools: one_step(pools, noisy=True),
    "a drift of 10% over all commits is found, as gradual": drift,
}

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Name the folder that scripts/real_commits.py wrote.")
    measured = measured_pairs(Path(sys.argv[1]))
    print(f"| history of {COMMITS} commits | of {RUNS} |\n|---|---|")
    for title, trial in TRIALS.items():
        print(f"| {title} | {sum(trial(measured) for _ in range(RUNS))} |", flush=True)
