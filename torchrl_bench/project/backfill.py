"""`torchrl-bench run --slurm`: a history run in shards, each on a node of its own.

A series' name depends on the hardware, so a first job describes a compute node. The login node then
plans the shards, downloads what they need, and merges their results. A last job checks the whole
series and finds the steps' causes.
"""

import functools
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from asv.machine import Machine

from ..base import schema, store
from ..base.errors import BenchError, BuildError
from ..base.progress import counted
from ..base.settings import Settings
from ..base.sharding import Shard
from ..environments.managed import PIPS_CHOICE
from ..history import ranges, shards, stored
from ..history.jobs import Ending, Follower, Job, UnfitNode
from ..history.result_schema import Followed
from ..history.run import Request
from ..history.slurm import Slurm
from ..history.stored import Series
from ..measure.workbench import Workbench
from ..suite import catalog, selection
from ..suite.catalog import Case
from . import running
from .project import Project

_START_AGAIN = "Remove its folder to start again."


@dataclass(frozen=True)
class Node:
    series: str
    """The name of the series that it measures, which depends on its processor and GPU."""
    hardware: str
    """A description of the processor and GPU, for messages."""
    has_gpu: bool
    followed: dict[str, str] | None = None
    """The followed dependencies as the first job found them. Later jobs use the same versions."""


@dataclass(frozen=True)
class Plan:
    node: Node
    commits: list[str]
    """The whole range, newest first."""
    parts: list[list[str]]
    """Each shard's commits."""


def run(
    settings: Settings, request: Request, slurm: Slurm, nodes: int, parent: Path
) -> tuple[int, Path]:
    """Runs the history on Slurm. Returns the number of failures and the results folder."""
    cluster = slurm.cluster_name()
    # Name the machine after the cluster, since the host name differs from node to node.
    settings = replace(settings, machine=settings.machine or cluster)
    if slurm.asks_for_gpu and not (settings.python or settings.torch_index):
        # The login node may have no GPU, and would install the CPU build.
        settings = replace(settings, torch_index=PIPS_CHOICE)
    project = Project.open(settings)
    ranges.check(project.history.repository, request.range)
    versions = {case.name: case.version for case in _cases(project, request, has_gpu=True)}
    bench, results = project.workbench(request.since), project.results(project.history.name)
    identity = [asdict(request), versions, project.environment.name, project.machine_name]
    folder = parent / f"slurm-{store.key(identity, str(results), project.history.location)[:8]}"
    with store.locked(f"slurm-{store.key(str(folder))}", f"following the jobs in {folder}"):
        backfill = _Backfill(project, bench, request, Follower(slurm), folder)
        return backfill.finish(nodes), results / project.machine_name


def _cases(project: Project, request: Request, has_gpu: bool) -> list[Case]:
    """The selected cases. The caller gives `has_gpu`, since the login node may have no GPU."""
    chosen = selection.select(catalog.load(project.suite), request.profile, request.patterns)
    return selection.runnable(chosen, has_gpu)


