"""An outcome's slower cases, as findings."""

import math

from ...measure.tally import CaseResult
from ...phrases import findings
from ...phrases.findings import Finding, Rise
from ...stats.blocks import Kind
from ...stats.decision import Verdict
from ..outcome import Outcome


def of(outcome: Outcome) -> list[Finding[CaseResult]]:
    """Those that block come first."""
    found = findings.find(map(_rise, outcome.having(Verdict.SLOWER)))
    return sorted(found, key=lambda finding: finding.worst.source.accepted)


def _rise(result: CaseResult) -> Rise[CaseResult]:
    """The most harmful of the case's figures."""
    case, interval, found = result.case, result.interval, result.causes
    tables = (found.compiler, found.modules, found.functions, found.operators) if found else ()
    causes = [growth for table in tables for growth in table]
    by_bytes = sorted(causes, key=lambda growth: growth.bytes <= 0)

    def rise(
        unit: str, old: float, new: float, ratio: float, leaks: bool, kind: str
    ) -> Rise[CaseResult]:
        likeliest = by_bytes if unit == "bytes" else causes
        return Rise(result, case, unit, old, new, ratio, likeliest, result.accepted, leaks, kind)

    rises = [
        rise(c.unit, c.base, c.head, c.ratio, c.kind in (Kind.RETAINED, Kind.HANDLES), c.kind)
        for c in result.hidden_costs
    ]
    if not rises or (interval and interval.low > 1):
        ratio = interval.ratio if interval else math.inf
        rises.append(rise(case.unit, result.base or 0, result.head or 0, ratio, case.is_growth, ""))
    return max(rises, key=lambda rise: rise.harm)
