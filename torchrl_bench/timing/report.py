"""One commit's figures as tables: eager beside compiled, and CPU beside CUDA."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..base import shell, table
from ..phrases import amounts
from ..repo.commit import Commit
from ..suite.catalog import Case
from . import ranking
from .ranking import Ranking
from .run import Measurement

Axes = Mapping[str, Sequence[str]]
"""Each benchmark's parameter names."""
_DETAILS = (
    "  range (processes)",
    "  on a quiet machine",
    "  throughput",
    "  includes other programs' load",
)


class _Cell(NamedTuple):
    title: str
    """The workload, without what the columns vary."""
    column: str
    row: str


def _cell(case: Case, axes: Axes) -> _Cell:
    modes, devices, others = [], [], []
    names = axes.get(case.benchmark)
    if names is None:
        # A count outside the gate profile is not listed. It has the parameters of its class.
        siblings = (n for name, n in axes.items() if name.startswith(f"{case.workload[0]}."))
        names = next(n for n in siblings if len(n) == len(case.params))
    for axis, value in zip(names, case.params, strict=True):
        if axis in ("mode", "backend"):
            modes.append(value.strip("'"))
        elif axis == "device":
            devices.append(value.strip("'"))
        else:
            others.append(value)
    if case.method.endswith("_compiled"):
        modes = ["compiled", *(mode for mode in modes if mode != "default")]
    row = re.sub("^track_|_(eager|compiled)$", "", case.method).replace("peakmem", "peak_memory")
    if not case.kind.shares_workload and case.measure == "time":
        # Its title has the test's or the script's name.
        row = "time"
    title = case.workload[0] + f"({', '.join(others)})" * bool(others)
    title += case.name.removeprefix(replace(case, size=()).name)
    return _Cell(title, " ".join([*(modes or ["eager"]), *devices]), row.replace("_", " "))


def _shown(value: float, case: Case) -> str:
    return amounts.figure(value, case) if case.rate else amounts.count(value, case.unit)


def _rows(name: str, cells: Sequence[Measurement | None]) -> Iterator[list[str]]:
    """A figure's row, and those of its range, quiet time, throughput and clock."""

    def texts(cell: Measurement | None) -> tuple[str, ...]:
        if not (cell and cell.samples):
            state = "failed" if cell and cell.error else "skipped" if cell else ""
            return state, *[""] * len(_DETAILS)
        case = cell.case
        ends = sorted((min(cell.samples), max(cell.samples)), reverse=bool(case.rate))
        spread = " to ".join(_shown(end, case) for end in ends)
        return (
            _shown(cell.median, case),
            f"{spread} ({len(cell.samples)})" * (len(cell.samples) > 1),
            amounts.figure(cell.quiet, case),
            amounts.throughput(cell.median, case),
            "yes" * cell.includes_waits,
        )

    for label, *row in zip((name, *_DETAILS), *map(texts, cells), strict=True):
        if any(row):
            yield [label, *row]


def lines(commit: Commit, measurements: Sequence[Measurement], axes: Axes) -> list[str]:
    tables: dict[str, dict[tuple[str, str], Measurement]] = defaultdict(dict)
    for found in sorted(measurements, key=lambda found: found.case.measure != "time"):
        if found.samples or found.skip or found.error:
            title, column, row = _cell(found.case, axes)
            tables[title][row, column] = found
            if found.peaks:
                peak = Measurement(replace(found.case, unit="bytes", throughput=None), found.peaks)
                tables[title]["peak memory", column] = peak
    told = [commit.title, ", ".join(amounts.loaded(commit.versions))]
    for title, cells in tables.items():
        names, columns = (list(dict.fromkeys(part)) for part in zip(*cells, strict=True))
        columns.sort(key=lambda column: not column.startswith("eager"))
        if not any("compiled" in column for column in columns):
            header = [column.removeprefix("eager").strip() for column in columns]
        else:
            header = columns
        rows = [r for n in names for r in _rows(n, [cells.get((n, c)) for c in columns])]
        body = table.aligned([["", *header], *rows] if any(header) else rows)
        told += ["", title, *(f"  {line}" for line in body)]
    problems = {m.error or m.skip: m for m in reversed(measurements) if m.error or m.skip}
    for text, found in reversed(problems.items()):
        how = "failed" if found.error else "skipped"
        told += ["", f"{found.case.name} {how}:", shell.tail(text, 8)]
    return told


def ranked(measurements: Sequence[Measurement], rankings: Sequence[Ranking]) -> list[str]:
    times = {m.case: m.median for m in measurements if m.samples and m.case.unit == "seconds"}
    told = []
    for found in rankings:
        rows = [["fastest first", "time", "over the fastest, side by side (95% interval)", ""]]
        for place, (case, ratio) in enumerate(found.items()):
            seconds = times[case]
            over = f"{ratio.ratio:.2f}" + f" ({ratio.low:.2f} to {ratio.high:.2f})" * bool(place)
            rows.append(
                [case.name, amounts.figure(seconds, case), over, amounts.throughput(seconds, case)]
            )
        told += ["", *table.aligned(rows)]
    if any(len(group) > ranking.MOST_VARIANTS for group in ranking.groups(times)):
        told += [
            "",
            f"To rank a benchmark's variants, select at most {ranking.MOST_VARIANTS} with -b.",
        ]
    return told
