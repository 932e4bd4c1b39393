"""A case's change between any two commits. Every ratio and verdict of a history comes from here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ..measure import syncs, tally
from ..stats.decision import CHANGED, Interval, Verdict
from ..suite.catalog import Case
from . import levels
from .levels import Level
from .result_file import ResultFile

LONG = 6
"""A level of so many figures is long."""
_MOST_EXACT = 64
"""The site holds a change for each pair of distinct figures, so more than these are rounded."""


class Change(NamedTuple):
    old: float
    new: float
    """The two commits' figures, in the case's unit."""
    interval: Interval
    verdict: Verdict
    """SLOWER for more time, memory or work, and FASTER for less."""


class Standing(NamedTuple):
    """Where a commit stands in a case's history."""

    figure: Level
    """Its own figure. In a long history that is too noisy, and the mean of its level serves."""
    level: Level


class Course:
    """One case's figures along a series' `timeline.main_line`, and at commits `beside` it."""

    def __init__(
        self,
        case: Case,
        line: Sequence[ResultFile],
        factor: float,
        beside: Sequence[ResultFile] = (),
    ) -> None:
        self.case, self._beside = case, beside
        self.figures = levels.figures(case, line)
        least = min((figure.floored for figure in self.figures), default=None)
        self.factor = syncs.factor_for(case, tally.factor_for(case, factor, least))
        """As in the gate, so that it confirms each change."""
        is_exact = not any(figure.margin for figure in self.figures)
        distinct = {figure.floored for figure in self.figures}
        if is_exact and len(distinct) > _MOST_EXACT and self.factor > 1.02:
            self.figures = [replace(f, floored=float(f"{f.floored:.3g}")) for f in self.figures]

    @cached_property
    def levels(self) -> list[Level]:
        return levels.find(self.figures)

    @cached_property
    def standings(self) -> dict[str, Standing]:
        """By commit, for those that have a figure."""
        long = sum(len(level.points) for level in self.levels if len(level.points) >= LONG)
        found, remaining = {}, iter(self.figures)
        for level in self.levels:
            takes_mean = len(level.points) >= LONG and long >= 2 * LONG
            for figure in remaining:
                found[figure.first.commit] = Standing(level if takes_mean else figure, level)
                if figure.last is level.last:
                    break
        beside = levels.figures(self.case, self._beside)
        return {figure.first.commit: Standing(figure, figure) for figure in beside} | found

    def change(self, before: str, after: str) -> Change | None:
        """None unless both commits have a figure."""
        old, new = self.standings.get(before), self.standings.get(after)
        return self.between(old, new) if old and new else None

    def between(self, old: Standing, new: Standing) -> Change:
        """A change needs the word of the levels too: among many figures, some differ by chance."""
        interval = new.figure.ratio_to(old.figure)
        verdict = interval.verdict(self.factor)
        if verdict in CHANGED and new.level.ratio_to(old.level).verdict(self.factor) is not verdict:
            verdict = Verdict.UNDECIDED
        return Change(old.figure.value, new.figure.value, interval, verdict)
