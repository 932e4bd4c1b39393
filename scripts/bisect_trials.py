"""Bisects ranges of real TorchRL sources whose truth is known. Argument: a log, which resumes.

Each range has 32 commits. In ten, one commit makes a function 10% slower; ten more are flat.
"""

import functools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from torchrl_bench.calibration.cases import TARGETS
from torchrl_bench.calibration.commits import ScratchRepo
from torchrl_bench.repo import releases
from torchrl_bench.repo.git import IDENTITY

COMMITS = 32
no_op = functools.cache(ScratchRepo.no_op)


def make_range(workshop: ScratchRepo, function: str, step: int | None) -> list[str]:
    """The base, then commits that all change measured modules. From `step` on they are slower."""
    commits = [workshop.base]
    for number in range(1, COMMITS + 1):
        slow = step is not None and number >= step
        made = workshop.slowdown(function, 1.1, number) if slow else no_op(workshop, number)
        arguments = (f"{made}^{{tree}}", "-p", commits[-1], "-m", f"Commit {number}")
        commits.append(workshop.repo.git("commit-tree", "--no-gpg-sign", *arguments, env=IDENTITY))
    return commits


def trial(workshop: ScratchRepo, serial: int, planted: bool) -> dict[str, object]:
    target = TARGETS[serial]
    step = random.Random(serial).randint(1, COMMITS) if planted else None
    commits = make_range(workshop, target.function, step)
    command = [sys.executable, "-m", "torchrl_bench", "bisect", commits[0], commits[-1]]
    command += ["-b", target.case, "--repo", str(workshop.repo.path)]
    started = time.monotonic()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.returncode)
    named = commits.index(done.stdout.split()[-1]) if done.returncode == 0 else None
    seconds = round(time.monotonic() - started)
    return {"function": target.function, "step": step, "named": named, "seconds": seconds}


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
