"""Compares the ends of a range, searches between them, and confirms each step as the gate would."""

import ast
import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..base import store
from ..base.errors import BenchError, BuildError
from ..measure import engine
from ..measure.engine import Engine
from ..measure.pairs import hidden, with_workers
from ..measure.sides.lanes import ImportFailure
from ..measure.sides.process_pair import Side
from ..measure.verdicts import tally
from ..measure.verdicts.sequential import Effort
from ..measure.verdicts.tally import CaseResult
from ..measure.workbench import BaseBuildError, Workbench
from ..repo import outline
from ..repo.git import Repository, evenly_spaced
from ..stats import decision
from ..stats.decision import CHANGED, Verdict
from ..stats.precision import Precision
from ..suite.catalog import Case
from . import search
from .search import Candidate

log = logging.getLogger(__name__)

_MOST_PROBES = 64


def size(result: CaseResult) -> float:
    """The result's log ratio. A hidden cost, such as a leak, counts as at least a doubling."""
    steady = math.log(result.interval.ratio) if result.interval else 0
    return max(steady, math.log(2)) if result.hidden_costs else steady


@dataclass(frozen=True)
class Step:
    candidate: Candidate
    result: CaseResult
    tensordicts: tuple[str, str] | None
    """tensordict's versions before and after, if the step is of TorchRL and changes them."""
    backwards: bool
    """Whether the step goes from a release branch back to its fork. No commit made such a step."""


@dataclass(frozen=True)
class Finding:
    ends: list[CaseResult]
    """Each case's result over the whole range. The search followed the first, the most changed."""
    steps: list[Step] = field(default_factory=list)
    """The steps found, oldest first. Those that could not be confirmed are `undecided`."""

    def largest(self, direction: Verdict | None = None) -> Step | None:
        """The largest step in `direction`: by default the range's own, or slower if it is flat."""
        overall = self.ends[0].verdict
        direction = direction or (overall if overall in CHANGED else Verdict.SLOWER)
        fitting = [s for s in self.steps if s.result.verdict is direction and not s.backwards]
        return max(fitting, key=lambda step: abs(size(step.result)), default=None)

    def is_inconclusive(self, factor: float) -> bool:
        """Whether sampling ended while the range, or a step, still looked changed."""
        results = [self.ends[0], *(step.result for step in self.steps)]
        undecided = [result for result in results if result.verdict is Verdict.UNDECIDED]
        return any(r.is_suspect(factor) or r.looks_changed(factor) for r in undecided)


def bisect(
    bench: Workbench,
    good: str,
    bad: str,
    cases: Sequence[Case],
    factor: float,
    direction: Verdict | None = None,
) -> Finding:
    """Bisects the most changed case, preferring those that changed in `direction`."""
    path = _path(bench.repo, bench.package, good, bad)
    with store.measuring(), engine.start(bench, cases) as measuring:
        return _Bisection(bench, measuring, factor, path).run(cases, direction)


def _path(repo: Repository, package: str, good: str, bad: str) -> list[str]:
    """The commits to search, oldest first: those that change the package or its dependencies."""
    first, last = repo.commit(good), repo.commit(bad)
    if repo.merge_base(first, last) == last:
        raise BenchError(f"{bad} is not newer than {good}. Name the older commit first.")
    later = repo.first_parents(f"{first}..{last}")
    # A patch release is tagged off the main branch, and a branch may have merged it since its fork.
    # Going back to the fork is then the first step.
    fork = [] if repo.is_ancestor(first, later[-1]) else [repo.merge_base(first, later[-1])]
    repo.check_whole(later)
    commits = [first, *fork, *reversed(later)]
    groups = itertools.groupby(commits, lambda commit: repo.sources(commit, package))
    return [next(group) for _, group in groups]


