"""Finds the steps in a case's history. The site, its feed and `run` all take them from here."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..base.compat import StrEnum
from ..measure import syncs, tally
from ..phrases import findings
from ..phrases.findings import Finding, Rise
from ..stats.decision import CHANGED, DEFAULT_FACTOR, Interval, Verdict
from ..suite.catalog import Case
from . import levels
from .levels import Level
from .result_file import ResultFile
from .result_schema import StoredCauses
from .timeline import Timeline

_LONG = 6
"""A level of so many figures is long."""


@dataclass(frozen=True)
class Policy:
    """What a project has decided about its own cases."""

    factor: Callable[[Case], float] = lambda case: DEFAULT_FACTOR
    """The smallest ratio that counts as a step."""
    accepted: Callable[[Case, str, str, float], str | None] = lambda *step: None
    """The reason for which a step, given as two full hashes and its ratio, is accepted."""

    def threshold(self, case: Case, figures: Sequence[Level]) -> float:
        """As in the gate, so that it confirms each step."""
        least = min((figure.floored for figure in figures), default=None)
        return syncs.factor_for(case, tally.factor_for(case, self.factor(case), least))


class State(StrEnum):
    """What became of a step."""

    HOLDS = "holds"
    UNDONE = "undone"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Step:
    case: Case
    before: str
    after: str
    """The commits on its two sides."""
    old: float
    new: float
    """Their figures, or the means of their levels, in the case's unit."""
    interval: Interval
    verdict: Verdict
    """SLOWER for more time, memory or work, and FASTER for less."""
    factor: float
    gradual: bool
    """Whether it built up over several measured commits, none of which is a step."""
    state: State
    state_at: str
    """The commit that undid it, or else the newest with a figure."""
    now: float
    since: Interval
    """That commit's figure, and its ratio to `before`."""
    accepted: str | None
    causes: StoredCauses | None

    @property
    def is_open(self) -> bool:
        """Whether it is a regression that still holds and that nobody has accepted."""
        return self.verdict is Verdict.SLOWER and self.state is State.HOLDS and not self.accepted

    def overlaps(self, other: "Step", timeline: Timeline) -> bool:
        """Whether another series' step may be this one, seen between other commits."""
        if (self.case, self.verdict) != (other.case, other.verdict):
            return False
        starts = (timeline.commits[step.before].position for step in (self, other))
        return max(starts) < min(timeline.commits[step.after].position for step in (self, other))


def find(case: Case, files: Sequence[ResultFile], policy: Policy) -> list[Step]:
    """The steps of a case, oldest first. `files` are one series' `timeline.main_line`.

    A step is a change of level beyond both the case's factor and its interval: from the level
    before, or else from the highest or lowest one since the last step.
    """
    figures = levels.figures(case, files)
    values, factor = [figure.floored for figure in figures], policy.threshold(case, figures)
    if not values or 0 < max(values) <= factor * min(values):
        return []
    line = levels.find(figures)
    spans, lowest, highest = [], 0, 0
    for end in range(1, len(line)):
        for begin in end - 1, lowest, highest:
            verdict = line[end].ratio_to(line[begin]).verdict(factor)
            if verdict in CHANGED and (ends := _ends(line[begin], line[end], factor)):
                spans.append((begin, end, verdict, ends))
                lowest = highest = end
                break
        lowest = min(end, lowest, key=lambda index: line[index].floored)
        highest = max(end, highest, key=lambda index: line[index].floored)
    steps = []
    for number, (begin, end, verdict, (old, new)) in enumerate(spans):
        before, after = line[begin], line[end]
        reversals = (line[last] for _, last, other, _ in spans[number:] if other is not verdict)
        undoing = next(
            (level for level in reversals if _undoes(level, before, after, factor)), None
        )
        latest = undoing or line[-1]
        since = latest.ratio_to(before)
        if _undoes(latest, before, after, factor):
            state = State.UNDONE
        else:
            state = State.HOLDS if since.verdict(factor) is verdict else State.UNCLEAR
        interval, commits = new.ratio_to(old), (old.last.commit, new.first.commit)
        beside = before.last.commit, after.first.commit
        steps.append(
            Step(
                case,
                *commits,
                old=old.value,
                new=new.value,
                interval=interval,
                verdict=verdict,
                factor=policy.factor(case),
                gradual=end - begin > 1 or commits != beside,
                state=state,
                state_at=(latest.first if state is State.UNDONE else latest.last).commit,
                now=latest.value,
                since=since,
                accepted=policy.accepted(case, old.last.torchrl, new.first.torchrl, interval.ratio),
                causes=new.first.causes_since(old.last.commit, case),
            )
        )
    return steps


def _ends(before: Level, after: Level, factor: float) -> tuple[Level, Level] | None:
    """The figures that show a change of level: two commits' own, as on the other pages.

    Those beside the change may be too noisy. Long levels then stand for themselves.
    """
    verdict = after.ratio_to(before).verdict(factor)
    older, newer = (before.points or [before])[::-1][:_LONG], (after.points or [after])[:_LONG]
    for a, b in sorted(itertools.product(range(len(older)), range(len(newer))), key=sum):
        if newer[b].ratio_to(older[a]).verdict(factor) is verdict:
            return older[a], newer[b]
        if len(older) == len(newer) == _LONG:
            return before, after
    return None


def _undoes(later: Level, before: Level, after: Level, factor: float) -> bool:
    step, since = after.ratio_to(before), later.ratio_to(before)
    if step.ratio > 1:
        return since.ratio <= factor and since.high < step.ratio
    return since.ratio >= 1 / factor and since.low > step.ratio


def as_rise(step: Step) -> Rise[Step]:
    return Rise(
        *(step, step.case, step.case.unit, step.old, step.new, step.interval.ratio),
        step.causes.leading(step.case.unit) if step.causes else (),
        at=step.after,
        leaks=step.case.is_growth,
    )


def as_findings(steps: Iterable[Step]) -> list[Finding[Step]]:
    """A step that several series saw counts once, with its causes if any has them."""
    once = {(s.case, s.before, s.after): s for s in sorted(steps, key=lambda s: not s.causes)[::-1]}
    return findings.find(map(as_rise, once.values()))
