"""report.html: one file, with no scripts and nothing to fetch."""

import math
from pathlib import Path

import jinja2

from ...base import shell
from ...phrases import amounts
from ...phrases import causes as explanation
from ...phrases import results as phrases
from ...stats.decision import Verdict
from ..outcome import Outcome
from . import columns, environments, wording

_WIDEST = 2.0
"""The largest ratio on the plot's axis, so that one huge change does not flatten the others."""


def render(outcome: Outcome) -> str:
    bounds = [
        abs(math.log(bound))
        for result in outcome.results
        if result.interval
        for bound in (result.interval.low, result.interval.high)
    ]
    margin = math.log(outcome.factor)
    reach = max(2 * margin, min(math.log(_WIDEST), 1.1 * max(bounds, default=0)))

    def position(ratio: float) -> float:
        """Per cent of the plot's width, on a log scale."""
        return round(50 + 48 * max(-1, min(1, math.log(ratio) / reach)), 2)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.jinja").render(
        outcome=outcome,
        results=[] if outcome.head_error or outcome.identical else outcome.having(*Verdict),
        alike=wording.alike(outcome.having(*Verdict)),
        wording=wording,
        phrases=phrases,
        amounts=amounts,
        columns=columns,
        explanation=explanation,
        environments=environments,
        position=position,
        edge=math.exp(reach),
    )
    return shell.printable(page)
