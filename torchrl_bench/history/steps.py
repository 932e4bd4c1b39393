"""Finds the steps in a case's history. The site, its feed and `run` all take them from here."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..base.compat import StrEnum
from ..phrases import findings
from ..phrases.findings import Finding, Rise
from ..stats.decision import CHANGED, DEFAULT_FACTOR, Interval, Verdict
from ..suite.catalog import Case
from .changes import LONG, Change, Course
from .levels import Level
from .result_file import ResultFile
from .result_schema import StoredCauses
from .timeline import Timeline


@dataclass(frozen=True)
class Policy:
    """What a project has decided about its own cases."""

    factor: Callable[[Case], float] = lambda case: DEFAULT_FACTOR
    """The smallest ratio that counts as a step."""
    accepted: Callable[[Case, str, str, float], str | None] = lambda *step: None
    """Given a case, two full hashes and a ratio: why that step is accepted, or None."""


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
    """`before` and `after` are the commits on the step's two sides."""
    old: float
    new: float
    interval: Interval
    verdict: Verdict
    """The fields from `old` to `verdict` are the `Change` between those commits."""
    factor: float
    gradual: bool
    """Whether the step built up over several measured commits, none of which is a step alone."""
    state: State
    state_at: str
    """The commit that undid the step, or else the newest commit with a figure."""
    now: float
    since: Interval
    """`now` is the figure at `state_at`, and `since` is its ratio to the figure at `before`."""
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
        ends = [(timeline.commits[s.before], timeline.commits[s.after]) for s in (self, other)]
        # Series meet a new dependency at different commits of TorchRL, so only dates compare.
        if all(old.hash == new.hash for old, new in ends):
            return max(old.since for old, _ in ends) < min(new.since for _, new in ends)
        return max(old.position for old, _ in ends) < min(new.position for _, new in ends)


def find(case: Case, files: Sequence[ResultFile], policy: Policy) -> list[Step]:
    """The steps of a case, oldest first. `files` are one series' `timeline.main_line`."""
    return of(Course(case, files, policy.factor(case)), policy)


def of(course: Course, policy: Policy) -> list[Step]:
    """The steps of a course: its changes of level beyond both the factor and the interval.

    Each level is compared with the one before, then with the lowest and highest since the last
    step.
    """
    case, values = course.case, [figure.floored for figure in course.figures]
    if not values or 0 < max(values) <= course.factor * min(values):
        return []
    line = course.levels
    spans, lowest, highest = [], 0, 0
    for end in range(1, len(line)):
        for begin in end - 1, lowest, highest:
            if found := _nearest_change(course, line[begin], line[end]):
                spans.append((begin, end, *found))
                lowest = highest = end
                break
        lowest = min(end, lowest, key=lambda index: line[index].floored)
        highest = max(end, highest, key=lambda index: line[index].floored)
    steps = []
    for number, (begin, end, old, new, change) in enumerate(spans):
        before, after, verdict = line[begin], line[end], change.verdict
        factor = course.factor_at(min(before.floored, after.floored))
        reversals = (
            line[last] for _, last, *_, other in spans[number:] if other.verdict is not verdict
        )
        undoing = next(
            (level for level in reversals if _undoes(level, before, after, factor)), None
        )
        latest = undoing or line[-1]
        is_undone = _undoes(latest, before, after, factor)
        state_at = (latest.first if is_undone else latest.last).commit
        since = course.between(course.standings[old.commit], course.standings[state_at])
        unless_undone = State.HOLDS if since.verdict is verdict else State.UNCLEAR
        steps.append(
            Step(
                *(case, old.commit, new.commit, *change),
                factor=policy.factor(case),
                gradual=end - begin > 1 or old is not before.last or new is not after.first,
                state=State.UNDONE if is_undone else unless_undone,
                state_at=state_at,
                now=since.new,
                since=since.interval,
                accepted=policy.accepted(case, old.torchrl, new.torchrl, change.interval.ratio),
                causes=new.causes_since(old.commit, case),
            )
        )
    return steps


def _nearest_change(
    course: Course, before: Level, after: Level
) -> tuple[ResultFile, ResultFile, Change] | None:
    """The nearest two commits that show a change of level. Adjacent ones may be too noisy."""
    if course.verdict(before, after) not in CHANGED:
        return None
    older, newer = (before.points or [before])[::-1][:LONG], (after.points or [after])[:LONG]
    for a, b in sorted(itertools.product(range(len(older)), range(len(newer))), key=sum):
        old, new = older[a].last, newer[b].first
        if (change := course.change(old.commit, new.commit)) and change.verdict in CHANGED:
            return old, new, change
    return None


def _undoes(later: Level, before: Level, after: Level, factor: float) -> bool:
    step, since = after.ratio_to(before), later.ratio_to(before)
    if step.ratio > 1:
        return since.ratio <= factor and since.high < step.ratio
    return since.ratio >= 1 / factor and since.low > step.ratio


def as_rise(step: Step) -> Rise[Step]:
    unit, causes = step.case.unit, step.causes.leading(step.case.unit) if step.causes else []
    if step.causes and unit != "seconds":
        # An operator's name, such as `item` or `to`, says less than the line that calls it.
        causes = [
            c.model_copy(update={"name": c.source})
            if c.source and c in step.causes.operators
            else c
            for c in causes
        ]
    ratio = max(step.interval.ratio, 1e-6)
    return Rise(
        *(step, step.case, unit, step.old, step.new, ratio, causes),
        at=step.after,
        leaks=step.case.is_growth,
    )


def as_findings(steps: Iterable[Step]) -> list[Finding[Step]]:
    """Groups steps into findings.

    A step that several series saw counts once, with causes if any has them.
    """
    once = {(s.case, s.before, s.after): s for s in sorted(steps, key=lambda s: not s.causes)[::-1]}
    return findings.find(map(as_rise, once.values()))
