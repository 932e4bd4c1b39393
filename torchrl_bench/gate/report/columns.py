"""What the reports show of each case, after its verdict, name, ratio, interval and figures."""

from collections.abc import Callable

from ...measure.verdicts.tally import CaseResult
from ...phrases import results

COLUMNS: dict[str, Callable[[CaseResult], str]] = {
    "counts": results.changed_counts,
}
"""Cell texts by title. Each is a column in report.md, and a line in the terminal and the HTML."""


def lines(result: CaseResult) -> list[str]:
    return [f"{title}: {text}" for title, cell in COLUMNS.items() if (text := cell(result))]
