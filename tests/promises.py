"""What release bbcc21e did, which later versions must keep doing.

tests/data/release holds what it answered and wrote. To record that again:

    git worktree add ../release bbcc21e
    python tests/promises.py ../release

The functions here run on either version, so they use only what both have.
"""

import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from conftest import Checkout, Project, figures, wait_until
from toy import Toy

from torchrl_bench.base import paths
from torchrl_bench.repo.git import IDENTITY

DATA = Path(__file__).parent / "data" / "release"

INTERFACE = """
import argparse, dataclasses, json, os, sys
from torchrl_bench import cli
try:
    from torchrl_bench.base import settings
except ImportError:
    from torchrl_bench import settings

def arguments(parser, command):
    found, place = {}, 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                found |= arguments(inner, f"{command} {name}")
            continue
        place += not action.option_strings
        for name in action.option_strings or [f"#{place}"]:
            found[f"{command} {name}"] = {
                "action": type(action).__name__, "nargs": action.nargs, "default": action.default,
                "required": action.required, "choices": list(action.choices or []),
            }
    return found

def read(**variables):
    for name in [name for name in os.environ if name.startswith("TORCHRL_")]:
        del os.environ[name]
    os.environ.update(variables)
    return dataclasses.asdict(settings.current())

given = {f"TORCHRL_BENCH_{name}": name.lower() for name in sys.argv[1:] or settings.NAMES}
given |= {
    "TORCHRL_REPO": "repo", "TORCHRL_BENCH_PROFILE": "full", "TORCHRL_BENCH_CACHE_SIZE": "1.5GiB",
    "TORCHRL_BENCH_STOCK_CONTINUOUS": "1",
}
print(json.dumps({
    "arguments": arguments(cli._parser(), "torchrl-bench"),
    "settings": {"names": settings.NAMES, "default": read(), "given": read(**given)},
}))
"""
GRIDS = """
import json, pathlib
from torchrl_bench.suite import catalog
suite, grids = pathlib.Path("benchmarks").resolve(), {}
for entry in catalog.as_asv_discovers(suite):
    points = sum(1 << case.index for case in catalog.load(suite) if case.benchmark == entry["name"])
    grids[entry["name"]] = [entry["param_names"], entry["params"], f"{points:x}"]
print(json.dumps(grids))
"""
"""Prints each benchmark's axes, their values, and a bit for each point that is a case."""

CASES = """
import time
from torchrl import work
from .support.skips import Skip

class Timed:
    version = "1"
    param_names = ["kind"]
    params = [["sleeps", "skips"]]
    def setup(self, kind):
        if kind == "skips": raise Skip("never there")
    def time_it(self, kind): work.sleep()

def track_count(): return work.count()
track_count.version, track_count.judged, track_count.unit = "1", "limit", "calls"
"""
WORK = "import time\ndef sleep(): time.sleep({})\ndef count(): return {}\n"
COMMITS = {
    "base": WORK.format(0.01, 5),
    "same": WORK.format(0.01, 5) + "UNUSED = 1\n",
    "slower": WORK.format(0.03, 7),
    "broken": WORK.format(0.03, "1 / 0"),
}
COMMANDS = [
    "gate base same -b count --report reports/pass",
    "gate base slower --quick --factor 50% --report reports/fail",
    "gate base slower -b count --accept count",
    "gate base broken -b count",
    "gate base nowhere --report reports/error",
    "gate base --no-such-flag",
    "gate base slower --quick --factor 50% --shard 1/2 --report gate-shards/1",
    "merge gate-shards",
    "gate base slower --quick --factor 50% --shard 2/2 --report gate-shards/2",
    "merge gate-shards --report reports/merged",
    "run --quick same..slower",
    "run --quick base..slower --shard 1/1",
    "merge shards",
    "run --quick broken^! -b count",
    "run slower..base",
    "bisect base slower",
    "asv run base^! --quick",
    "asv no-such-command",
    "list",
    "list -b Nothing",
    "lock",
    "clean --keep 1TB",
]
"""In order. tests/engine/test_bisect.py has the other exit codes of `bisect`."""

DOCUMENTED = """
from functools import partial

import torch
from torchrl import objectives

from .support import bridges, figures, networks, skips
from .support.loss import CompiledLoss, Loss
from .support.workload import FreshWorkload, Workload

class Eager(Loss):
    def make(self):
        loss = objectives.DQNLoss(networks.greedy_actor(), action_space="one-hot")
        return loss, networks.discrete_transitions(8)

class Compiled(CompiledLoss):
    make = Eager.make

class UsesUp(FreshWorkload):
    def build(self):
        self.fresh = lambda: [torch.ones(1)]
        self.cleanup.callback(bridges.collector_class, "single")
        return list.pop
    def time_it(self): self.call()

class Figures(Workload):
    param_names = ["size"]
    params = [[1, 2, 3, 4]]
    quick, gate = [{"size": 1}], [{"size": 1}, {"size": 2, "measure": "time"}]
    invalid, multiprocess = [{"size": 4}], [{"size": 2}]
    def build(self, size):
        skips.api("torchrl.objectives", "TQCLoss", since="0.14"), skips.optional("numpy")
        return partial(torch.ones, size)
    def outputs(self): return self.call() + 1
    def time_it(self, *_): self.call()
    @figures.sampled("bytes")
    def track_noisy(self, size): return size

    @figures.attributes(params=[[5]], param_names=["n"], quick=[], gate=[{}], invalid=[],
                        multiprocess=[], judged="exact", floor=3)
    def track_own_grid(self, n): return n

class TooNew(Workload):
    def build(self): skips.api("torchrl", "Absent", since="99")
    def time_it(self): self.call()

class NotInstalled(Workload):
    def build(self): skips.optional("absent_package")
    def time_it(self): self.call()
"""
"""Uses each row of the tables in the release's docs/adding-a-benchmark.md."""


