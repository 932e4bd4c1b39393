"""The small graphs of asv's grid.

asv's own thumbnails average whichever cases each commit has. A commit that ran a larger profile,
with its larger sizes, would then look many times slower.
"""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asv.graph import Graph, resample_data
from asv.publishing import OutputPublisher

from ..history.stored import LABEL


class Thumbnails(OutputPublisher):
    """Takes the place of asv's own SummaryGrid."""

    name = "thumbnails"
    order = 0.5

    @classmethod
    def publish(cls, conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: Any) -> None:
        for name in benchmarks:
            if group := graphs.get_graph_group(name):
                for graph in group if benchmarks[name].get("rate") else ():
                    _invert(Path(conf.html_dir, f"{graph.path}.json"))
                paired = [graph for graph in group if LABEL.items() <= graph.params.items()]
                _summary(name, paired or group, Path(conf.html_dir)).save(conf.html_dir)


def _invert(file: Path) -> None:
    """Turns a graph's values into rates, which are stored as seconds per item."""

    def inverse(value: Any) -> Any:
        return list(map(inverse, value)) if isinstance(value, list) else value and 1 / value

    points = [[revision, inverse(values)] for revision, values in json.loads(file.read_bytes())]
    file.write_text(json.dumps(points))


def _summary(name: str, graphs: list[Any], site: Path) -> Any:
    cases: dict[tuple[str, int], dict[int, float | None]] = {}
    for graph in graphs:
        # Reading the saved graph is faster than having asv average its points again.
        for revision, values in json.loads((site / f"{graph.path}.json").read_bytes()):
            for index, value in enumerate([values] if graph.scalar_series else values):
                cases.setdefault((graph.path, index), {})[revision] = value
    revisions = sorted({revision for case in cases.values() for revision in case})
    line = chained(*([case.get(revision) for revision in revisions] for case in cases.values()))
    summary = Graph(name, {"summary": ""})
    for revision, value in resample_data(list(zip(revisions, line, strict=True))):
        summary.add_data_point(revision, value)
    return summary


def chained(*series: Sequence[float | None]) -> list[float | None]:
    """The geometric mean of several series. A new series joins at the current level."""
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