@dataclass(frozen=True)
class _Backfill:
    project: Project
    bench: Workbench
    request: Request
    follower: Follower
    folder: Path

    def finish(self, nodes: int) -> int:
        say, plan_file = self.follower.progress.say, self.folder / "plan.json"
        if plan_file.exists():
            plan = schema.read_json(plan_file, Plan, _START_AGAIN)
            say(f"Resuming the run in {self.folder}")
        else:
            say(f"The shards and the jobs' logs go to {self.folder}")
            plan = self._plan(self._survey(), nodes)
            store.write(plan_file, json.dumps(asdict(plan)))
        if count := len(plan.parts):
            commits = counted("{} commits", sum(map(len, plan.parts)))
            say(f"{commits} in {counted('{} shards', count)}, on {plan.node.hardware}")
        else:
            say("Every selected case has a figure for every selected commit")
        self._download(plan)
        jobs = [
            Job(
                f"Shard {index}/{count}",
                self._work(_measure, plan, Shard(index, count), self.folder / f"shard-{index}"),
                self.folder / f"shard-{index}",
                part,
            )
            for index, part in enumerate(plan.parts, start=1)
        ]
        endings = self.follower.finish(jobs) if jobs else []
        incomplete = self._merge(plan, jobs, endings)
        _raise_errors(jobs, endings, "Finished shards are merged. The same command runs the rest.")
        job = Job("Finding causes", self._work(_explain, plan), self.folder / "causes")
        if error := self.follower.finish([job])[0].error:
            say(f"The steps stay without causes. {error}")
        failures = sum(ending.failures for ending in endings) or incomplete
        if failures or error:
            self._keep_logs([*jobs, job])
        # Without this folder, the same command plans a new run instead of resuming.
        shutil.rmtree(self.folder)
        return failures

    def _work(self, function: Callable[..., int], *arguments: object) -> Callable[[], int]:
        return functools.partial(function, self.project.settings, self.request, *arguments)

    def _survey(self) -> Node:
        file = self.folder / "survey" / "node.json"
        job = Job("Looking at a node", self._work(_describe, file), file.parent)
        _raise_errors([job], self.follower.finish([job]), "Nothing was measured.")
        return schema.read_json(file, Node, _START_AGAIN)

    def _series(self, node: Node) -> Series:
        project = self.project
        return Series(project.results(project.history.name) / project.machine_name, node.series)

    def _cases(self, node: Node) -> list[Case]:
        return _cases(self.project, self.request, node.has_gpu)

    def _plan(self, node: Node, nodes: int) -> Plan:
        series, cases = self._series(node), self._cases(node)
        commits = self.request.commits(self.bench.repo, self.project.branches, series)
        mode = self.request.mode
        pending = [commit for commit in commits if mode.wanted(series, commit, cases)]
        parts = shards.split(self.bench, series, pending, cases, mode, min(nodes, len(pending)))
        return Plan(node, commits, [part for part in parts if part])

    def _download(self, plan: Plan) -> None:
        """Puts the commits' packages into the cache, for nodes without a network."""
        series, exists = self._series(plan.node), functools.cache(self.bench.repo.has)
        timed = filter(stored.is_derived, self._cases(plan.node))
        references = [
            series.torchrl_of(found[0])
            for case in timed
            if (found := series.reference(case, lambda f: exists(f.torchrl)))
        ]
        needed = {*references, *plan.commits[: shards.REFERENCE_TRIES]}.union(*plan.parts)
        with self.follower.progress.step("Fetching the commits' dependencies", len(needed)):
            for commit in needed:
                # The shard that has this commit stores the failure.
                with suppress(BuildError):
                    self.bench.builder.content(commit)
                self.follower.progress.advance()

    def _merge(self, plan: Plan, jobs: Sequence[Job], endings: Sequence[Ending]) -> int:
        """Stores the finished shards. Returns the number of their commits that lack a figure."""
        done = [job for job, ending in zip(jobs, endings, strict=True) if not ending.error]
        if not done:
            return 0
        files = [job.folder / shards.MANIFEST for job in done]
        results = self.project.results(self.project.history.name)
        with store.measuring():
            manifests = {file: shards.Manifest.read(file) for file in files}
            series, incomplete = shards.merge(manifests, results, catalog.load(self.project.suite))
            # Without this, `run NEW` would stop at the newest merged commit.
            left = [commit for job in jobs if job not in done for commit in job.commits]
            series.set_unfinished(sorted({*series.unfinished(), *left}))
        return incomplete

    def _keep_logs(self, jobs: Sequence[Job]) -> None:
        kept = self.folder.with_name(f"{self.folder.name}-logs")
        kept.mkdir(exist_ok=True)
        for job in jobs:
            for file in job.log_files():
                file.replace(kept / f"{job.folder.name}-{file.name}")
        self.follower.progress.say(f"The jobs' logs are in {kept}")


def _raise_errors(jobs: Sequence[Job], endings: Sequence[Ending], consequence: str) -> None:
    errors = [
        f"{job.title} failed. {ending.error}"
        + f"\nIts logs are in {job.logs}" * bool(job.log_files())
        for job, ending in zip(jobs, endings, strict=True)
        if ending.error
    ]
    if errors:
        raise BenchError("\n".join([*errors, consequence]))


# The rest runs on compute nodes.


def _open(settings: Settings, wanted: Node | None = None) -> tuple[Project, Node]:
    project = Project.open(settings)
    project.fetch = False
    series = project.open_series()
    machine, gpu = Machine.get_defaults(), project.environment.runtime.gpu
    hardware = f"{machine['num_cpu']} x {machine['cpu']}" + f" with {gpu}" * bool(gpu)
    if wanted and wanted.series != series.env_name:
        raise UnfitNode(
            f"The run began on {wanted.hardware}, and this node has {hardware}. Choose nodes of "
            "one kind, as with --slurm constraint=FEATURE."
        )
    now = project.environment.followed
    return project, Node(series.env_name, hardware, bool(gpu), now.model_dump() if now else None)


@contextmanager
def _start(settings: Settings, request: Request, node: Node) -> Iterator[running.Run]:
    with running.start(_open(settings, node)[0], request) as started:
        yield replace(started, followed=Followed(**node.followed) if node.followed else None)


def _describe(settings: Settings, _: Request, file: Path) -> int:
    store.write(file, json.dumps(asdict(_open(settings)[1])))
    return 0


def _measure(settings: Settings, request: Request, plan: Plan, shard: Shard, folder: Path) -> int:
    with _start(settings, request, plan.node) as started:
        started = replace(started, series=_as_at_first_start(started.series, folder))
        return started.shard(plan.commits, plan.parts, request, shard, folder)


def _as_at_first_start(series: Series, folder: Path) -> Series:
    """The series as this shard first saw it. Figures merged since then have another scale."""
    kept = folder / "start" / series.folder.name
    if not (kept / "machine.json").exists():
        shutil.rmtree(kept, ignore_errors=True)
        for file in series.files.values():
            file.write(kept)
        store.write(kept / "machine.json", (series.folder / "machine.json").read_text())
    return replace(series, folder=kept)


def _explain(settings: Settings, request: Request, plan: Plan) -> int:
    with _start(settings, request, plan.node) as started:
        started.update(started.points(plan.commits, request), request.mode, merged=True)
    return 0
