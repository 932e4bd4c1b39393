"""Runs the gate: resolves two commits, installs them side by side, samples, and explains."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ..base import sharding, store
from ..base.errors import BenchError, BuildError
from ..base.progress import Progress
from ..base.sharding import Shard
from ..environments import declared
from ..environments.builds import Builder, Subject
from ..measure import lanes, measuring
from ..measure.measuring import Comparison
from ..measure.pair import Side
from ..measure.sampling import Effort
from ..measure.tally import CaseResult
from ..process.launcher import Host
from ..process.processes import ProcessFailure
from ..stats.decision import DEFAULT_FACTOR, Verdict
from ..suite import catalog, costs, selection
from ..suite.catalog import Case, Judged
from .outcome import Commit, Outcome


@dataclass(frozen=True)
class Request:
    base: str
    head: str | None
    """None stands for the working tree."""
    profile: str = "gate"
    patterns: Sequence[str] = ()
    factor: float = DEFAULT_FACTOR
    effort: Effort = field(default_factory=Effort)
    accept: Sequence[str] = ()
    strict: bool = False
    merge_base: bool = False
    part_of: int = 0
    """Asks for the evidence that a run of this many cases needs, if that is more."""
    shard: Shard | None = None


@dataclass(frozen=True)
class Gate:
    builder: Builder
    suite: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    """For the benchmark processes."""

    @property
    def host(self) -> Host:
        return Host(self.builder.runtime, self.suite, self.variables)

    def run(self, request: Request) -> Outcome:
        started = time.monotonic()
        outcome = Outcome(request.factor, strict=request.strict)
        try:
            base, head = self._commits(request)
            outcome = replace(outcome, base=base, head=head)
            outcome = self._compare(request, outcome, base, head)
        except BenchError as error:
            outcome = replace(outcome, error=str(error))
        except ProcessFailure as failure:
            outcome = replace(outcome, error=f"A process of the gate itself failed:\n{failure}")
        return replace(outcome, seconds=time.monotonic() - started)

    def _commits(self, request: Request) -> tuple[Commit, Commit]:
        repo = self.builder.repo
        base = repo.commit(request.base)
        head = repo.snapshot() if request.head is None else repo.commit(request.head)
        if request.merge_base:
            base = repo.merge_base(base, head)
        base_name = f"merge base with {request.base}" if request.merge_base else request.base
        return (
            Commit(base_name, base, repo.subject(base)),
            Commit(request.head or "working tree", head, repo.subject(head), request.head is None),
        )

    def _compare(self, request: Request, outcome: Outcome, base: Commit, head: Commit) -> Outcome:
        everything = catalog.load(self.suite)
        cases = selection.select(everything, request.profile, request.patterns)
        cases = measuring.reported(selection.runnable(cases, self.builder.runtime.has_gpu))
        accepted = {case for text in request.accept for case in selection.matching(cases, text)}
        if request.shard:
            count = sum(case.judged is Judged.SAMPLED for case in cases)
            shard, cases = self._part(request, request.shard, cases, base, head)
            request, outcome = replace(request, part_of=count), replace(outcome, shard=shard)
            if not cases:
                return outcome
        try:
            builds = self._builds(base, head)
        except BuildError as error:
            return _broken_head(outcome, cases, str(error))
        if builds[Side.BASE].content == builds[Side.HEAD].content:
            same = tuple(CaseResult(case, Verdict.SAME) for case in cases)
            return replace(outcome, identical=True, results=same)
        try:
            results, versions = self._measure(request, cases, builds)
        except lanes.ImportFailure as failure:
            if Side.BASE in failure.errors:
                raise BenchError(f"Base does not import:\n{failure.errors[Side.BASE]}") from None
            return _broken_head(outcome, cases, failure.errors[Side.HEAD])
        acceptable = (Verdict.SLOWER, Verdict.UNDECIDED)
        return replace(
            outcome,
            base=replace(base, versions=versions[Side.BASE]),
            head=replace(head, versions=versions[Side.HEAD]),
            results=tuple(
                replace(result, accepted=result.case in accepted and result.verdict in acceptable)
                for result in results
            ),
            notes=_notes(builds, results),
        )

    def _part(
        self, request: Request, shard: Shard, cases: list[Case], base: Commit, head: Commit
    ) -> tuple[Shard, list[Case]]:
        """By workload, whose counts and outputs go with its timing."""
        parts = sharding.split(costs.by_workload(cases), shard.count)
        # A snapshot of the same work has another hash each second.
        head_id = self.builder.repo.sources(head.hash) if head.uncommitted else head.hash
        own = self.builder.own_tensordict
        key = store.key(
            [base.hash, head_id, request.factor, request.strict, sorted(request.accept)],
            [self.builder.runtime.torch, own and own.label, dict(self.variables)],
            [parts, [(case.name, case.version) for case in cases], asdict(request.effort)],
        )
        mine = set(parts[shard.index - 1])
        return replace(shard, plan=key), [case for case in cases if case.workload in mine]

    def _builds(self, base: Commit, head: Commit) -> dict[Side, Subject]:
        """Raises BuildError for head only."""
        repo = self.builder.repo
        try:
            head_range = declared.read(repo, head.hash).tensordict
        except BuildError:
            head_range = None
        try:
            base_build = self.builder.build(base.hash, head_range)
        except BuildError as error:
            raise BenchError(f"Base does not build. {error}") from None
        base_range = declared.read(repo, base.hash).tensordict
        head_build = self.builder.build(head.hash, base_range)
        if head_build.lacks_compiler and not base_build.lacks_compiler:
            raise BenchError("Head changes the native extension. Install a C++ compiler.")
        return {Side.BASE: base_build, Side.HEAD: head_build}

    def _measure(
        self, request: Request, cases: list[Case], builds: dict[Side, Subject]
    ) -> tuple[list[CaseResult], dict[Side, dict[str, str]]]:
        with store.measuring(), lanes.start(self.host, cases) as both:
            both.use(builds)
            comparison = Comparison(both, catalog.load(self.suite), request.factor, Progress())
            return comparison.run(cases, request.effort, request.part_of), both.versions


def _broken_head(outcome: Outcome, cases: list[Case], error: str) -> Outcome:
    results = tuple(CaseResult(case, Verdict.BROKEN) for case in cases)
    return replace(outcome, head_error=error, results=results)


def _notes(builds: dict[Side, Subject], results: list[CaseResult]) -> tuple[str, ...]:
    notes = []
    base, head = (builds[side].tensordict for side in Side)
    if base != head:
        notes.append(
            f"No tensordict suits both commits: base ran with {base} and head with {head}. "
            "A change may be tensordict's."
        )
    if any(result.verdict is Verdict.UNDECIDED for result in results):
        notes.append("Undecided cases need more pairs: select them with -b, or raise --budget.")
    if any(result.outputs for result in results):
        notes.append(
            "Head computes something else from the same seeds. That does not fail the gate: a "
            "fix, or another order of random draws, looks the same as a mistake."
        )
    return tuple(notes)
