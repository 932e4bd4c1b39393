"""Checks carried figures by measuring some, and locates a change that the traces have missed."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..base.progress import counted
from ..stats.decision import CHANGED
from ..suite.catalog import Case
from . import levels
from .levels import Level
from .recorder import Recorder
from .result_file import ResultFile

log = logging.getLogger(__name__)

LONGEST_CHAIN = 25
"""A figure is measured again once it has been carried over so many changes of the package."""
_TOLERANCE = 1.03


def check(recorder: Recorder, line: Sequence[ResultFile], cases: Sequence[Case]) -> None:
    """Measures the doubtful carried figures of `line`, which is the series' main line.

    A chain is a run of consecutive commits that carry the same figure.
    """
    tried = defaultdict[Case, set[str]](set)
    while True:
        due = defaultdict[str, dict[Case, list[Level]]](dict)
        for case in cases:
            # One chain per case at a time, since a check changes the case's chains.
            if rest := next(_doubtful(case, line, tried[case]), None):
                due[rest[0].first.commit][case] = rest
                tried[case].add(rest[0].first.content)
        if not due:
            return
        for commit, chains in due.items():
            file, title = recorder.series.files[commit], "Checking {} carried figures"
            recorder.engine.progress.say(f"{counted(title, len(chains))} on {commit[:8]}")
            recorder.measure(file, list(chains))
            changed = {f.commit: f for case in chains for f in _pass_on(case, chains[case])}
            for other in changed.values():
                recorder.series.save(other)
        cases = list({case: None for chains in due.values() for case in chains})


def _doubtful(case: Case, line: Sequence[ResultFile], tried: set[str]) -> Iterator[list[Level]]:
    """Yields, for each chain that needs a check, the commit to measure and those beyond it."""
    figures = levels.figures(case, line)
    places = {figure.first.commit[:8]: place for place, figure in enumerate(figures)}
    origins = [point.origin if (point := f.first.point(case)) else "" for f in figures]
    for origin, group in itertools.groupby(range(len(figures)), origins.__getitem__):
        if not origin:
            continue
        chain, start = list(group), places.get(origin)
        # Commits with the same package have the same figure for certain.
        exact = "" if start is None else figures[start].first.content
        # A figure may have spread from another branch, or over commits that were measured since.
        directions = [1] if start == chain[0] - 1 else [-1] if start == chain[-1] + 1 else [1, -1]
        for outwards in directions:
            members = [figures[place] for place in chain[::outwards]]
            after = chain[::outwards][-1] + outwards
            beyond = figures[after] if 0 <= after < len(figures) else None
            contents = [member.first.content for member in members]
            others = [content for content in dict.fromkeys(contents) if content != exact]
            chosen = _to_measure(others, members[0], beyond, tried)
            if chosen and chosen not in tried:
                yield members[contents.index(chosen) :]


def _to_measure(contents: list[str], carried: Level, beyond: Level | None, tried: set[str]) -> str:
    """The content hash to measure in a chain, or "". `beyond` is the figure after the chain."""
    if beyond is None:
        return contents[-1] if len(contents) >= LONGEST_CHAIN else ""
    if not contents or not _differ(beyond, carried):
        return ""
    # The commit after the chain most likely made the difference, so measure the chain's last. If
    # that commit was itself measured as a check, the change is inside the chain: bisect it.
    return contents[len(contents) // 2 if beyond.first.content in tried else -1]


def _pass_on(case: Case, chain: list[Level]) -> list[ResultFile]:
    """Gives the rest of a chain the new figure of its first commit. Returns the files changed."""
    file, *rest = (level.first for level in chain)
    if not (file.measured(case) and (point := file.point(case))):
        return []
    if _differ(levels.figures(case, [file])[0], chain[0]):
        log.warning(
            "%s on %s differs from the figure that was carried over", case.name, file.commit[:8]
        )
    for other in rest:
        other.set(case, point.carried_from(file))
    return rest


def _differ(one: Level, other: Level) -> bool:
    return one.ratio_to(other).verdict(_TOLERANCE) in CHANGED
