"""A history run on a project, for `asv run`, `torchrl-bench run` and Slurm's jobs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..base import store
from ..base.sharding import Shard
from ..history import run, shards
from ..history.recorder import Mode
from ..history.run import Request
from ..history.stored import Series
from ..measure.workbench import Workbench
from ..suite.catalog import Case
from .project import Project


@dataclass(frozen=True)
class Run:
    """Its methods return the number of cases and commits that failed."""

    project: Project
    bench: Workbench
    series: Series
    cases: list[Case]

    def update(self, commits: Sequence[str], mode: Mode, merged: bool = False) -> int:
        main, policy = self.project.branches[0], self.project.policy
        return run.update(self.bench, self.series, main, commits, self.cases, mode, policy, merged)

    def shard(
        self,
        commits: Sequence[str],
        parts: Sequence[Sequence[str]],
        mode: Mode,
        shard: Shard,
        folder: Path,
    ) -> int:
        history = self.project.history.name
        return shards.record(
            self.bench, self.series, commits, parts, self.cases, mode, shard, folder, history
        )


@contextmanager
def start(project: Project, request: Request, timeout: float | None = None) -> Iterator[Run]:
    """Installs the environment, waits for its turn to measure, and opens this machine's series."""
    # A mistake in torchrl-bench.toml should not wait for hours of measuring.
    policy, bench = project.policy, project.workbench(request.since)
    cases = [
        replace(case, timeout=timeout or case.timeout, own_factor=policy.factor(case))
        for case in bench.select(request.profile, request.patterns)
    ]
    with store.measuring():
        yield Run(project, bench, project.open_series(), cases)
