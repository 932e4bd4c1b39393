"""Runs the gate on a project, for both front ends."""

import traceback
from dataclasses import replace

from ..base.errors import BenchError, explain
from ..gate.outcome import Outcome
from ..gate.run import Request, run
from ..repo.source import RELEASES
from .project import Project


def run_gate(project: Project, request: Request) -> Outcome:
    """Never raises for a bad run: exit code 1 must only ever mean a regression."""
    try:
        if request.head is None and project.location == RELEASES:
            raise BenchError("The releases have no uncommitted work. Name your clone with --repo.")
        outcome = run(project.workbench(), request)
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