@dataclass(frozen=True)
class _Bisection:
    bench: Workbench
    engine: Engine
    factor: float
    path: list[str]

    @property
    def _walks_torchrl(self) -> bool:
        """Whether the commits are TorchRL's, which alone can be traced, and not tensordict's."""
        return self.bench.package == "torchrl"

    def run(self, cases: Sequence[Case], direction: Verdict | None) -> Finding:
        if len(self.path) == 1:
            return Finding([CaseResult(case, Verdict.SAME) for case in cases])
        self.engine.progress.say("Comparing the ends")
        try:
            ends = self._compare(self.path[0], self.path[-1], cases)
        except (BuildError, BaseBuildError, ImportFailure) as error:
            raise BenchError(f"Both ends must build and import. Choose others.\n{error}") from None
        ends.sort(key=lambda r: (r.verdict not in CHANGED, not r.interval, -abs(size(r))))
        ends.sort(key=lambda result: result.verdict is not direction)
        case, hidden = ends[0].case, bool(ends[0].hidden_costs)
        if not ends[0].interval:
            verdict, note = ends[0].word, ends[0].note
            raise BenchError(f"{case.name} is {verdict}. It must run on both ends.\n{note}")
        found = search.candidates(
            self.path,
            size(ends[0]),
            lambda commit: self._level(commit, ends[0]),
            case.factor(self.factor),
            probes=list(self._probes(case)) if self._walks_torchrl and not hidden else (),
        )
        steps = [self._confirm(candidate, case, len(found)) for candidate in found]
        return Finding(ends, [step for step in steps if step.result.verdict is not Verdict.SAME])

    def _probes(self, case: Case) -> Iterator[str]:
        """The commits that change code which the case runs. All are measured, as two may cancel."""
        repo, ran = self.bench.repo, set[str]()
        for end in self.bench.subjects(self.path[0], self.path[-1]):
            self.engine.use(None, end)
            found = self.engine.tracer.footprints([case], Side.HEAD)[case]
            ran |= set(found.statements if found else ())
        files = sorted({function.partition(":")[0] for function in ran})

        def code(commit: str, file: str) -> object:
            functions, top_level = outline.outline((repo.read(commit, file) or "").encode())
            used = [d.code for name, d in functions.items() if f"{file}:{name}" in ran]
            return used, list(map(ast.dump, top_level))

        for before, commit in itertools.pairwise(evenly_spaced(self.path, _MOST_PROBES)):
            edited = repo.git("diff", "--name-only", before, commit, "--", *files).splitlines()
            dependencies = repo.sources(before)[1:] != repo.sources(commit)[1:]
            if dependencies or not ran or any(code(before, f) != code(commit, f) for f in edited):
                yield commit

    def _compare(
        self, base: str, head: str, cases: Sequence[Case], part_of: int = 0
    ) -> list[CaseResult]:
        self.engine.use(*self.bench.subjects(base, head))
        return self.engine.compare(cases, self.factor, Effort(), part_of)

    def _level(self, commit: str, overall: CaseResult) -> float | None:
        """The commit's log ratio to the first one, in the figure that judged the whole range.

        For a hidden cost, this takes a full comparison, as in the gate.
        """
        self.engine.progress.say(f"Measuring {commit[:8]} {self.bench.repo.subject(commit)}")
        case, by_work = overall.case, bool(overall.cpu_time)
        sampler = self.engine.sampler([case], takes_cpu_time=by_work)
        precision = Precision(math.log(case.factor(self.factor)) / 5, 4, 16)
        pairs = sampler.pairs[case]
        try:
            if overall.hidden_costs:
                (result,) = self._compare(self.path[0], commit, [case])
                return size(result) if result.interval else None
            self.engine.use(*self.bench.subjects(self.path[0], commit))
            while not (failure := tally.failure(pairs)):
                ratios = tally.log_ratios(hidden.pairs_of(with_workers.WORK, pairs) or pairs)
                if precision.is_reached(ratios, len(pairs), case.multiprocess):
                    return decision.trimmed_mean(ratios)[0] if len(ratios) > 1 else None
                title = "its ratio to the first commit"
                sampler.round([case], title, lambda _: precision.seconds(len(pairs)))
            reason = failure[1]
        except (BuildError, ImportFailure) as error:
            reason = str(error)
        log.warning("Stepping over %s: %s", commit[:8], reason.strip().splitlines()[-1])
        return None

    def _confirm(self, candidate: Candidate, case: Case, count: int) -> Step:
        self.engine.progress.say(f"Confirming {candidate.commit[:8]}")
        (result,) = self._compare(candidate.before, candidate.commit, [case], count)
        base, head = (self.engine.versions[side]["tensordict"] for side in Side)
        backwards = self.bench.repo.is_ancestor(candidate.commit, candidate.before)
        tensordicts = (base, head) if self._walks_torchrl and base != head else None
        return Step(candidate, result, tensordicts, backwards)
