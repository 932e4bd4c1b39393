"""A series' absolute times, which are derived whenever results are read and never stored.

Each stored time is a ratio times the reference's first measurement, which may be from a day of
heavy load. Every later run notes how long the reference took, and the newest runs vote on the
scale.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..suite.catalog import case_name
from .result_file import ResultFile, Row
from .result_schema import Observation

VOTERS = 9
"""How many of the newest runs have a vote."""
_TOLERANCE = 1.1
"""A smaller correction is not made, so that the times do not move with every run."""
_AS_STORED = Observation(at=0, seconds=1, stored=1, error=0)


def vote(observations: Iterable[Observation]) -> Observation:
    """The median of the newest runs. The stored times are the oldest vote, and win a tie."""
    quietest = {seen.at: seen for seen in sorted(observations, key=lambda seen: -seen.scale)}
    newest = [_AS_STORED, *(quietest[at] for at in sorted(quietest))][-VOTERS:]
    ranked = sorted(newest, key=lambda seen: seen.scale)
    middle = ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]
    winner = min(middle, key=lambda seen: abs(math.log(seen.scale)))
    return winner if abs(math.log(winner.scale)) > math.log(_TOLERANCE) else _AS_STORED


def corrected(files: Sequence[ResultFile]) -> list[ResultFile]:
    """Copies of a series' files, with times scaled as its runs voted. They must not be saved."""
    observed = defaultdict[tuple[str, str, tuple[str, ...]], list[Observation]](list)
    for file in files:
        for name, row in file.rows.items():
            for params, seen in row.observed.items():
                observed[name, row.version, params] += seen
    winners = defaultdict[tuple[str, str], dict[tuple[str, ...], Observation]](dict)
    for (name, version, params), seen in observed.items():
        if (winner := vote(seen)) is not _AS_STORED:
            winners[name, version][params] = winner

    def correct(file: ResultFile) -> ResultFile:
        rows, causes = dict(file.rows), dict(file.causes)
        for name, row in file.rows.items():
            if of_row := winners.get((name, row.version)):
                rows[name] = _scaled(row, of_row)
                for params, winner in of_row.items():
                    if (case := case_name(name, params)) in causes:
                        causes[case] = causes[case].scaled(winner.scale)
        return replace(file, rows=rows, causes=causes)

    return list(map(correct, files)) if winners else list(files)


def _scaled(row: Row, winners: dict[tuple[str, ...], Observation]) -> Row:
    points = dict(row.points)
    for params in winners.keys() & points.keys():
        winner = winners[params]
        points[params] = points[params].scaled(winner.scale)._replace(level_error=winner.error)
    return replace(row, points=points)
