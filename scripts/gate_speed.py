"""Times whole `torchrl-bench gate` commands on new commits of the newest release.

Arguments: the rows to take (default: all). Each row is printed as it ends.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from torchrl_bench.base import settings
from torchrl_bench.calibration.commits import ScratchRepo
from torchrl_bench.project import Project

LOSS, FILE = "DQNLoss.forward", "torchrl/objectives/dqn.py"
# No training iteration of the gate profile uses this one.
OTHER_LOSS = "TD3Loss.forward"
EVERY_CASE = b"\nimport os\nos.environ['TORCHRL_EDITION'] = '%d'\n"
ROWS = ("loss", "other-loss", "docstring", "every-case", "cold", "edit-loop")
GAE, GAE_FILE = (
    "WithCritic.time_estimate('gae', 4096, 'cpu')",
    "torchrl/objectives/value/advantages.py",
)
MASK = b"            nan_mask = torch.isnan(nxt)\n"
SHORTCUT = b"            if not nxt.sum().isnan() and %d: continue\n"
EDITS = 20


def gate(folder: Path, *arguments: str, **variables: str) -> str:
    started, report = time.monotonic(), folder / "report"
    command = [sys.executable, "-m", "torchrl_bench", "gate", *arguments, "--report", str(report)]
    subprocess.run(command, env=os.environ | variables, stdout=sys.stderr, check=False)
    took, document = time.monotonic() - started, json.loads((report / "report.json").read_text())
    return f"{took:.1f} s, {document['verdict']}: {document['summary']}"


def edit_loop(folder: Path) -> str:
    """The tutorial's edit, with another constant each time. The first run fills the cache."""
    file = folder / "rl" / GAE_FILE
    text, runs = file.read_bytes(), []
    assert MASK in text, "The newest release lacks the line to edit"
    for _ in range(1 + EDITS):
        file.write_bytes(text.replace(MASK, SHORTCUT % time.time_ns() + MASK))
        runs.append(gate(folder, "HEAD", "--uncommitted", "-b", GAE, "--repo", str(folder / "rl")))
    file.write_bytes(text)
    return "\n  ".join(["", *runs[1:]])


def main(folder: Path, rows: list[str]) -> None:
    releases = Project.open(replace(settings.current(), repo="releases")).history.repository
    scratch = ScratchRepo.create(folder / "rl", releases, releases.commit("HEAD"))
    # Another serial number gives other sources, so that no head is in the cache.
    serial = time.time_ns() // 1000 % 1000
    text = (folder / "rl" / FILE).read_bytes()

    def against(head: str, *options: str, **variables: str) -> str:
        return gate(folder, scratch.base, head, "--repo", str(folder / "rl"), *options, **variables)

    def loss(serial: int) -> str:
        return scratch.dead_statement(LOSS, serial)

    for row in rows:
        if row == "loss":
            print("first gate on this base:", against(loss(serial)), flush=True)
            found = against(loss(serial + 1))
        elif row == "other-loss":
            found = against(scratch.dead_statement(OTHER_LOSS, serial))
        elif row == "docstring":
            edited = text.replace(b'"""', b'"""Edition %d. ' % serial, 1)
            found = against(scratch.with_files({FILE: edited}))
        elif row == "every-case":
            found = against(scratch.with_files({FILE: text + EVERY_CASE % serial}))
        elif row == "edit-loop":
            found = edit_loop(folder)
        else:
            one = "-b", "losses.DQN.time_eager('forward', 'cpu')"
            found = against(loss(serial), *one, TORCHRL_BENCH_CACHE=str(folder / "cache"))
        print(f"{row}: {found}", flush=True)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ROWS):
        sys.exit(f"There is no row {min(unknown)}. Choose from {', '.join(ROWS)}.")
    with tempfile.TemporaryDirectory() as scratch_folder:
        main(Path(scratch_folder), sys.argv[1:] or list(ROWS))