def recorded(name):
    return json.loads((DATA / f"{name}.json").read_text())


def ask(root, script, *arguments):
    """What a script prints, when run in a checkout."""
    command = [sys.executable, "-B", "-c", script, *arguments]
    return json.loads(subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True).stdout)


def prepare(project):
    """Gives a toy project its cases, and a repository whose hashes never change."""
    repo = Checkout(project.root.parent / "rl")
    repo.write("torchrl/__init__.py", "")
    repo.write("pyproject.toml", '[project]\ndependencies = ["tensordict==0.15.7"]\n')
    repo.write("version.txt", "0.15.0\n")
    repo.git("init", "--initial-branch=main", "--object-format=sha1")
    for day, (name, source) in enumerate(COMMITS.items(), start=1):
        repo.write("torchrl/work.py", source)
        repo.git("add", "--all")
        dates = {f"GIT_{role}_DATE": f"2026-01-0{day}T00:00Z" for role in ("AUTHOR", "COMMITTER")}
        repo.git("commit", "--no-gpg-sign", "-m", name, env=IDENTITY | dates)
        repo.git("tag", name)
    project.add_benchmarks(CASES)
    project.variables |= {"TORCHRL_REPO": str(repo.path), "TORCHRL_BENCH_RESULTS": "results"}
    return repo


def exit_codes(project):
    """Runs the commands, and then interrupts one."""
    codes = {}
    for command in COMMANDS:
        process = project.start("torchrl-bench", *command.split())
        print(f"$ {command}\n{process.communicate()[0]}")
        codes[command] = process.returncode
    started = project.root / "started"
    project.add_benchmarks(
        f"import time\ndef time_it(): open({str(started)!r}, 'w'); time.sleep(99)"
    )
    process = project.start("torchrl-bench", "gate", "base")
    try:
        wait_until(started.exists, seconds=600)
    finally:
        process.send_signal(signal.SIGINT)
    process.communicate()
    return codes | {"interrupted": process.returncode}


def documented_cases(project):
    """Runs the page's example and DOCUMENTED on real TorchRL. Returns what came of each case."""
    for module in (project.root / "benchmarks").glob("[!_]*.py"):
        module.unlink()
    shutil.copy(DATA / "example.py.txt", project.root / "benchmarks" / "example.py")
    project.add_benchmarks(DOCUMENTED)
    chosen = ("-b", r"\.time_|track_noisy|track_own_grid|^example.*track_operator_calls")
    listed = json.loads(project.bench("list", "--json", *chosen))
    project.asv("run", "v0.15.0^!", "--quick", *chosen)
    (file,) = project.root.glob("results/*/*-*.json")
    stored = figures(json.loads(file.read_text()))
    return {
        row["name"]: {"profile": row["profiles"][0], "measured": bool(stored.get(row["name"]))}
        for row in listed
        if "'cuda'" not in row["name"]
    }


def _save(name, value, depth=1):
    def lines(value, depth):
        if not depth or not isinstance(value, dict):
            return json.dumps(value)
        rows = (f"{json.dumps(key)}: {lines(inner, depth - 1)}" for key, inner in value.items())
        return "{\n" + ",\n".join(rows) + "\n}"

    (DATA / f"{name}.json").write_text(lines(value, depth) + "\n")


def _copy_of(release, folder, variables):
    root = folder / "bench"
    shutil.copytree(release, root, ignore=shutil.ignore_patterns(".*", "results"))
    variables |= {"PYTHONPATH": str(root), "HOME": str(folder), "TORCHRL_BENCH_MACHINE": "release"}
    return Project(root, variables)


def record(release, scratch):
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir()
    _save("interface", ask(release, INTERFACE), depth=2)
    by_grid = {}
    for benchmark, grid in ask(release, GRIDS).items():
        owner, _, method = benchmark.rpartition(".")
        by_grid.setdefault((owner, json.dumps(grid)), []).append(method)
    _save("cases", {f"{o}.{'|'.join(m)}": json.loads(grid) for (o, grid), m in by_grid.items()})
    shutil.copy(release / "asv.conf.json", DATA)

    toy = Toy(scratch / "toy")
    toy.create()
    cache = {"TORCHRL_BENCH_CACHE": str(scratch / "cache")}
    project = _copy_of(release, scratch / "on-toy", toy.variables | cache)
    for module in (project.root / "benchmarks").rglob("[!_]*.py"):
        if module.name != "skips.py":
            module.unlink()
    prepare(project)
    _save("exit-codes", exit_codes(project))
    for name in "reports", "gate-shards", "results", "shards":
        pages = shutil.ignore_patterns("*.md", "*.html", ".*")
        shutil.copytree(project.root / name, DATA / "wrote" / name, ignore=pages)

    page = (release / "docs" / "adding-a-benchmark.md").read_text()
    (DATA / "example.py.txt").write_text(re.findall(r"(?s)```python\n(.*?)```", page)[0])
    project = _copy_of(release, scratch / "real", {"TORCHRL_BENCH_CACHE": str(paths.cache())})
    _save("documented-cases", documented_cases(project))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(sys.argv[1]).resolve(), Path(scratch))
