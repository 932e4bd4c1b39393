"""Figures as CSV, with a row for each case and commit."""

import csv
import io
from collections.abc import Sequence

from ..base import shell
from .rows import Sheet

_COLUMNS = (
    *("commit", "name", "side", "case", "unit", "value", "low", "high", "processes"),
    *("verdict", "ratio", "ratio_low", "ratio_high", "note"),
)


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, float):
        return float(f"{value:.10g}")
    if not isinstance(value, str):
        return value
    text = " ".join(shell.printable(value).split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def render(sheets: Sequence[Sheet]) -> str:
    text = io.StringIO()
    # All text is quoted, because some spreadsheets also split cells at a semicolon.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for sheet in sheets:
        for row in sheet.rows:
            commit, case, found = sheet.commit, row.case, row.interval
            bounds = (row.high, row.low) if case.rate else (row.low, row.high)
            cells = (
                *(commit.hash, commit.name, sheet.side, case.name, case.rate or case.unit),
                *map(case.as_given, (row.value, *bounds)),
                *(row.processes, row.verdict),
                *((found.ratio, found.low, found.high) if found else (None,) * 3),
                shell.tail(row.note, 1),
            )
            writer.writerow(map(_cell, cells))
    return text.getvalue()
