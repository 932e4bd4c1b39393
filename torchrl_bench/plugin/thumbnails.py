"""The small graphs of the site's front page.

asv averages whichever cases each commit has, so a commit that ran a larger profile, with its
larger sizes, looks many times slower.
"""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from asv import graph

from ..history.stored import LABEL
from .patching import wrap


def chained(*series: Sequence[float | None]) -> list[float | None]:
    """A line that moves only as far as the cases measured before have moved."""
    scales: dict[int, float] = {}
    line: list[float | None] = []
    level = None
    for values in zip(*series, strict=True):
        present = {index: value for index, value in enumerate(values) if value and value > 0}
        if continued := [value / scales[i] for i, value in present.items() if i in scales]:
            level = statistics.geometric_mean(continued)
        elif present and level is None:
            level = statistics.geometric_mean(present.values())
        line.append(level if present else None)
        if level:
            scales = {index: value / level for index, value in present.items()} | scales
    return line


def _paired_if_any(original: Callable[[list[Any]], Any], graphs: list[Any]) -> Any:
    return original([g for g in graphs if LABEL.items() <= g.params.items()] or graphs)


def install() -> None:
    wrap(graph, "make_summary_graph", _paired_if_any)
    graph._compute_summary_data_series = chained
