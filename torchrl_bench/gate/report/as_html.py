"""report.html: one file, with no scripts and nothing to fetch."""

import functools
import math
from pathlib import Path

from ...phrases import amounts, pages
from ...phrases import results as phrases
from ..outcome import Outcome
from . import as_markdown, columns, content, gains, wording
from .rows import Concern

_WIDEST = 2.0
"""The largest ratio on the plot's axis, so that one huge change does not flatten the others."""


def render(outcome: Outcome) -> str:
    report = content.of(outcome)
    plotted = (row.plotted for row in report.rows if row.plotted)
    bounds = [abs(math.log(bound)) for found in plotted for bound in (found.low, found.high)]
    margin = math.log(outcome.factor_of_tests)
    reach = max(2 * margin, min(math.log(_WIDEST), 1.1 * max(bounds, default=0)))

    def position(ratio: float) -> float:
        """Per cent of the plot's width, on a log scale."""
        return round(50 + 48 * max(-1, min(1, math.log(ratio) / reach)), 2)

    return pages.render(
        Path(__file__).with_name("report.html.jinja"),
        outcome=outcome,
        report=report,
        rows={concern.value: report.concerning(concern) for concern in Concern},
        check=functools.partial(content.check, outcome),
        pasted=report.speed_up and as_markdown.speed_up(report.speed_up),
        on_a_screen=content.ON_A_SCREEN,
        gains_header=gains.HEADER,
        wording=wording,
        phrases=phrases,
        amounts=amounts,
        columns=columns,
        position=position,
        edge=math.exp(reach),
    )
