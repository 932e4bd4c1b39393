"""Checks asv's figures against a plain `timeit` loop that shares no code with the suite."""

import json
import math
import os
import statistics
import sys
import tempfile
from pathlib import Path

from torchrl_bench.base import paths, settings, shell
from torchrl_bench.project import Project
from torchrl_bench.repo import releases

RELEASE = "v0.15.0"
ROUNDS = 8
CASES = (
    "envs.StepMDP.time_step_mdp('flat', 'drop_action', 'keep_done', 'drop_reward', 'keep_other')",
    "losses.DQN.time_eager('forward', 'cpu')",
)
PLAIN = """
import statistics, timeit, torch
from tensordict import TensorDict
from torchrl.envs import step_mdp
from torchrl.modules import MLP, QValueActor
from torchrl.objectives import DQNLoss

step = TensorDict(action=0, done=0, observation=0, other=0,
                  next=dict(action=1, done=1, observation=1, reward=1))
network = MLP(in_features=8, out_features=4, depth=3, num_cells=128)
loss = DQNLoss(QValueActor(network, action_space="one-hot"), action_space="one-hot")
done = torch.rand(128, 1) < 0.1
batch = TensorDict(
    observation=torch.randn(128, 8), action=torch.eye(4).long()[torch.randint(4, (128,))],
    done=done, batch_size=[128],
    next=dict(observation=torch.randn(128, 8), reward=torch.randn(128, 1), done=done,
              terminated=done))
for call, number in (lambda: step_mdp(step), 2000), (lambda: loss(batch), 15):
    print(statistics.median(timeit.repeat(call, number=number, repeat=20)[4:]) / number)
"""


def by_asv() -> list[float]:
    """The stored time of a new reference."""
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, "-m", "asv", "--config", str(paths.CONFIG), "run"]
        command += [f"{RELEASE}^!", *(f"--bench={case}" for case in CASES)]
        shell.run(*command, env={"TORCHRL_BENCH_RESULTS": results}, failure="asv run failed.")
        stored = json.loads(next(Path(results).glob("*/*-*.json")).read_text())["results"]
    rows = [stored[case.partition("(")[0]][0] for case in CASES]
    return [next(value for value in row if not math.isnan(value)) for row in rows]


def by_timeit() -> list[float]:
    repo = releases.repository()
    build = Project.open(settings.current()).environment.builder(repo).build(repo.commit(RELEASE))
    variables = {"PYTHONPATH": str(build.path), "OMP_NUM_THREADS": "1"}
    output = shell.run(build.runtime.python, "-BPc", PLAIN, env=variables, failure="timeit failed.")
    return [float(word) for word in output.split()]


if __name__ == "__main__":
    os.environ.pop("TORCHRL_REPO", None)
    rounds = [(by_asv(), by_timeit()) for _ in range(ROUNDS)]
    for position, case in enumerate(CASES):
        print(case)
        for tool, name in enumerate(("asv", "timeit")):
            micros = [1e6 * figures[tool][position] for figures in rounds]
            print(
                f"  {name:7} least {min(micros):.1f} µs, median {statistics.median(micros):.1f} µs"
            )
