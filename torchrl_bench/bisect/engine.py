"""Confirms that the ends differ, searches between them, and confirms each step on its own."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..base import store
from ..base.errors import BenchError, BuildError
from ..base.progress import Progress
from ..gate.engine import Gate
from ..measure import lanes, sampling, tally
from ..measure.lanes import ImportFailure, Lanes
from ..measure.measuring import Comparison
from ..measure.pair import Side
from ..measure.sampling import Effort, Precision, Sampler
from ..measure.tally import CaseResult
from ..repo.git import Repository
from ..stats import decision
from ..stats.decision import CHANGED, Verdict
from ..suite import catalog
from ..suite.catalog import Case
from . import search
from .search import Candidate

log = logging.getLogger(__name__)

# With one case, importing the builds costs more than a pair does.
_REPEATS = 2


def log_ratio(result: CaseResult) -> float:
    return math.log(result.interval.ratio) if result.interval else 0


@dataclass(frozen=True)
class Step:
    candidate: Candidate
    result: CaseResult
    tensordicts: tuple[str, str]
    backwards: bool
    """From a release branch back to where it left the main one. No commit made this step."""


@dataclass(frozen=True)
class Finding:
    ends: list[CaseResult]
    """The most changed first. That is the one which was followed."""
    steps: list[Step] = field(default_factory=list)
    """Oldest first. Those that the gate could not confirm have its verdict."""

    @property
    def largest(self) -> Step | None:
        """Of those that go the way of the whole range."""
        named = [step for step in self.steps if not step.backwards]
        fitting = [step for step in named if step.result.verdict is self.ends[0].verdict]
        return max(fitting, key=lambda step: abs(log_ratio(step.result)), default=None)


def bisect(gate: Gate, good: str, bad: str, cases: Sequence[Case], factor: float) -> Finding:
    path = _path(gate.builder.repo, good, bad)
    with store.measuring(), lanes.start(gate.host, cases) as both:
        return _Bisection(gate, both, factor, Progress()).run(path, cases)


def _path(repo: Repository, good: str, bad: str) -> list[str]:
    """Oldest first, without the commits that leave the package and its dependencies alone."""
    first, last = repo.commit(good), repo.commit(bad)
    if repo.merge_base(first, last) == last:
        raise BenchError(f"{bad} is not newer than {good}. Name the older commit first.")
    later = repo.first_parents(f"{first}..{last}")
    # A patch release is tagged off the main branch. Leaving it is then the first step.
    fork = [] if repo.is_ancestor(first, last) else [repo.merge_base(first, last)]
    repo.check_whole(later)
    groups = itertools.groupby([first, *fork, *reversed(later)], repo.sources)
    return [next(group) for _, group in groups]


@dataclass(frozen=True)
class _Bisection:
    gate: Gate
    lanes: Lanes
    factor: float
    progress: Progress

    def run(self, path: list[str], cases: Sequence[Case]) -> Finding:
        if len(path) == 1:
            return Finding([CaseResult(case, Verdict.SAME) for case in cases])
        self.progress.say("Comparing the ends")
        try:
            ends = self._judge(path[0], path[-1], cases, len(cases))
        except (BuildError, ImportFailure) as error:
            raise BenchError(f"Both ends must build and import. Choose others.\n{error}") from None
        ends.sort(key=lambda r: (r.verdict not in CHANGED, not r.interval, -abs(log_ratio(r))))
        if not ends[0].interval:
            name, verdict, note = ends[0].case.name, ends[0].verdict, ends[0].note
            raise BenchError(f"{name} is {verdict}. It must run on both ends.\n{note}")
        if ends[0].verdict not in CHANGED:
            return Finding(ends)
        case = ends[0].case
        found = search.candidates(
            path, log_ratio(ends[0]), lambda commit: self._level(path[0], commit, case), self.factor
        )
        steps = [self._confirm(candidate, case, len(found)) for candidate in found]
        return Finding(ends, [step for step in steps if step.result.verdict is not Verdict.SAME])

    def _use(self, base: str, head: str) -> None:
        self.lanes.use(dict(zip(Side, map(self.gate.builder.build, (base, head)), strict=True)))

    def _judge(self, base: str, head: str, cases: Sequence[Case], count: int) -> list[CaseResult]:
        self._use(base, head)
        effort = Effort(repeats=_REPEATS)
        return sampling.sample(self.lanes, cases, count, self.factor, effort, self.progress)

    def _level(self, first: str, commit: str, case: Case) -> float | None:
        self.progress.say(f"Measuring {commit[:8]} {self.gate.builder.repo.subject(commit)}")
        sampler = Sampler(self.lanes, [case], self.progress, _REPEATS)
        precision, pairs = Precision(math.log(self.factor) / 5, 4, 16), sampler.pairs[case]
        try:
            self._use(first, commit)
            while not (trouble := tally.trouble(pairs)):
                ratios = [pair.log_ratio for pair in pairs if pair.log_ratio is not None]
                if precision.is_reached(case, ratios, len(pairs)):
                    return decision.trimmed_mean(ratios)[0] if len(ratios) > 1 else None
                sampler.round([case], "its ratio to the first commit", precision.seconds)
            reason = trouble[1]
        except (BuildError, ImportFailure) as error:
            reason = str(error)
        log.warning("Stepping over %s: %s", commit[:8], reason.strip().splitlines()[-1])
        return None

    def _confirm(self, candidate: Candidate, case: Case, count: int) -> Step:
        self.progress.say(f"Confirming {candidate.commit[:8]}")
        (result,) = self._judge(candidate.before, candidate.commit, [case], count)
        comparison = Comparison(
            self.lanes, catalog.load(self.gate.suite), self.factor, self.progress
        )
        (result,) = comparison.explained([result])
        base, head = (self.lanes.versions[side]["tensordict"] for side in Side)
        backwards = self.gate.builder.repo.is_ancestor(candidate.commit, candidate.before)
        return Step(candidate, result, (base, head), backwards)
