"""An outcome's slower cases, as findings."""

import math
from collections.abc import Iterable

from ...measure.verdicts.tally import CaseResult, HiddenCost
from ...phrases import findings, results
from ...phrases.findings import Finding, Rise
from ...stats.blocks import CostKind
from ...stats.decision import Verdict
from ...suite.catalog import Case
from .. import evidence
from ..outcome import Outcome

_LEAKS = (CostKind.RETAINED, CostKind.HANDLES)


def of(outcome: Outcome) -> list[Finding[CaseResult]]:
    """The outcome's findings, the blocking ones first."""
    blocking = {result.case for result in outcome.blocking}
    # Sampling can end before even a large change is confirmed.
    open_tests = (t for t in outcome.tests if t.verdict is Verdict.UNDECIDED and t.pairs)
    unconfirmed = [test for test in open_tests if test.ratio > evidence.TESTS_FAIL_FROM]
    found = findings.find(map(_rise, [*outcome.having(Verdict.SLOWER), *unconfirmed]))
    return sorted(found, key=lambda finding: not any(r.case in blocking for r in finding.rises))


def repeats(outcome: Outcome, risen: Iterable[Finding[CaseResult]]) -> set[Case]:
    """The cases whose details only repeat those of their finding's worst case of the same kind."""
    found = set()
    for finding in risen:
        first = {rise.measure: rise for rise in finding.rises[::-1]}
        for rise in finding.rises:
            result, told = rise.source, first[rise.measure]
            remarks = result.note, result.outputs, result.hidden_costs, results.decisions(result)
            adds = any(remarks) or result.case.name in outcome.attributions
            if rise is not told and not adds and (told.cause or not rise.cause):
                found.add(rise.case)
    return found


def leading_cost(result: CaseResult) -> HiddenCost | None:
    """The hidden cost that the case's finding reports. None if it reports the typical call."""
    kind = _rise(result).kind if result.hidden_costs else ""
    return next((cost for cost in result.hidden_costs if cost.kind == kind), None)


def _ratio(result: CaseResult) -> float:
    return result.ratio if result.interval or result.verdict is Verdict.UNDECIDED else math.inf


def _rise(result: CaseResult) -> Rise[CaseResult]:
    """The most harmful of the case's figures."""
    case, interval, found = result.case, result.interval, result.causes
    tables = (found.compiler, found.modules, found.functions, found.operators) if found else ()
    causes = [growth for table in tables for growth in table]
    by_bytes = sorted(causes, key=lambda growth: growth.bytes <= 0)
    # A finding says once whether it blocks, so its rises must agree on that.
    standing = result.accepted, result.advisory
    if case.kind.timeout_is_a_bound and evidence.is_lower_bound(result):
        least = math.exp(min(result.log_ratios, default=0))
        return Rise(result, case, case.unit, 0, 0, least, causes, standing, is_least=True)

    def rise(
        unit: str, old: float, new: float, ratio: float, leaks: bool, kind: str, floor: float
    ) -> Rise[CaseResult]:
        likeliest = by_bytes if unit == "bytes" else causes
        return Rise(
            result, case, unit, old, new, ratio, likeliest, standing, leaks, kind, old < floor
        )

    rises = [
        rise(c.unit, c.base, c.head, c.ratio, c.kind in _LEAKS, c.kind, c.floor)
        for c in result.hidden_costs
    ]
    if not rises or (interval and interval.low > 1):
        shown = result.cpu_time or result
        figures = shown.base or 0, shown.head or 0, _ratio(result)
        kind = "CPU time" * bool(result.cpu_time)
        rises.append(rise(case.unit, *figures, case.is_growth, kind, case.floor))
    return max(rises, key=lambda rise: rise.harm)
