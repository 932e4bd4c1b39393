"""The CPU time of `asv publish` on made-up results.

Arguments: numbers of commits. Every commit has a figure for every CPU case of the gate profile, and
every other one has a step with an `[[accepted]]` entry. All is written to a temporary folder.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from torchrl_bench.base import paths, settings
from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.history.stored import LABEL, is_derived
from torchrl_bench.project import Project
from torchrl_bench.repo.git import Repository
from torchrl_bench.suite import catalog, thresholds

CASES = [case for case in catalog.load(paths.SUITE) if "gate" in case.profiles and not case.cuda]


def generate(folder: Path, count: int) -> None:
    repo, machine, chance = Repository(folder / "rl"), folder / "results" / "m", random.Random(0)
    repo.path.mkdir()
    repo.git("init", "--initial-branch=main")
    dates = [1_700_000_000 + 3600 * number for number in range(count)]
    stream = "".join(f"commit refs/heads/main\ncommitter m <> {d} +0000\ndata 0\n" for d in dates)
    repo.git("fast-import", "--quiet", stdin=stream.encode())
    levels, accepted = dict.fromkeys(CASES, 1.0), []
    for commit, date in zip(reversed(repo.first_parents("main")), dates, strict=True):
        file = ResultFile(commit, "env", 1000 * date, {"machine": "m", "python": "3", **LABEL}, {})
        if date // 3600 % 2:
            levels[slower := chance.choice(CASES)] *= 1.2
            entry = {"cases": slower.name, "commit": commit, "ratio": 1.2, "reason": "Intended."}
            accepted += ["[[accepted]]", *(f"{k} = {json.dumps(v)}" for k, v in entry.items())]
        for case in CASES:
            levels[case] *= chance.choice([0.8, 1.25]) if chance.random() < 0.003 else 1
            noisy = Point(1, 0.98, 1.02, 6).scaled(levels[case] * chance.gauss(1, 0.007) / 1000)
            file.set(case, noisy if is_derived(case) else Point(round(1e6 * levels[case])))
        file.write(machine)
    (folder / thresholds.FILE).write_text("\n".join(accepted))
    (machine / "machine.json").write_text(json.dumps({"machine": "m", "version": 1}))
    Project.open(settings.current()).list_benchmarks(machine.parent)


def publish(folder: Path) -> float:
    config = json.loads(paths.CONFIG.read_text())
    config |= {"repo": str(folder / "rl"), "branches": ["main"], "benchmark_dir": str(paths.SUITE)}
    (folder / "asv.conf.json").write_text(json.dumps(config))
    started = _cpu_seconds_of_children()
    subprocess.run(
        [sys.executable, "-m", "asv", "publish"],
        cwd=folder,
        env=os.environ | {"TORCHRL_BENCH_RESULTS": str(folder / "results")},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return _cpu_seconds_of_children() - started


def _cpu_seconds_of_children() -> float:
    return os.times().children_user + os.times().children_system


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or ["100", "1000"]):
        with tempfile.TemporaryDirectory() as scratch:
            generate(Path(scratch), count)
            print(f"{count} commits of {len(CASES)} cases: {publish(Path(scratch)):.1f} s")
