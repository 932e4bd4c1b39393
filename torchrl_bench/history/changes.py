"""A case's change between any two commits. Every ratio and verdict of a history comes from here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ..measure.counts import syncs
from ..measure.verdicts import tally
from ..stats.decision import CHANGED, Interval, Verdict
from ..suite.catalog import Case
from . import levels
from .levels import Level
from .result_file import ResultFile

LONG = 6
"""A level is long if it holds at least this many figures."""
_MOST_EXACT = 64
"""A case with more distinct exact figures is rounded: the site stores a change for each pair."""


class Change(NamedTuple):
    old: float
    new: float
    """The two commits' figures, in the case's unit."""
    interval: Interval
    verdict: Verdict
    """SLOWER for more time, memory or work, and FASTER for less."""


class Standing(NamedTuple):
    """A commit's figure in a case's history, and the level that it belongs to."""

    figure: Level
    """The commit's own figure or, in a long history, the less noisy mean of its long level."""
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
        self.case, self._beside, self._own_factor = case, beside, factor
        self.figures = levels.figures(case, line)
        least = min((figure.floored for figure in self.figures), default=None)
        self.factor = self.factor_at(least)
        """The factor at its lowest figure. No change counts unless its range exceeds that."""
        is_exact = not any(figure.margin for figure in self.figures)
        distinct = {figure.floored for figure in self.figures}
        if is_exact and len(distinct) > _MOST_EXACT and self.factor > 1.02:
            self.figures = [replace(f, floored=float(f"{f.floored:.3g}")) for f in self.figures]

    def factor_at(self, figure: float | None) -> float:
        """The gate's factor for a rise from this figure, so that the gate confirms each change."""
        return syncs.factor_for(self.case, tally.factor_for(self.case, self._own_factor, figure))

    def verdict(self, old: Level, new: Level) -> Verdict:
        return new.ratio_to(old).verdict(self.factor_at(min(old.floored, new.floored)))

    @cached_property
    def levels(self) -> list[Level]:
        return levels.find(self.figures)

    @cached_property
    def standings(self) -> dict[str, Standing]:
        """The standing of each commit that has a figure, by commit."""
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
        """The change between two commits, or None unless both have a figure."""
        old, new = self.standings.get(before), self.standings.get(after)
        return self.between(old, new) if old and new else None

    def between(self, old: Standing, new: Standing) -> Change:
        """A change counts only if the levels show it too, since some figures differ by chance."""
        interval = new.figure.ratio_to(old.figure)
        verdict = self.verdict(old.figure, new.figure)
        if verdict in CHANGED and self.verdict(old.level, new.level) is not verdict:
            verdict = Verdict.UNDECIDED
        return Change(old.figure.value, new.figure.value, interval, verdict)
