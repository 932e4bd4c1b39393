"""`torchrl-bench calibrate`."""

import argparse
import json
import logging
from pathlib import Path

from ..base import output, paths, scratch, store
from ..base.errors import BenchError
from ..base.progress import Terminal
from ..calibration import summary, trials
from ..calibration.commits import ScratchRepo
from ..calibration.experiments import Experiments
from ..calibration.trials import SIZES, Record, Trial
from ..measure.workbench import Workbench
from ..project import Project, config
from .commands import SET_UP, Commands

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    parser = commands.add(
        "calibrate",
        SET_UP,
        "Measure the gate's false alarms and catches on this machine.",
        ("repo", "python", "offline", "jobs"),
    )
    option = parser.add_argument
    option("--only", action="append", choices=list(SIZES), help="one experiment; may be repeated")
    option(
        "--runs",
        type=int,
        default=20,
        help="the most gate runs of each experiment (default: 20). 100 takes all",
    )
    option("--stock-runs", type=int, default=10, help="runs of stock asv (default: 10)")
    option("--device", choices=("cpu", "cuda"), default="cpu", help="of the cases (default: cpu)")
    option(
        "--log",
        default="calibration.jsonl",
        metavar="FILE",
        help="a line for each run. Logged runs are not repeated (default: %(default)s)",
    )
    option("--table", action="store_true", help="only print the table of the log so far")
    parser.set_defaults(run=_calibrate)


def _read(file: Path) -> dict[Trial, Record]:
    try:
        records = list(map(json.loads, file.read_text().splitlines() if file.exists() else []))
        if all("exit_code" in record for record in records):
            return {Trial(r["experiment"], r["tool"], r["serial"]): r for r in records}
    except (ValueError, KeyError, TypeError):
        pass
    raise BenchError(
        f"{file} is no calibration log of this version, or its last line is cut. Remove that "
        "line, or give --log another file."
    )


def _conditions(project: Project, bench: Workbench, device: str) -> str:
    code = [store.digest(root, root.rglob("*.py")) for root in (paths.PACKAGE, bench.suite)]
    commit, runtime = bench.builder.repo.commit("HEAD"), bench.builder.runtime.path.name
    return store.key(code, commit, runtime, project.machine_name, device)


def _run(args: argparse.Namespace, file: Path) -> None:
    records, project = _read(file), Project.open(args.settings)
    bench = project.workbench()
    source, conditions = bench.builder.repo, _conditions(project, bench, args.device)
    if any(record.get("conditions") != conditions for record in records.values()):
        raise BenchError(
            f"{file} holds runs of another gate, suite, commit, torch, device or machine. "
            "Give --log another file."
        )
    wanted = trials.in_order(args.only or list(SIZES), args.runs, args.stock_runs)
    if not (pending := [trial for trial in wanted if trial not in records]):
        return
    file.touch()
    with scratch.folder() as folder:
        commits = ScratchRepo.create(folder / "torchrl", source, source.commit("HEAD"))
        experiments = Experiments(bench, commits, config.find(), args.device)
        for number, trial in enumerate(pending, 1):
            log.info("Run %d of %d: %s, %s", number, len(pending), trial.experiment, trial.tool)
            record = experiments.run(trial) | {"conditions": conditions}
            log.info("  %(function)s: exit %(exit_code)d after %(seconds).0f s", record)
            output.write(file, f"{file.read_text()}{json.dumps(record)}\n")


def _calibrate(args: argparse.Namespace) -> int:
    if args.runs < 1 or args.stock_runs < 0:
        raise BenchError("--runs must be at least 1, and --stock-runs at least 0.")
    file = paths.from_user(args.log)
    if not args.table:
        _run(args, file)
    Terminal().say(summary.table(list(_read(file).values())) or f"{file} holds no runs.")
    return 0
