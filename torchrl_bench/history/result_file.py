"""The figures of one point of a series, in asv's result format (version 2)."""

import hashlib
import itertools
import json
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..base import schema, store
from ..base.errors import BenchError
from ..suite.catalog import Case
from . import result_schema
from .result_schema import Followed, Observation

REMEDY = "Restore it from git, or remove it and measure that commit again."
CONFIDENCE = 0.99
"""The confidence level of the intervals in asv's columns."""
_FORMAT = 2
_COLUMNS = [
    *("result", "params", "version", "started_at", "duration", "stats_ci_99_a", "stats_ci_99_b"),
    *("stats_q_25", "stats_q_75", "stats_number", "stats_repeat", "samples"),
]


class Point(NamedTuple):
    value: float | None
    """None where the case failed."""
    low: float | None = None
    high: float | None = None
    repeat: int | None = None
    level_error: float = 0
    """The uncertainty, on a log scale, that all times of the case share. It cancels in ratios."""
    samples: tuple[float, ...] | None = None
    origin: str = ""
    """If the figure was carried over: the first 8 digits of the commit that it was measured on."""

    def carried_from(self, file: "ResultFile") -> "Point":
        return self._replace(origin=self.origin or file.commit[:8])

    @property
    def margin(self) -> float:
        """Half the interval's width, on a log scale."""
        if self.low is None or self.high is None:
            return 0
        return abs(math.log(self.high / self.low)) / 2 if self.low * self.high > 0 else math.inf

    def scaled(self, by: float) -> "Point":
        value, low, high = (figure and figure * by for figure in self[:3])
        samples = self.samples and tuple(sample * by for sample in self.samples)
        return self._replace(value=value, low=low, high=high, samples=samples)


@dataclass
class Row:
    version: str
    started_at: int | None
    points: dict[tuple[str, ...], Point] = field(default_factory=dict)
    observed: dict[tuple[str, ...], list[Observation]] = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, row: result_schema.Row, paired: result_schema.Paired) -> "Row":
        origins = paired.carried.get(name)
        bounds = zip(row.stats_ci_99_b or (), row.stats_q_75 or (), strict=False)
        errors = [math.log(q / high) if high and q and 0 < high < q else 0 for high, q in bounds]
        samples = [found and tuple(found) for found in row.samples or ()]
        bounded = row.result, row.stats_ci_99_a, row.stats_ci_99_b, row.stats_repeat
        stored: tuple[Any, ...] = *bounded, errors, samples, origins or itertools.repeat("")
        columns = zip(*(column or itertools.repeat(None) for column in stored), strict=False)
        points = {
            params: Point(*figures)
            for params, figures in zip(itertools.product(*row.params), columns, strict=False)
            if figures[0] is None or not math.isnan(figures[0])
        }
        observed = {tuple(params): seen for params, seen in paired.observed.get(name, ())}
        return cls(row.version or "", row.started_at, points, observed)

    def grid(self) -> tuple[list[list[str]], list[Point]]:
        """The axes, and a point for each of their combinations."""
        axes = [list(dict.fromkeys(axis)) for axis in zip(*self.points, strict=True)]
        return axes, [self.points.get(key, Point(math.nan)) for key in itertools.product(*axes)]

    def columns(self) -> list[Any]:
        """The row as asv stores it, in the order of `_COLUMNS`."""
        axes, grid = self.grid()
        values, lows, highs = ([_rounded(point[:3][index]) for point in grid] for index in range(3))
        row = [values, axes, self.version, self.started_at]
        repeats = [point.repeat for point in grid]
        if any(repeats):
            # asv tests changes by the interval, and prints the quartiles as the ± of a figure.
            wide_lows = [_rounded(p.low and p.low / math.exp(p.level_error or 0)) for p in grid]
            wide_highs = [_rounded(p.high and p.high * math.exp(p.level_error or 0)) for p in grid]
            row += [None, lows, highs, wide_lows, wide_highs, [r and 1 for r in repeats], repeats]
            if any(point.samples for point in grid):
                row.append([point.samples and list(map(_rounded, point.samples)) for point in grid])
        return row


def _rounded(figure: float | None) -> float | None:
    """To six significant digits. Integers stay exact."""
    return float(f"{figure:.6g}") if isinstance(figure, float) else figure


