"""A history run: which commits, in which order, and what is left if it is interrupted."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from ..base.errors import BuildError
from ..measure import engine
from ..measure.workbench import Workbench
from ..repo.git import Repository
from ..stats.precision import QUICK, Precision
from ..suite.catalog import Case
from . import audit, explaining, ranges, rescaling
from .carrying import Carrier
from .recorder import Mode, Recorder
from .steps import Policy
from .stored import Series
from .timeline import Timeline

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    range: str | None
    steps: int | None
    since: str | None
    profile: str
    patterns: Sequence[str]
    quick: bool
    carries: bool = True

    @property
    def mode(self) -> Mode:
        return Mode(QUICK if self.quick else Precision(), carries=self.carries)

    def commits(self, repo: Repository, branches: Sequence[str], series: Series) -> list[str]:
        """Newest first."""
        return ranges.commits(
            repo, branches, self.range, series.files, series.unfinished(), self.steps, self.since
        )


def update(
    bench: Workbench,
    series: Series,
    main: str,
    commits: Sequence[str],
    cases: Sequence[Case],
    mode: Mode,
    policy: Policy,
    merged: bool = False,
) -> int:
    """Measures the commits, unless shards have. Then checks the series and explains its steps.

    Returns the number of failures.
    """
    with engine.start(bench, cases, for_history=True) as measuring:
        recorder = Recorder(bench.builder, measuring, series, mode)
        recorded = [] if merged else _record(recorder, commits, cases)
        # Until the end, so that the same command resumes these steps too.
        unfinished = series.unfinished()
        series.set_unfinished([*unfinished, *recorded])
        audit.check(recorder, Timeline(bench.repo, main).main_line(series.files.values()), cases)
        rescaling.correct(recorder, cases)
    explaining.store_causes(bench, series, main, commits, cases, policy)
    series.set_unfinished(unfinished)
    return recorder.failures


def record(
    bench: Workbench, series: Series, commits: Sequence[str], cases: Sequence[Case], mode: Mode
) -> int:
    """Only measures the commits, as a shard does: it lacks their neighbours."""
    with engine.start(bench, cases, for_history=True) as measuring:
        recorder = Recorder(bench.builder, measuring, series, mode)
        _record(recorder, commits, cases)
    return recorder.failures


def _record(recorder: Recorder, commits: Sequence[str], cases: Sequence[Case]) -> list[str]:
    """Takes the commits newest first, and returns those that needed any figure."""
    series, repo, mode = recorder.series, recorder.builder.repo, recorder.mode
    wanted = {commit: mode.wanted(series, commit, cases) for commit in commits}
    pending = [commit for commit in commits if wanted[commit]]
    if not pending:
        done = "Every selected case has a figure for every selected commit"
        log.info(done if commits else "There is no commit to measure")
    # A series grows outwards, so that a change is measured once. A new one starts with its newest
    # commit, which becomes the reference and has the most cases' APIs.
    places = ranges.places(repo, pending, "--all")
    stored = [places[commit] for commit in series.files.keys() & places.keys() - set(pending)]
    if pending and stored and max(stored) < places[pending[-1]]:
        pending.reverse()
    others = [commit for commit in series.unfinished() if commit not in commits]
    carrier = Carrier(recorder.builder, recorder.engine, series, places, mode)
    for number, commit in enumerate(pending):
        series.set_unfinished([*pending[number:], *others, *recorder.to_retry])
        title = f"Commit {number + 1} of {len(pending)}: {commit[:8]} {repo.subject(commit)}"
        recorder.engine.progress.say(title)
        file = series.file(commit, repo.date(commit))
        try:
            left = carrier.carry(file, wanted[commit])
        except BuildError as error:
            recorder.fail_unbuilt(file, wanted[commit], error)
            continue
        if (
            not left or recorder.measure(file, left, carrier.expected)
        ) and commit not in recorder.to_retry:
            carrier.settled[commit] = set(wanted[commit])
    series.set_unfinished([*others, *recorder.to_retry])
    return pending
