"""Runs the gate on a project, for both front ends."""

import traceback
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace

from ..base.errors import BenchError, explain
from ..coverage.run import footprints
from ..gate import identical
from ..gate.outcome import Outcome
from ..gate.request import Request
from ..gate.run import run
from ..measure import engine
from ..measure.sides.lanes import ImportFailure
from ..process.launcher import EarlyRoot, Host
from ..repo.source import RELEASES
from ..suite import selection
from ..suite.thresholds import Thresholds
from . import variants
from .project import Project

_STALE = "The repository could not be fetched: branch names may stand for older commits."


def run_gate(project: Project, request: Request) -> Outcome:
    """The gate's outcome. Errors are returned in it, since exit code 1 must mean a regression."""
    notes: tuple[str, ...] = ()
    variables: dict[str, str] = {}
    try:
        if request.head is None and project.location == RELEASES:
            raise BenchError("The releases have no uncommitted work. Name your clone with --repo.")
        project.listed_on = request.base, request.head
        notes, variables = (_STALE,) * project.history.stale, project.reproducing_variables()
        with _early_root(project, request) as early:
            outcome = _outcome(project, request, early)
    except (BenchError, OSError) as error:
        outcome = Outcome(request.factor, strict=request.strict, error=explain(error))
    except Exception:
        outcome = Outcome(
            request.factor, error=f"A bug in torchrl-bench:\n{traceback.format_exc()}"
        )
    return replace(outcome, variables=variables, notes=notes + outcome.notes)


def _early_root(project: Project, request: Request) -> AbstractContextManager[EarlyRoot | None]:
    """Starts importing torch in the background while cases are listed and commits are built."""
    # That process would read the manifest of a user's suite, which is not written yet.
    if project.own_suite or any(request.variants):
        return nullcontext()
    if not (runtime := project.environment.runtime_if_installed):
        return nullcontext()
    return closing(EarlyRoot(Host(runtime, project.suite, project.environment.variables)))


def _outcome(project: Project, request: Request, early: EarlyRoot | None) -> Outcome:
    # A user's suite is listed in head's environment, which with a variant does not exist yet.
    listable = not (project.own_suite and any(request.variants))
    cases = project.cases(request.profile, request.patterns) if listable else []
    cases = selection.without_second_sizes(cases, request.patterns)
    request = replace(request, thresholds=_thresholds(project, request.base))
    if not any(request.variants):
        request = replace(request, resolved=request.commits(project.history.repository))
    if same := identical.outcome(project.history.repository, cases, request):
        return same
    bench = variants.workbench(project, *request.variants, request.base, request.head)
    return run(replace(bench, early_root=early), request)


def trace_head(project: Project, request: Request) -> None:
    """Traces the cases on head and caches that, for a later gate that has head as its base."""
    project.listed_on = request.base, request.head
    bench = variants.workbench(project, *request.variants, request.base, request.head)
    cases = engine.reported(bench.select(request.profile, request.patterns))
    _, head = request.commits(bench.repo)
    try:
        footprints(bench, bench.builder.build(head.hash), cases)
    except ImportFailure as failure:
        raise BenchError(f"Head does not import:\n{failure}") from None


def _thresholds(project: Project, base: str) -> Thresholds:
    """The factors from base, and the accepted steps from the main branch.

    Base's own file cannot accept a step, since it cannot name a later commit.
    """
    known, main = project.thresholds(base), project.history.branches()[0]
    # In a fork, the local main may be the pull request, and base the upstream's main.
    if base.endswith(("/main", "/master")):
        return known
    # A branch of any other name may be the pull request, which must not accept its own steps.
    if main not in ("main", "master", "origin/main"):
        return known
    return replace(project.thresholds(main), factors=known.factors)
