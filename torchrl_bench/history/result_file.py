"""One commit's figures, in asv's result format (version 2)."""

import itertools
import json
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..base import store
from ..base.errors import BenchError
from ..suite.catalog import Case

_FORMAT = 2
_COLUMNS = [
    *("result", "params", "version", "started_at", "duration", "stats_ci_99_a", "stats_ci_99_b"),
    *("stats_q_25", "stats_q_75", "stats_number", "stats_repeat"),
]


class Point(NamedTuple):
    value: float | None
    """None where the case failed."""
    low: float | None = None
    high: float | None = None
    repeat: int | None = None

    @property
    def margin(self) -> float:
        """Half the interval's width, on a log scale."""
        if self.low is None or self.high is None:
            return 0
        return math.log(self.high / self.low) / 2 if self.low > 0 else math.inf

    def scaled(self, by: float) -> "Point":
        value, low, high = (figure and figure * by for figure in self[:3])
        return Point(value, low, high, self.repeat)


@dataclass
class Row:
    version: str
    started_at: int | None
    points: dict[tuple[str, ...], Point] = field(default_factory=dict)

    @classmethod
    def parse(cls, row: dict[str, Any]) -> "Row":
        names = ("result", "stats_ci_99_a", "stats_ci_99_b", "stats_repeat")
        columns = zip(*(row.get(name) or itertools.repeat(None) for name in names), strict=False)
        points = {
            params: Point(*figures)
            for params, figures in zip(itertools.product(*row["params"]), columns, strict=False)
            if figures[0] is None or not math.isnan(figures[0])
        }
        return cls(row.get("version", ""), row.get("started_at"), points)

    def columns(self) -> list[Any]:
        axes = [list(dict.fromkeys(axis)) for axis in zip(*self.points, strict=True)]
        grid = [self.points.get(params, Point(math.nan)) for params in itertools.product(*axes)]
        values, lows, highs = ([_short(point[index]) for point in grid] for index in range(3))
        row = [values, axes, self.version, self.started_at]
        repeats = [point.repeat for point in grid]
        if any(repeats):
            # asv's tables print the quartiles as ±, and ours should show the interval.
            row += [None, lows, highs, lows, highs, [r and 1 for r in repeats], repeats]
        return row


def _short(figure: float | None) -> float | None:
    return float(f"{figure:.6g}") if isinstance(figure, float) else figure


@dataclass
class ResultFile:
    commit: str
    env_name: str
    date: int
    params: dict[str, str]
    """What asv splits its graphs by: the machine and the matrix."""
    env_vars: dict[str, str]
    versions: dict[str, str] = field(default_factory=dict)
    """The versions really loaded."""
    rows: dict[str, Row] = field(default_factory=dict)
    content: str = ""
    """Equal for commits whose package and dependencies are byte-identical."""
    absent: dict[str, str] = field(default_factory=dict)
    """The versions, by name, of the cases whose API is newer than the commit."""

    def point(self, case: Case) -> Point | None:
        row = self.rows.get(case.benchmark)
        return row.points.get(case.params) if row and row.version == case.version else None

    def has(self, case: Case) -> bool:
        point = self.point(case)
        return point.value is not None if point else self.absent.get(case.name) == case.version

    def set(self, case: Case, point: Point) -> None:
        row = self.rows.get(case.benchmark)
        same_axes = row and all(len(params) == len(case.params) for params in row.points)
        if not (row and same_axes and row.version == case.version):
            row = self.rows[case.benchmark] = Row(case.version, round(1000 * time.time()))
        row.points[case.params] = point

    @classmethod
    def read(cls, file: Path) -> "ResultFile":
        try:
            data = json.loads(file.read_bytes())
            if data["version"] != _FORMAT:
                raise ValueError(f"its format is {data['version']}, not {_FORMAT}")
            rows = {
                name: Row.parse(dict(zip(data["result_columns"], row, strict=False)))
                for name, row in data["results"].items()
            }
            own = data.get("paired", {})
            return cls(
                commit=data["commit_hash"],
                env_name=data["env_name"],
                date=data["date"],
                params=data["params"],
                env_vars=data.get("env_vars", {}),
                versions=data["requirements"],
                rows=rows,
                content=own.get("content", ""),
                absent=dict(own.get("absent", {})),
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BenchError(
                f"{file} is damaged ({error!r}). Restore it from git, or remove it and measure "
                "that commit again."
            ) from None

    def write(self, machine_folder: Path) -> None:
        data = {
            "commit_hash": self.commit,
            "env_name": self.env_name,
            "date": self.date,
            "params": self.params,
            "python": self.params["python"],
            "requirements": self.versions,
            "env_vars": self.env_vars,
            "result_columns": _COLUMNS,
            "results": {name: row.columns() for name, row in self.rows.items() if row.points},
            "durations": {},
            "paired": {"content": self.content, "absent": self.absent},
            "version": _FORMAT,
        }
        file = machine_folder / f"{self.commit[:8]}-{self.env_name}.json"
        store.write(file, json.dumps(data, separators=(",", ":")))
