"""Finds the commits behind a change. A pure search, over measurements that it is given."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

_WORTH_FOLLOWING = 0.7
"""A half is searched if it moved by this share of the factor. It is under 1 to allow for noise."""

Level = Callable[[str], float | None]
"""A commit's log ratio to the first one. None where it cannot be measured."""
_Point = tuple[int, float]
"""A position in the path, and its level."""


@dataclass(frozen=True)
class Candidate:
    """A possible step, between two commits that are neighbours among the measurable ones."""

    before: str
    commit: str
    untestable: tuple[str, ...]
    """The commits between the two."""


def candidates(
    path: Sequence[str], total: float, level: Level, factor: float, probes: Collection[str] = ()
) -> list[Candidate]:
    """The possible steps in `path`, which is oldest first and ends at the log ratio `total`.

    Measures the `probes`, then halves each stretch between them that moved.
    """
    least = _WORTH_FOLLOWING * math.log(factor)
    levels: dict[int, float | None] = {0: 0, len(path) - 1: total}

    def measured(indices: Iterable[int]) -> Iterator[_Point]:
        for index in indices:
            if index not in levels:
                levels[index] = level(path[index])
            if (found := levels[index]) is not None:
                yield index, found

    def follow(points: Sequence[_Point]) -> Iterator[Candidate]:
        stretches = list(itertools.pairwise(points))
        sizes = [abs(end[1] - start[1]) for start, end in stretches]
        # If the whole stretch moved, follow its largest part even if that is under the bar.
        moved = abs(points[-1][1] - points[0][1]) > least / 2
        bar = max(least / 2, min(least, max(sizes))) if moved else least
        for stretch, size in zip(stretches, sizes, strict=True):
            if size >= bar:
                yield from halve(*stretch)

    def halve(start: _Point, end: _Point) -> Iterator[Candidate]:
        low, high = start[0], end[0]
        inside = sorted(range(low + 1, high), key=lambda index: abs(2 * index - low - high))
        # A probe changes code that the case runs, so it is likely to be the step itself.
        likely = [high - 1] if inside and path[high] in probes else []
        if middle := next(measured([*likely, *inside]), None):
            yield from follow([start, middle, end])
        else:
            yield Candidate(path[low], path[high], tuple(path[low + 1 : high]))

    first_look = [i for i, commit in enumerate(path) if commit in probes or i in levels]
    return list(follow(list(measured(first_look))))
