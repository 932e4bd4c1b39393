"""The trials of a calibration. Each returns a record of what the gate, or stock asv, said."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from ..base import settings, shell
from ..base.errors import BenchError
from ..environments.existing import ExistingRuntime
from ..gate import run as gate
from ..gate.outcome import Outcome
from ..gate.request import Request
from ..measure.tally import CaseResult
from ..measure.workbench import Workbench
from ..repo import releases
from ..stats.decision import DEFAULT_FACTOR, Verdict
from ..suite import catalog
from . import cases, neighbour, second_install
from .cases import Target
from .commits import ScratchRepo
from .plants import FAULTS, Fault

Record = dict[str, Any]

TWO_INSTALLS = "two-installs"
STRICT_FACTOR = 1.02
PLANTED = {
    "planted-10": (1.10, DEFAULT_FACTOR),
    "planted-5": (1.05, STRICT_FACTOR),
    "planted-3": (1.03, STRICT_FACTOR),
}
"""The planted ratio, and the factor that the gate is given."""


@dataclass(frozen=True)
class Trial:
    experiment: str
    tool: str
    """`gate`, or `stock` for asv's own continuous."""
    serial: int

    @property
    def busy(self) -> bool:
        """Whether a busy neighbour runs: every other trial, shifted after ten for balance."""
        return self.experiment != "speed" and (self.serial + self.serial // 10) % 2 == 1


@dataclass(frozen=True)
class Experiments:
    bench: Workbench
    """The workbench of the repository that the user chose."""
    scratch: ScratchRepo
    device: str = "cpu"

    def run(self, trial: Trial) -> Record:
        if trial.experiment == "speed":
            return self._speed(trial)
        target = cases.TARGETS[trial.serial % len(cases.TARGETS)]
        request = self._request(trial, target)
        load = neighbour.busy() if trial.busy else nullcontext()
        two = trial.experiment == TWO_INSTALLS
        sides = second_install.as_head(self.bench) if two else nullcontext(self.bench)
        with sides as chosen, _installed(chosen, self.scratch, request) as bench, load:
            if trial.tool == "stock":
                return self._stock(request)
            outcome = _run(bench, request)
        record = _record(outcome)
        if trial.experiment in PLANTED:
            (name,) = self._on_device([target.case])
            result = next(result for result in outcome.results if result.case.name == name)
            if result.verdict is Verdict.SKIPPED:
                # A machine without the simulator has not missed the slowdown.
                return record | {"skipped": True}
            top = [growth.name for growth in result.causes.functions[:3]] if result.causes else []
            record |= {"caught": result.verdict is Verdict.SLOWER, "function": target.function}
            record |= {"top": top, "ratio": result.interval and round(result.interval.ratio, 4)}
        if fault := FAULTS.get(trial.experiment):
            record |= {"found": [_found(result, fault) for result in outcome.results]}
        return record

    def _on_device(self, names: Sequence[str]) -> list[str]:
        return cases.on_device(names, self.device, catalog.load(self.bench.suite))

    def _request(self, trial: Trial, target: Target) -> Request:
        base, serial, name = self.scratch.base, trial.serial, trial.experiment
        fixed_set = self._on_device(cases.FIXED_SET)
        ten = self._on_device([target.case for target in cases.TARGETS])
        if name == "whole-profile":
            return Request(base, self.scratch.no_op(serial))
        if name == "no-op":
            return Request(base, self.scratch.edit(target, serial), "full", fixed_set)
        if name == TWO_INSTALLS:
            return Request(base, base, "full", ten)
        if name == "strict-no-op":
            return Request(base, self.scratch.edit(target, serial), "full", ten, STRICT_FACTOR)
        # A case's verdict depends on the others only through their number, hence `part_of`.
        if fault := FAULTS.get(name):
            targets = cases.FAULT_TARGETS
            functions = [t.constructor if fault.in_constructor else t.function for t in targets]
            head = self.scratch.plant(functions, fault.code, serial)
            names = self._on_device([target.case for target in targets])
            return Request(base, head, "full", names, part_of=len(fixed_set))
        ratio, factor = PLANTED[name]
        head = self.scratch.slowdown(target.function, ratio, serial)
        if name == "planted-3":
            return Request(base, head, "full", ten, factor)
        names = self._on_device([target.case])
        return Request(base, head, "full", names, factor, part_of=len(fixed_set))

    def _same_runtime(self) -> list[str]:
        runtime = self.bench.builder.runtime
        flags = [f"--python={runtime.python}"] if isinstance(runtime, ExistingRuntime) else []
        return flags + ([f"--offline={runtime.prepared.folder}"] if runtime.prepared else [])

    def _stock(self, request: Request) -> Record:
        variables = {
            settings.REPO: str(self.scratch.repo.path),
            settings.PREFIX + "RESULTS": str(self.scratch.repo.path.with_name("results")),
            settings.PREFIX + "PROFILE": request.profile,
            settings.PREFIX + "STOCK_CONTINUOUS": "1",
        }
        command = [*shell.python_module(sys.executable, "torchrl_bench"), *self._same_runtime()]
        command += ["asv", "continuous"]
        command += ["--factor", str(request.factor), request.base, str(request.head)]
        command += [f"--bench={pattern}" for pattern in request.patterns]
        started = time.monotonic()
        done = subprocess.run(
            command, env=shell.clean_environment() | variables, capture_output=True, text=True
        )
        if "SIGNIFICANTLY" not in done.stdout:
            raise BenchError(f"Stock asv gave no verdict:\n{shell.tail(done.stdout + done.stderr)}")
        return {
            "failed": done.returncode != 0,
            "caught": bool(re.search(r"^\| \+ ", done.stdout, re.MULTILINE)),
            "seconds": round(time.monotonic() - started, 1),
        }

    def _speed(self, trial: Trial) -> Record:
        """Times a run on the release whose own suite is the baseline."""
        source, core = releases.repository(), cases.upstream_core(catalog.load(self.bench.suite))
        commit = source.commit(cases.CORE_RELEASE)
        compiled = {test: name for test, name in core.items() if "compiled" in name}
        folder = self.scratch.repo.path.with_name(f"speed-{trial.serial}")
        scratch = ScratchRepo.create(folder, source, commit)
        request = Request(scratch.base, scratch.no_op(trial.serial), "full", list(core.values()))
        with _installed(self.bench, scratch, request) as bench:
            warm_up = replace(request, patterns=list(compiled.values()), factor=2)
            _run(bench, warm_up)
            return _record(_run(bench, request))


@contextmanager
def _installed(bench: Workbench, scratch: ScratchRepo, request: Request) -> Iterator[Workbench]:
    """Installs both commits ahead of the timing, and removes head, which is never used again."""
    before, after = (replace(builder, repo=scratch.repo) for builder in bench.builders)
    bench = replace(bench, builder=after, base_builder=bench.base_builder and before)
    _, head = bench.subjects(request.base, str(request.head))
    try:
        yield bench
    finally:
        shutil.rmtree(head.path)


def _run(bench: Workbench, request: Request) -> Outcome:
    outcome = gate.run(bench, request)
    failing = [result.note for result in outcome.having(Verdict.FAILING)]
    if problem := outcome.error or outcome.head_error or "".join(failing[:1]):
        raise BenchError(f"A calibration run could not measure:\n{problem}")
    return outcome


def _found(result: CaseResult, fault: Fault) -> str:
    """`named` if the case fails the gate with the fault's kind, `caught` without, or `missed`."""
    if result.verdict not in (Verdict.SLOWER, Verdict.BROKEN):
        return "missed"
    kinds = [cost.kind for cost in result.hidden_costs]
    named = fault.kind in kinds if fault.kind else result.verdict is Verdict.BROKEN
    return "named" if named else "caught"


def _record(outcome: Outcome) -> Record:
    return {
        "failed": outcome.verdict != "pass",
        "seconds": round(outcome.seconds, 1),
        "cases": {
            result.case.name: [result.verdict, *(round(value, 4) for value in result.log_ratios)]
            for result in outcome.results
        },
    }
