"""`torchrl-bench calibrate`."""

import argparse
import json
import logging
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ..base import paths, store
from ..base.errors import BenchError
from ..calibration.commits import ScratchRepo
from ..calibration.experiments import PLANTED, TWO_INSTALLS, Experiments, Record, Trial
from ..calibration.plants import FAULTS
from ..measure.workbench import Workbench
from ..project import Project
from .commands import (
    SET_UP,
    Commands,
)

log = logging.getLogger(__name__)

_EXPERIMENTS = ("no-op", "strict-no-op", TWO_INSTALLS, *PLANTED, *FAULTS, "whole-profile", "speed")


def register(commands: Commands) -> None:
    parser = commands.add(
        "calibrate",
        SET_UP,
        "Measure the gate's false alarms and catches on this machine.",
        ("repo", "python", "offline", "jobs"),
    )
    option = parser.add_argument
    option("--only", action="append", choices=_EXPERIMENTS, help="one experiment; may be repeated")
    option("--runs", type=int, default=20, help="gate runs of each experiment (default: 20)")
    option("--stock-runs", type=int, default=10, help="runs of stock asv (default: 10)")
    option("--device", choices=("cpu", "cuda"), default="cpu", help="of the cases (default: cpu)")
    option(
        "--log",
        default="calibration.jsonl",
        metavar="FILE",
        help="one line a run; runs that it holds are not repeated (default: %(default)s)",
    )
    parser.set_defaults(run=_calibrate)


def _experiments(args: argparse.Namespace, bench: Workbench) -> list[str]:
    # The whole profile holds both devices, and the core cases are for the CPU.
    names = args.only or (_EXPERIMENTS if args.device == "cpu" else _EXPERIMENTS[:-2])
    if not bench.builder.runtime.is_existing:
        return list(names)
    if TWO_INSTALLS in (args.only or ()):
        raise BenchError(
            f"{TWO_INSTALLS} copies the environment that torchrl-bench installs. Leave out "
            "--python, or compare two of your own with `gate --base-python --head-python`."
        )
    return [name for name in names if name != TWO_INSTALLS]


def _trials(args: argparse.Namespace, bench: Workbench) -> Iterator[Trial]:
    stock = min(args.runs, args.stock_runs)
    for experiment in _experiments(args, bench):
        counts = {
            **{fault: {"gate": min(args.runs, 4)} for fault in FAULTS},
            "strict-no-op": {"gate": 2 * args.runs},
            TWO_INSTALLS: {"gate": args.runs},
            "whole-profile": {"gate": min(args.runs, 3)},
            "speed": {"gate": 1},
        }.get(experiment, {"gate": args.runs, "stock": stock})
        for serial in range(max(counts.values())):
            yield from (Trial(experiment, tool, serial) for tool in counts if serial < counts[tool])


def _read(file: Path) -> dict[Trial, Record]:
    try:
        records = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return {Trial(r["experiment"], r["tool"], r["serial"]): r for r in records}
    except (ValueError, KeyError, TypeError):
        raise BenchError(
            f"{file} is no calibration log, or its last line is cut. Remove that line, or give "
            "--log another file."
        ) from None


def _conditions(bench: Workbench, args: argparse.Namespace) -> str:
    code = [store.digest(root, root.rglob("*.py")) for root in (paths.PACKAGE, bench.suite)]
    commit, runtime = bench.builder.repo.commit("HEAD"), bench.builder.runtime.path.name
    machine = Project.open(args.settings).machine_name
    return store.key(code, commit, runtime, machine, args.device)


def _calibrate(args: argparse.Namespace) -> int:
    if args.runs < 1 or args.stock_runs < 0:
        raise BenchError("--runs must be at least 1, and --stock-runs at least 0.")
    file = paths.from_user(args.log)
    records = _read(file)
    bench = Project.open(args.settings).workbench()
    source, conditions = bench.builder.repo, _conditions(bench, args)
    if any(record.get("conditions") != conditions for record in records.values()):
        raise BenchError(
            f"{file} holds runs of another gate, suite, commit, torch, device or machine. "
            "Give --log another file."
        )
    if pending := [trial for trial in _trials(args, bench) if trial not in records]:
        with tempfile.TemporaryDirectory() as scratch, file.open("a") as stream:
            commits = ScratchRepo.create(Path(scratch, "torchrl"), source, source.commit("HEAD"))
            for number, trial in enumerate(pending, 1):
                log.info("Run %d of %d: %s, %s", number, len(pending), trial.experiment, trial.tool)
                result = Experiments(bench, commits, args.device).run(trial)
                records[trial] = {
                    **asdict(trial),
                    "busy": trial.busy,
                    "conditions": conditions,
                    **result,
                }
                print(json.dumps(records[trial]), file=stream, flush=True)
    # scipy.stats takes a second to import, which other commands should not pay.
    from ..calibration import summary

    print(summary.table(list(records.values())))
    return 0