@dataclass
class ResultFile:
    commit: str
    """Names the point: TorchRL's commit, or a `point_name` if dependencies are followed."""
    env_name: str
    date: int
    params: dict[str, str]
    """What asv splits its graphs by: the machine and the matrix."""
    env_vars: dict[str, str]
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of the libraries that were loaded."""
    rows: dict[str, Row] = field(default_factory=dict)
    content: str = ""
    """A hash that is equal for commits whose package and dependencies are byte-identical."""
    absent: dict[str, str] = field(default_factory=dict)
    """The cases whose API is newer than the commit: each one's version by its name."""
    causes: dict[str, result_schema.StoredCauses] = field(default_factory=dict)
    """The causes of the steps that end at this commit, by the case's name."""
    variables: dict[str, str] | None = None
    """The series' `conditions.variables`. None where they were not recorded."""
    followed: Followed | None = None
    followed_on: str = ""
    """TorchRL's commit, if dependencies are followed."""
    since: int = 0
    """When the point was added, if dependencies are followed. It orders one commit's points."""
    path: Path | None = field(default=None, compare=False)
    """The path that the file was read from."""

    @property
    def torchrl(self) -> str:
        """TorchRL's git commit, which differs from `commit` if dependencies are followed."""
        return self.followed_on or self.commit

    @property
    def name(self) -> str:
        """The file's name in the machine's folder."""
        point = f"+{self.commit[:8]}" * bool(self.followed)
        return f"{self.torchrl[:8]}-{self.env_name}{point}.json"

    def point(self, case: Case) -> Point | None:
        row = self.rows.get(case.benchmark)
        return row.points.get(case.params) if row and row.version == case.version else None

    def causes_since(self, base: str, case: Case) -> result_schema.StoredCauses | None:
        found = self.causes.get(case.name)
        return found if found and (found.base, found.version) == (base, case.version) else None

    def has(self, case: Case) -> bool:
        """Whether the case needs no measuring: it has a figure, or this commit lacks its API."""
        point = self.point(case)
        return point.value is not None if point else self.absent.get(case.name) == case.version

    def measured(self, case: Case) -> bool:
        """Whether the case has a figure that was not carried over."""
        return bool((point := self.point(case)) and point.value is not None and not point.origin)

    def set(self, case: Case, point: Point) -> None:
        row = self.rows.get(case.benchmark)
        same_axes = row and all(len(params) == len(case.params) for params in row.points)
        if not (row and same_axes and row.version == case.version):
            row = self.rows[case.benchmark] = Row(case.version, round(1000 * time.time()))
        # No graph can show an infinite figure, so it counts as a failure.
        row.points[case.params] = Point(None) if math.isinf(point.value or 0) else point
        if point.value is not None:
            self.absent.pop(case.name, None)

    def set_absent(self, case: Case) -> None:
        """Notes that the commit lacks the case's API, and drops any failure or carried figure."""
        self.absent[case.name] = case.version
        if not self.measured(case):
            self.remove(case)

    def remove(self, case: Case) -> None:
        if self.point(case):
            del self.rows[case.benchmark].points[case.params]

    def observations(self, case: Case) -> list[Observation]:
        """The case's stored list, which callers may append to. The case must have a point."""
        return self.rows[case.benchmark].observed.setdefault(case.params, [])

    @classmethod
    def read(cls, file: Path) -> "ResultFile":
        data = schema.read_json(file, result_schema.Result, REMEDY)
        commit, paired = data.commit_hash, data.paired
        found = cls(
            commit=point_name(commit, paired.followed) if paired.followed else commit,
            env_name=data.env_name,
            date=data.date,
            params=data.params,
            env_vars=data.env_vars,
            versions=data.requirements,
            rows={name: Row.parse(name, row, paired) for name, row in data.results.items()},
            content=paired.content,
            absent=paired.absent,
            causes=paired.causes,
            variables=paired.variables,
            followed=paired.followed,
            followed_on=commit if paired.followed else "",
            since=paired.since,
            path=file,
        )
        # asv shortens a long name to its MD5.
        digest = hashlib.md5(data.env_name.encode(), usedforsecurity=False).hexdigest()
        if file.name not in (found.name, f"{commit[:8]}-env-{digest}.json"):
            raise BenchError(
                f"{file} holds the results that belong in {found.name}. Remove it if it is a copy, "
                "or give it that name."
            )
        return found

    def write(self, machine_folder: Path) -> None:
        store.write(machine_folder / self.name, self.as_text())

    def as_text(self) -> str:
        rows = {name: row for name, row in self.rows.items() if row.points}
        origins = {name: [p.origin for p in row.grid()[1]] for name, row in rows.items()}
        paired = result_schema.Paired.model_construct(
            carried={name: found for name, found in origins.items() if any(found)},
            causes=self.causes,
            observed={
                name: observed
                for name, row in rows.items()
                if (observed := [(list(key), seen) for key, seen in row.observed.items() if seen])
            },
            variables=self.variables,
            followed=self.followed,
            since=self.since,
        ).model_dump(exclude_defaults=True)
        data = {
            "commit_hash": self.torchrl,
            "env_name": self.env_name,
            "date": self.date,
            "params": self.params,
            "python": self.params["python"],
            "requirements": self.versions,
            "env_vars": self.env_vars,
            "result_columns": _COLUMNS,
            "results": {name: row.columns() for name, row in rows.items()},
            "durations": {},
            "paired": {"content": self.content, "absent": self.absent, **paired},
            "version": _FORMAT,
        }
        return json.dumps(data, separators=(",", ":"))


def point_name(commit: str, followed: Followed) -> str:
    """A name that replaces the commit's hash, since one commit can have several points."""
    return store.key(commit, followed.tensordict, followed.torch)
