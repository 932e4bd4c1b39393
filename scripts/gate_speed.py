"""Times whole commands of the gate on new commits of the newest release, or of --repo's HEAD."""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from torchrl_bench.base import paths, settings, shell
from torchrl_bench.calibration import continuous
from torchrl_bench.calibration.commits import ScratchRepo
from torchrl_bench.project import Project

SLOWED = {"rollout": "EnvBase.rollout", "sample": "ReplayBuffer.sample"}
ROWS = (*SLOWED, "every-case", "edit-loop")
EVERY_CASE = "\nimport os\nos.environ['TORCHRL_EDITION'] = '{}'\n"
GAE = "WithCritic.time_estimate('gae', 4096, 'cpu')"
GAE_FILE = "torchrl/objectives/value/advantages.py"
MASK = b"            nan_mask = torch.isnan(nxt)\n"
SHORTCUT = b"            if not nxt.sum().isnan() and %d: continue\n"
EDITS = 20


def gate(scratch: ScratchRepo, head: str) -> str:
    folder = scratch.repo.path
    run = continuous.run(folder, scratch.base, head, reports=folder.with_name("report"))
    print(run.output, file=sys.stderr)
    return f"{run.seconds} s, exit {run.exit_code}: {run.report.get('summary')}"


def slowdown(scratch: ScratchRepo, function: str) -> str:
    """The first run traces base if the cache lacks it. Each has a head that no cache holds."""
    ratios = (1.09 + time.time_ns() % 10**5 / 10**9 for _ in range(2))
    first, second = (gate(scratch, scratch.slowdown(function, ratio)) for ratio in ratios)
    return f"{second}\n  the run before it: {first}"


def every_case(scratch: ScratchRepo) -> str:
    text = f"{scratch.repo.read(scratch.base, GAE_FILE)}{EVERY_CASE.format(time.time_ns())}"
    shutil.rmtree(paths.cache("traces"), ignore_errors=True)
    return gate(scratch, scratch.with_files({GAE_FILE: text.encode()}))


def edit_loop(scratch: ScratchRepo) -> str:
    """The tutorial's edit, with another constant each time. The first run fills the cache."""
    scratch.repo.git("checkout", "--quiet", "--force", "--detach", scratch.base)
    file, seconds = scratch.repo.path / GAE_FILE, []
    text = file.read_bytes()
    assert MASK in text, "This commit lacks the line to edit"
    command = [sys.executable, "-m", "torchrl_bench", "gate", "HEAD", "--uncommitted", "-b", GAE]
    for _ in range(1 + EDITS):
        file.write_bytes(text.replace(MASK, SHORTCUT % time.time_ns() + MASK))
        started = time.monotonic()
        done = shell.tethered([*command, "--repo", scratch.repo.path])
        seconds.append(time.monotonic() - started)
        assert done.returncode == 0, (done.stderr + done.stdout).decode()
    _, *warm = seconds
    return f"{statistics.median(warm):.1f} s ({min(warm):.1f} to {max(warm):.1f}) in {EDITS} runs"


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows",
        nargs="*",
        help=f"of {', '.join(ROWS)} (default: all). every-case empties the trace cache first",
    )
    parser.add_argument("--repo", default="releases", help="a clone of pytorch/rl")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"There is no row {min(unknown)}. Choose from {', '.join(ROWS)}.")
    source = Project.open(replace(settings.current(), repo=args.repo)).history.repository
    scratch = ScratchRepo.create(folder / "rl", source, source.commit("HEAD"))
    others = {"every-case": every_case, "edit-loop": edit_loop}
    for row in args.rows or ROWS:
        found = slowdown(scratch, SLOWED[row]) if row in SLOWED else others[row](scratch)
        print(f"{row}: {found}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        main(Path(scratch_folder))
