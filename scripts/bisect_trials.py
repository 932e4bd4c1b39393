"""Bisects ranges of real TorchRL sources whose truth is known. Argument: a log, which resumes.

Each range has 32 commits. In ten, one commit makes a function 10% slower; ten more are flat.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from torchrl_bench.calibration import plants
from torchrl_bench.calibration.commits import ScratchRepo
from torchrl_bench.repo import releases
from torchrl_bench.repo.git import IDENTITY

COMMITS = 32
TARGETS = (
    ("DQNLoss.forward", "losses.DQN.time_eager('forward', 'cpu')"),
    ("TensorDictReplayBuffer.sample", "replay.Sample.time_sample('tensor', 'random', 'cpu')"),
    ("EnvBase.rollout", "envs.Cheetah.time_rollout('plain', 100, 'cpu')"),
    (
        "vec_generalized_advantage_estimate",
        "estimators.GAEShapes.time_gae('vectorised', 'scalar', 32, 'cpu')",
    ),
    ("SACLoss.forward", "losses.SAC.time_eager('forward', 'cpu')"),
    ("Collector.rollout", "collectors.Cheetah.time_batch('single', 'cpu')"),
    ("td1_return_estimate", "estimators.Returns.time_estimate('td1', 'looped', 'cpu')"),
    ("ClipPPOLoss.forward", "losses.ClipPPO.time_eager('forward', 'cpu')"),
    ("TensorDictReplayBuffer.extend", "replay.Populate.time_extend('list', 'random', 'cpu')"),
    ("TD3Loss.forward", "losses.TD3.time_eager('forward', 'cpu')"),
)
"""Functions that do practically all the work of a case."""


def make_range(workshop: ScratchRepo, name: str, step: int | None) -> list[str]:
    """The base, then commits that all change a measured module. From `step` on they are slower."""
    commits, function = [workshop.base], workshop.named(name)
    slower = plants.after_each_call(function, "_extra = _took * 0.1")
    for number in range(1, COMMITS + 1):
        text = slower if step is not None and number >= step else function.text
        text += f"_UNUSED = {'x' * 37 * number!r}\n"
        made = workshop.with_files({function.file: text.encode()})
        arguments = (f"{made}^{{tree}}", "-p", commits[-1], "-m", f"Commit {number}")
        commits.append(workshop.repo.git("commit-tree", "--no-gpg-sign", *arguments, env=IDENTITY))
    return commits


def trial(workshop: ScratchRepo, serial: int, planted: bool) -> dict[str, object]:
    function, case = TARGETS[serial]
    step = random.Random(serial).randint(1, COMMITS) if planted else None
    commits = make_range(workshop, function, step)
    command = [sys.executable, "-m", "torchrl_bench", "bisect", commits[0], commits[-1]]
    command += ["-b", case, "--repo", str(workshop.repo.path)]
    started = time.monotonic()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.returncode)
    named = commits.index(done.stdout.split()[-1]) if done.returncode == 0 else None
    seconds = round(time.monotonic() - started)
    return {"function": function, "step": step, "named": named, "seconds": seconds}


if __name__ == "__main__":
    log = Path(sys.argv[1])
    trials = [(serial, planted) for serial in range(len(TARGETS)) for planted in (True, False)]
    with tempfile.TemporaryDirectory() as scratch, log.open("a") as stream:
        workshop = ScratchRepo.create(Path(scratch), releases.repository(), "v0.15.0")
        for serial, planted in trials[len(log.read_text().splitlines()) :]:
            print(json.dumps(trial(workshop, serial, planted)), file=stream, flush=True)
    records = [json.loads(line) for line in log.read_text().splitlines()]
    for kind, chosen in ("planted", records[::2]), ("flat", records[1::2]):
        print(f"{kind}: {sum(r['named'] == r['step'] for r in chosen)} of {len(chosen)} right")
