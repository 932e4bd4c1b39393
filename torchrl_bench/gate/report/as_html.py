"""report.html: one file, with no scripts and nothing to fetch."""

import math
from pathlib import Path

from ...phrases import amounts, pages
from ...phrases import results as phrases
from ...stats.decision import Verdict
from ..outcome import Outcome
from . import columns, environments, findings, wording

_WIDEST = 2.0
"""The largest ratio on the plot's axis, so that one huge change does not flatten the others."""


def render(outcome: Outcome) -> str:
    bounds = [
        abs(math.log(bound))
        for result in outcome.having(*Verdict)
        if result.interval
        for bound in (result.interval.low, result.interval.high)
    ]
    margin, found = math.log(outcome.factor_of_tests), findings.of(outcome)
    reach = max(2 * margin, min(math.log(_WIDEST), 1.1 * max(bounds, default=0)))

    def position(ratio: float) -> float:
        """Per cent of the plot's width, on a log scale."""
        return round(50 + 48 * max(-1, min(1, math.log(ratio) / reach)), 2)

    return pages.render(
        Path(__file__).with_name("report.html.jinja"),
        outcome=outcome,
        results=[] if outcome.head_error or outcome.identical else outcome.having(*Verdict),
        findings=found,
        repeats=findings.repeats(outcome, found),
        alike=wording.alike(outcome.having(*Verdict)),
        wording=wording,
        phrases=phrases,
        amounts=amounts,
        columns=columns,
        environments=environments,
        position=position,
        edge=math.exp(reach),
    )
