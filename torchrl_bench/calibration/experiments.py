"""The trials of a calibration. Each returns a record of what the gate, or stock asv, said."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from ..base import settings, shell
from ..base.errors import BenchError
from ..gate.engine import Gate, Request
from ..gate.outcome import Outcome
from ..repo import releases
from ..stats.decision import DEFAULT_FACTOR, Verdict
from ..suite import catalog
from . import cases, neighbour, upstream
from .commits import Workshop

Record = dict[str, Any]

PLANTED = {"planted-10": (1.10, DEFAULT_FACTOR), "planted-5": (1.05, 1.02)}
"""The planted ratio, and the factor that the gate is given."""


@dataclass(frozen=True)
class Trial:
    experiment: str
    tool: str
    """`gate`, `stock` for asv's own continuous, or `upstream` for TorchRL's suite."""
    serial: int

    @property
    def busy(self) -> bool:
        """Every other run, shifted after ten so that each target meets both conditions."""
        return self.experiment != "speed" and (self.serial + self.serial // 10) % 2 == 1


@dataclass(frozen=True)
class Laboratory:
    gate: Gate
    """On the repository that the user chose."""
    workshop: Workshop

    def run(self, trial: Trial) -> Record:
        if trial.experiment == "speed":
            return self._speed(trial)
        target = cases.TARGETS[trial.serial % len(cases.TARGETS)]
        request = self._request(trial, target)
        load = neighbour.busy() if trial.busy else nullcontext()
        with _installed(self.gate, self.workshop, request) as gate, load:
            if trial.tool == "stock":
                return self._stock(request)
            outcome = _run(gate, request)
        record = _record(outcome)
        if trial.experiment in PLANTED:
            result = next(result for result in outcome.results if result.case.name == target.case)
            top = [growth.name for growth in result.causes.functions[:3]] if result.causes else []
            record |= {"caught": result.verdict is Verdict.SLOWER, "function": target.function}
            record |= {"top": top, "ratio": result.interval and round(result.interval.ratio, 4)}
        return record

    def _request(self, trial: Trial, target: cases.Target) -> Request:
        base = self.workshop.base
        if trial.experiment not in PLANTED:
            patterns = cases.FIXED_SET if trial.experiment == "no-op" else ()
            return Request(base, self.workshop.no_op(trial.serial), patterns=patterns)
        ratio, factor = PLANTED[trial.experiment]
        head = self.workshop.slowdown(target.function, ratio, trial.serial)
        # A case's verdict depends on the others only through their number.
        count = len(cases.FIXED_SET)
        return Request(base, head, patterns=[target.case], factor=factor, part_of=count)

    def _stock(self, request: Request) -> Record:
        variables = {
            settings.REPO: str(self.workshop.repo.path),
            settings.PREFIX + "RESULTS": str(self.workshop.repo.path.with_name("results")),
            settings.PREFIX + "PROFILE": "gate",
            settings.PREFIX + "STOCK_CONTINUOUS": "1",
        }
        command = [sys.executable, "-P", "-m", "torchrl_bench", "asv", "continuous"]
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
        """On the release whose own suite is the yardstick."""
        source, core = releases.repository(), cases.upstream_core(catalog.load(self.gate.suite))
        commit = source.commit(upstream.RELEASE)
        compiled = {test: name for test, name in core.items() if "compiled" in name}
        if trial.tool == "upstream":
            build = replace(self.gate.builder, repo=source).build(commit)
            if trial.serial == 0:
                upstream.time_one_pass(build, compiled)  # Fills the compiler's cache.
            return {"seconds": round(upstream.time_one_pass(build, core), 1)}
        folder = self.workshop.repo.path.with_name(f"speed-{trial.serial}")
        workshop = Workshop.create(folder, source, commit)
        request = Request(workshop.base, workshop.no_op(trial.serial), "full", list(core.values()))
        with _installed(self.gate, workshop, request) as gate:
            warm_up = replace(request, patterns=list(compiled.values()), factor=2)
            _run(gate, warm_up)
            return _record(_run(gate, request))


@contextmanager
def _installed(gate: Gate, workshop: Workshop, request: Request) -> Iterator[Gate]:
    """Installs both commits ahead of the timing, and removes head, which is never used again."""
    builder = replace(gate.builder, repo=workshop.repo)
    builder.build(request.base)
    head = builder.build(str(request.head))
    try:
        yield replace(gate, builder=builder)
    finally:
        shutil.rmtree(head.path)


def _run(gate: Gate, request: Request) -> Outcome:
    outcome = gate.run(request)
    failing = [result.note for result in outcome.having(Verdict.FAILING)]
    if problem := outcome.error or outcome.head_error or "".join(failing[:1]):
        raise BenchError(f"A calibration run could not measure:\n{problem}")
    return outcome


def _record(outcome: Outcome) -> Record:
    return {
        "failed": outcome.verdict != "pass",
        "seconds": round(outcome.seconds, 1),
        "cases": {
            result.case.name: [result.verdict, *(round(value, 4) for value in result.log_ratios)]
            for result in outcome.results
        },
    }
