"""A history run on a project, for `asv run`, `torchrl-bench run` and Slurm's jobs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..base import store
from ..base.sharding import Shard
from ..history import following, run, shards
from ..history.recorder import Mode
from ..history.result_schema import Followed
from ..history.run import Request
from ..history.stored import Series
from ..history.subjects import Subjects
from ..measure.workbench import Workbench
from ..suite.catalog import Case
from ..worker.kinds import manifest
from .project import Project


@dataclass(frozen=True)
class Run:
    """A started history run. `update` and `shard` return how many cases and commits failed."""

    project: Project
    subjects: Subjects
    series: Series
    cases: list[Case]
    followed: Followed | None
    """The commits or versions, for this run, of the dependencies that the series follows."""

    @property
    def bench(self) -> Workbench:
        return self.subjects.bench

    def points(self, commits: Sequence[str], request: Request) -> list[str]:
        """The points that `update` should measure for these commits, newest first."""
        if not (now := self.followed):
            return list(commits)
        return following.points(self.bench.repo, self.series, commits, now, request.range == "NEW")

    def update(self, commits: Sequence[str], mode: Mode, merged: bool = False) -> int:
        main, policy = self.project.branches[0], self.project.policy
        return run.update(
            self.subjects, self.series, main, commits, self.cases, mode, policy, merged
        )

    def shard(
        self,
        commits: Sequence[str],
        parts: Sequence[Sequence[str]],
        request: Request,
        shard: Shard,
        folder: Path,
    ) -> int:
        history, mode = self.project.history.name, request.mode
        stored, points = set(self.series.files), self.points(commits, request)
        places = {commit: place for place, part in enumerate(parts) for commit in part}
        shares: list[list[str]] = [[] for _ in parts]
        for point in points:
            commit = self.series.torchrl_of(point)
            # The first shard also takes the new points at which only the dependencies move.
            if commit in places or (self.followed and point not in stored):
                shares[places.get(commit, 0)].append(point)
        return shards.record(
            self.subjects, self.series, points, shares, self.cases, mode, shard, folder, history
        )


@contextmanager
def start(project: Project, request: Request, timeout: float | None = None) -> Iterator[Run]:
    """Installs the environment, waits for its turn to measure, and opens this machine's series."""
    # Read the policy first, so that a mistake in torchrl-bench.toml shows before any measuring.
    policy, bench = project.policy, project.workbench(request.since)
    cases = [
        replace(case, timeout=timeout or case.timeout, own_factor=policy.factor(case))
        for case in bench.select(request.profile, request.patterns, to_store=True)
    ]
    sources = (
        list(map(Path, manifest.read(str(bench.suite)).digests))
        if project.own_suite
        else [bench.suite]
    )
    # The built-in suite overrides manifest.VARIABLES. For a user's suite they are only defaults.
    overridden = {*bench.variables, *(() if project.own_suite else manifest.VARIABLES)}
    environment = project.environment
    subjects = Subjects(bench, sources, overridden, lambda f: environment.at(f).builder(bench.repo))
    with store.measuring():
        yield Run(project, subjects, project.open_series(), cases, environment.followed)
