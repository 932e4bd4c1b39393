"""Runs the gate on a project, for both front ends."""

import traceback
from dataclasses import replace

from ..base.errors import BenchError, explain
from ..gate.engine import Gate, Request
from ..gate.outcome import Outcome
from ..repo.source import RELEASES
from .project import Project


def make_gate(project: Project) -> Gate:
    bench = project.workbench()
    return Gate(bench.builder, bench.suite, bench.variables)


def run_gate(project: Project, request: Request) -> Outcome:
    """Never raises for a bad run: exit code 1 must only ever mean a regression."""
    try:
        if request.head is None and project.location == RELEASES:
            raise BenchError("The releases have no uncommitted work. Name your clone with --repo.")
        outcome = make_gate(project).run(request)
    except (BenchError, OSError) as error:
        return Outcome(request.factor, error=explain(error))
    except Exception:
        return Outcome(request.factor, error=f"A bug in torchrl-bench:\n{traceback.format_exc()}")
    stale = ("The repository could not be fetched: branch names may stand for older commits.",)
    return replace(
        outcome,
        variables=project.reproducing_variables(),
        notes=stale * project.history.stale + outcome.notes,
    )
