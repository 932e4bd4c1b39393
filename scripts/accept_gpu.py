"""Accepts a GPU: checks the CUDA cases and their host syncs, and measures the gate's error rates.

The most valuable steps come first. Each is logged as it ends, and the same command resumes.
Exit codes: 0: accepted. 1: something failed. 2: an error. 3: there are steps left.
"""

import argparse
import functools
import json
import logging
import os
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchrl_bench.base import paths, settings, shell, store
from torchrl_bench.base.errors import BenchError
from torchrl_bench.calibration import summary
from torchrl_bench.calibration.commits import ScratchRepo
from torchrl_bench.calibration.experiments import Experiments
from torchrl_bench.calibration.plants import FAULTS
from torchrl_bench.calibration.trials import HARMLESS, SLOWDOWN, Record, Trial
from torchrl_bench.phrases import amounts
from torchrl_bench.process import launcher
from torchrl_bench.process.launcher import Launcher
from torchrl_bench.process.processes import ProcessFailure
from torchrl_bench.project import Project, config
from torchrl_bench.suite import catalog
from torchrl_bench.suite.catalog import Case

Step = tuple[str, Callable[[], Record]]
_LONGEST_STEP = 540
_RUNS = 20


class _TooLong(BaseException):
    pass


def _ask(side: Launcher, function: str, case: Case, on_gpu: bool) -> Any:
    with side.worker(on_gpu) as process:
        process.call_named("site.addsitedir", str(paths.PROJECT / "tests"))
        name = f"workload_checks.{function}"
        return process.call_named(name, str(paths.SUITE), case.asv_id, timeout=_LONGEST_STEP)


def _steps(side: Launcher, experiments: Experiments, pretend: bool) -> Iterator[Step]:
    cases = {case.name: case for case in catalog.load(paths.SUITE)}
    suffix = "_on_pretend_gpu" * pretend

    def check(case: Case) -> Record:
        return {"skipped": _ask(side, "check" + suffix, case, not pretend)}

    def syncs(case: Case) -> Record:
        counted = _ask(side, "host_syncs", cases[case.name.replace("'cuda'", "'cpu'")], False)
        return {"counted": counted, "real": _ask(side, "host_syncs" + suffix, case, not pretend)}

    def of_cases(profile: str) -> Iterator[Step]:
        for case in (c for c in cases.values() if c.cuda and c.profiles[0] == profile):
            if case.measure == "time":
                yield f"check {case.name}", functools.partial(check, case)
                counter = replace(case, benchmark=f"{case.workload[0]}.track_host_syncs")
                if {counter.name, counter.name.replace("'cuda'", "'cpu'")} <= cases.keys():
                    yield f"syncs {counter.name}", functools.partial(syncs, cases[counter.name])

    def of_trials(names: list[str], serials: range) -> Iterator[Step]:
        for trial in (Trial(name, "gate", serial) for serial in serials for name in names):
            yield (
                f"trial {trial.experiment} {trial.serial}",
                functools.partial(experiments.run, trial),
            )

    yield from of_cases("quick")
    yield from of_trials([SLOWDOWN, HARMLESS], range(1))
    yield from of_cases("gate")
    yield from of_trials([SLOWDOWN, HARMLESS], range(1, _RUNS))
    yield from of_trials(list(FAULTS), range(1))
    yield from of_cases("full")


def _taken(step: Callable[[], Record]) -> Record:
    def stop(*_: object) -> None:
        raise _TooLong

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(_LONGEST_STEP)
    try:
        return step()
    except _TooLong:
        return {"error": f"It took more than {_LONGEST_STEP} s."}
    except (ProcessFailure, BenchError) as error:
        last = shell.tail(str(error), 1)
        is_skip = ".Skip: " in last and "pretend GPU" not in str(error)
        return (
            {"skipped": last.partition(": ")[2]} if is_skip else {"error": shell.tail(str(error))}
        )
    finally:
        signal.alarm(0)


def _problem(record: Record) -> str:
    if record.get("skipped"):
        return ""
    if record.get("counted") != record.get("real"):
        return f"{record['counted']} counted, {record['real']} real"
    if record.get("experiment") == HARMLESS and record["exit_code"] == 1:
        return "a false alarm"
    return shell.tail(record.get("error", ""), 1) or "missed" * (record.get("caught") is False)


def _figures(machine: str, records: dict[str, Record], left: int) -> str:
    def row(title: str, kind: str) -> str:
        found = [record for name, record in records.items() if name.startswith(kind)]
        words = Counter("skip" if r.get("skipped") else bool(_problem(r)) for r in found)
        return f"| {title} | {words[False]} of {len(found) - words['skip']} | {words['skip']} |"

    trials = [record for record in records.values() if "experiment" in record]
    lines = [
        f"{machine}. {len(records)} steps are done, and {left} are left.\n",
        "| | right | skipped |\n|---|---|---|",
        row("outputs of CUDA cases", "check"),
        row("host syncs counted on the CPU, against the GPU's", "syncs"),
        f"\n{summary.table(trials)}\n" if trials else "",
        *(f"- `{name}`: `{text}`" for name, r in records.items() if (text := _problem(r))),
    ]
    return "\n".join(lines) + "\n"


def _accept(args: argparse.Namespace) -> int:
    # The node's own tensordict, if it has one, may be for another TorchRL.
    os.environ[settings.PREFIX + "TENSORDICT"] = "pinned"
    chosen = replace(settings.current(), repo="releases", python=args.python, offline=args.offline)
    bench = Project.open(chosen).workbench()
    if not (args.pretend or bench.builder.runtime.has_gpu):
        raise BenchError("This torch sees no GPU. --pretend tries the steps without one.")
    source, log = bench.builder.repo, args.out / "steps.json"
    with (
        tempfile.TemporaryDirectory() as scratch,
        launcher.launch(bench.builder.build(source.commit("HEAD")), paths.SUITE) as side,
    ):
        machine = ", ".join(["A pretend GPU"] * args.pretend + amounts.loaded(side.versions))
        stored: Record = (
            json.loads(log.read_text()) if log.exists() else {"on": machine, "steps": {}}
        )
        if stored["on"] != machine:
            raise BenchError(f"{log} is of {stored['on']}. Give --out another folder.")
        commits = ScratchRepo.create(Path(scratch, "torchrl"), source, source.commit("HEAD"))
        experiments = Experiments(bench, commits, config.find(), "cpu" if args.pretend else "cuda")
        records: dict[str, Record] = stored["steps"]
        pending = [
            s for s in dict(_steps(side, experiments, args.pretend)).items() if s[0] not in records
        ]
        left = len(pending)
        for name, step in [step for step in pending if args.only in step[0]][: args.steps]:
            records[name], left = _taken(step), left - 1
            print(name, _problem(records[name]) or "ok", flush=True)
            store.write(log, json.dumps(stored))
            store.write(args.out / "figures.md", _figures(machine, records, left))
    print(_figures(machine, records, left))
    return 1 if any(map(_problem, records.values())) else 3 if left else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--python", help="the node's, which has torch")
    option("--offline", help="a prepared folder")
    option("--out", type=Path, default=Path("gpu-figures"), help="gets steps.json and figures.md")
    option("--steps", type=int, help="stop after so many")
    option("--only", default="", metavar="TEXT", help="the steps whose name holds this text")
    option("--pretend", action="store_true", help="use the pretend GPU")
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _accept(parser.parse_args())
    except KeyboardInterrupt:
        return 3
    except (BenchError, ProcessFailure, OSError) as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
