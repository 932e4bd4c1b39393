"""A history run: which commits, in which order, and what is left if it is interrupted."""

import logging
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from ..base.errors import BuildError
from ..measure import engine
from ..repo.git import Repository
from ..stats.precision import QUICK, Precision
from ..suite.catalog import Case
from . import audit, explaining, ranges
from .carrying import Carrier
from .recorder import Mode, Recorder
from .steps import Policy
from .stored import Series
from .subjects import Subjects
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
            repo, branches, self.range, series.commits, series.to_resume(), self.steps, self.since
        )


def update(
    subjects: Subjects,
    series: Series,
    main: str,
    commits: Sequence[str],
    cases: Sequence[Case],
    mode: Mode,
    policy: Policy,
    merged: bool = False,
) -> int:
    """Measures the commits, then checks carried figures and finds the causes of steps.

    With `merged`, shards have already measured the commits. Returns the number of failures.
    """
    bench, unchecked = subjects.bench, series.unchecked()
    asked = set(map(series.torchrl_of, commits))
    # The first unfinished commit is the one that was interrupted.
    begun = asked.intersection(unchecked).difference(series.unfinished()[1:])
    if mode.again and begun:
        log.info("Resuming an interrupted run: the commits that it came to keep their figures")
    with engine.start(bench, cases, for_history=True) as measuring:
        recorder = Recorder(subjects, measuring, series, mode)
        series.set_unchecked([*unchecked, *commits])
        if not merged:
            _record(recorder, commits, cases, begun)
        audit.check(recorder, Timeline(bench.repo, main).main_line(series.files.values()), cases)
    explaining.store_causes(subjects, series, main, commits, cases, policy)
    series.set_unchecked([commit for commit in unchecked if commit not in asked])
    return recorder.failures


def record(
    subjects: Subjects, series: Series, commits: Sequence[str], cases: Sequence[Case], mode: Mode
) -> int:
    """Measures the commits without checks or causes, since a shard lacks their neighbours."""
    with engine.start(subjects.bench, cases, for_history=True) as measuring:
        recorder = Recorder(subjects, measuring, series, mode)
        _record(recorder, commits, cases)
    return recorder.failures


def _record(
    recorder: Recorder, commits: Sequence[str], cases: Sequence[Case], begun: Set[str] = frozenset()
) -> None:
    """Measures `commits`, which are given newest first. Those in `begun` keep their figures."""
    series, repo, mode = recorder.series, recorder.subjects.bench.repo, recorder.mode
    keeping = replace(mode, again=False)
    wanted = {
        commit: (keeping if series.torchrl_of(commit) in begun else mode).wanted(
            series, commit, cases
        )
        for commit in commits
    }
    pending = [commit for commit in commits if wanted[commit]]
    if not pending:
        done = "Every selected case has a figure for every selected commit"
        log.info(done if commits else "There is no commit to measure")
    # Start next to the stored commits, so that each change is measured once. A new series starts
    # with its newest commit, which becomes the reference and has the APIs of the most cases.
    places = _places(repo, series, pending)
    stored = [places[commit] for commit in series.files.keys() & places.keys() - set(pending)]
    if pending and stored and max(stored) < places[pending[-1]]:
        pending.reverse()
    asked = set(map(series.torchrl_of, commits))
    others = [commit for commit in series.unfinished() if commit not in asked]
    carrier = Carrier(recorder.subjects, recorder.engine, series, places, mode)
    for number, commit in enumerate(pending):
        series.set_unfinished([*pending[number:], *others, *recorder.to_retry])
        file = series.files.get(commit) or series.file(commit, repo.date(commit))
        title = f"{file.torchrl[:8]} {repo.subject(file.torchrl)}"
        title += f", with {file.followed}" * bool(file.followed)
        recorder.engine.progress.say(f"Commit {number + 1} of {len(pending)}: {title}")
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


def _places(repo: Repository, series: Series, pending: Sequence[str]) -> dict[str, int]:
    """The position of each commit and point, oldest first."""
    commits = ranges.places(repo, list(map(series.torchrl_of, pending)), "--all")
    keys = {commit: (place, 0) for commit, place in commits.items()}
    for name, file in series.files.items():
        if file.torchrl in commits:
            keys[name] = commits[file.torchrl], file.since
    return {name: place for place, name in enumerate(sorted(keys, key=keys.__getitem__))}
