"""`asv run` as a paired history run."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from asv.environment import get_environments
from asv.repo import get_repo

from ..base import scratch
from ..base.errors import BenchError
from ..base.progress import Terminal
from ..history import ranges, results_folder, showing
from ..history import run as history
from ..history.recorder import Mode
from ..history.stored import Series
from ..history.timeline import Timeline
from ..project import Project, running
from ..repo.git import evenly_spaced
from ..suite import catalog, selection
from .asv_environments import project_of
from .continuous import log_plainly

log = logging.getLogger(__name__)

_FAILED = 2
_IGNORED = {
    "attribute": "--attribute is ignored, but for timeout: pairs go on until a ratio is precise",
    "append_samples": "--append-samples only records them: each figure rests on one run's pairs",
    "profile": "--profile is ignored: each step gets its causes, and `asv profile` takes one case",
    "durations": "--durations is ignored: cases run in rounds, several at once",
    "interleave_rounds": "--interleave-rounds is ignored: each commit takes turns with a reference",
    "launch_method": "--launch-method is ignored: memory figures depend on how processes start",
    "parallel": "--parallel is ignored: a build beside a measurement would disturb it",
}


def run(_: Callable[..., Any], conf: Any, args: Any) -> int:
    project, attributes = project_of(conf), dict(args.attribute or {})
    if cores := attributes.pop("cpu_affinity", None):
        os.sched_setaffinity(0, cores)
    timeout = attributes.pop("timeout", None)
    given = vars(args) | {"attribute": attributes, "parallel": args.parallel != 1}
    log_plainly()
    for option in filter(given.get, _IGNORED):
        log.warning(_IGNORED[option])
    if args.bench == ["just-discover"]:
        project.list_benchmarks(project.results(project.history.name))
        return 0
    request = history.Request(
        range=_range(project, args),
        steps=None,
        since=None,
        profile=project.settings.profile,
        patterns=args.bench or (),
        quick=args.quick,
        carries=not project.settings.no_carry,
    )
    if not project.own_suite:
        # A bad pattern fails here, before anything is installed.
        selection.select(catalog.load(project.suite), request.profile, request.patterns)
    if not (environments := list(get_environments(conf, args.env_spec))):
        raise BenchError("No environment is selected. Check -E and the matrix of asv.conf.json.")
    # Resolve the range once, as stdin cannot be read twice. Only NEW differs by environment.
    commits = None if request.range == "NEW" else _commits(project, request.range, args)
    failures = []
    for environment in environments:
        project.environment = environment.environment
        failures.append(_measure(project, request, commits, args, timeout))
    if set(failures) == {None}:
        raise BenchError("No commit is selected: there is none newer than the results.")
    return _FAILED if any(failures) else 0


def _range(project: Project, args: Any) -> str | None:
    repo = project.history.repository
    if not args.set_commit_hash:
        ranges.check(repo, args.range)
        return args.range and str(args.range)
    # In stock asv the option only labels what is installed. Here the commit is really installed.
    commit = repo.commit(args.set_commit_hash)
    if args.range and repo.first_parents(*ranges.words(args.range)) != [commit]:
        raise BenchError(
            f"--set-commit-hash would store the figures of {args.range} as those of "
            f"{commit[:8]}. Give the range or the option, not both."
        )
    return f"{commit}^!"


def _commits(
    project: Project, text: str | None, args: Any, series: Series | None = None
) -> list[str]:
    """The commits to measure. As in asv, `EXISTING` refers to all results.

    In a new series, `NEW` starts after the results that this machine has in other series.
    """
    repo, known = project.history.repository, series.commits if series else set()
    if text in ("NEW", "EXISTING") and not known:
        known = {
            file.torchrl
            for file in results_folder.read(project.results(project.history.name))
            if text == "EXISTING" or file.params["machine"] == project.machine_name
        }
    chosen = ranges.commits(
        repo, project.branches, text, known, series.to_resume() if series else ()
    )
    if args.date_period:
        earlier = list(filter(repo.has, known - set(chosen))) if text == "NEW" else None
        chosen = get_repo(project.conf).filter_date_period(chosen, args.date_period, earlier)
    return evenly_spaced(chosen, args.steps)


def _measure(
    project: Project,
    request: history.Request,
    commits: list[str] | None,
    args: Any,
    timeout: float | None,
) -> int | None:
    """The number of failures, or None if no commit is selected."""
    with running.start(project, request, timeout) as started, ExitStack() as stack:
        series = started.series
        commits = commits or _commits(project, request.range, args, series)
        stored = set(series.files)
        if not (commits := started.points(commits, request)):
            return None
        if args.dry_run:
            series = series.continued_in(stack.enter_context(scratch.folder()))
        if args.skip_existing_commits:
            resumed = set(series.to_resume())
            commits = [c for c in commits if c not in stored or series.torchrl_of(c) in resumed]
        failures = replace(started, series=series).update(commits, _mode(request, args))
    timeline = Timeline(started.bench.repo, project.branches[0])
    if files := timeline.ordered(file for name, file in series.shown.items() if name in commits):
        with suppress(showing.NothingToShow):
            Terminal().say(*showing.lines(series, files, started.cases, timeline, project.policy))
    if not args.dry_run:
        Terminal().say(
            f"{failures} failed. " * bool(failures) + f"The results are in {series.folder}"
        )
    return failures


def _mode(request: history.Request, args: Any) -> Mode:
    # A quick figure must not replace a precise one, unless it is only shown.
    keeps = args.skip_existing or args.skip_existing_successful or (args.quick and not args.dry_run)
    return replace(
        request.mode,
        again=not keeps,
        retries=not (args.skip_existing or args.skip_existing_failed),
        keeps_samples=args.record_samples or args.append_samples,
        shows_output=args.show_stderr,
    )
