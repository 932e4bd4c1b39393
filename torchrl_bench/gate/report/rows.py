"""What the reports say of each case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...base.compat import StrEnum
from ...measure.verdicts.tally import CaseResult
from ...phrases import results as phrases
from ...phrases.findings import Finding
from ...phrases.results import Change
from ...stats.decision import NOT_COMPARED, Interval, Verdict
from .. import evidence
from ..outcome import Outcome
from . import environments, findings, wording


class Standing(StrEnum):
    """What a finding does to the run's verdict."""

    BLOCKS = "blocks"
    WITHHOLDS = "withholds the pass"
    FREE = "does not block"


class Concern(StrEnum):
    NEWS = "news"
    QUIET = "quiet"
    """The change reaches the case, and there is nothing to report."""
    UNRELATED = "unrelated"
    """The case is skipped, or fails on both sides."""


@dataclass(frozen=True)
class Row:
    result: CaseResult
    label: str
    change: Change
    plotted: Interval | None
    standing: Standing | None
    """None if there is nothing to hold against the change."""
    concern: Concern
    reason: str
    """Why the case has this verdict, if its ratio suggests another."""
    remarks: tuple[str, ...]
    """Untrusted texts of one or more lines."""
    note: str
    alike: Sequence[CaseResult] | None
    """The later cases that fail in the same way. None if an earlier row lists this case."""
    repeats: bool
    """Whether another case of the same finding already shows its causes."""

    @property
    def name(self) -> str:
        return self.result.case.name


def of(outcome: Outcome, found: Sequence[Finding[CaseResult]]) -> list[Row]:
    """The broken cases, the slower ones in the order of their findings, and then the rest."""
    if outcome.head_error or outcome.identical:
        return []
    ranked = (rise.source for finding in found for rise in finding.rises)
    slower = [result for result in ranked if result.verdict is Verdict.SLOWER]
    rest = outcome.having(*(v for v in Verdict if v not in (Verdict.BROKEN, Verdict.SLOWER)))
    results = phrases.without_removed([*outcome.having(Verdict.BROKEN), *slower, *rest])
    alike, repeats = wording.alike(results), findings.repeats(outcome, found)

    def row(result: CaseResult) -> Row:
        cost = findings.leading_cost(result)
        plotted = result.interval
        if cost:
            plotted = Interval(*[cost.ratio] * 3) if 0 < cost.ratio < math.inf else None
        standing = _standing(outcome, result)
        remarks = (
            environments.attribution(outcome, result),
            *phrases.decisions(result),
            *phrases.other_figures(result, cost),
            phrases.outputs(result),
        )
        return Row(
            result,
            phrases.label(result),
            phrases.change(result, cost),
            plotted,
            standing,
            Concern.NEWS if standing else _concern(outcome, result),
            phrases.reason(result, outcome.factor),
            tuple(filter(None, remarks)),
            result.note,
            alike.get(result.case.name),
            result.case in repeats,
        )

    return list(map(row, results))


def _standing(outcome: Outcome, result: CaseResult) -> Standing | None:
    if result in outcome.blocking:
        return Standing.BLOCKS
    if outcome.missing_evidence and not result.accepted:
        is_test = result in outcome.tests
        doubtful = result.suspicion if is_test else result.withholds_pass(outcome.factor)
        if doubtful or result.only_measure or evidence.is_refused(result):
            return Standing.WITHHOLDS
    is_worse = result.verdict in (Verdict.SLOWER, Verdict.UNDECIDED) and not result.is_unsampled
    return Standing.FREE if is_worse or result.outputs else None


def _concern(outcome: Outcome, result: CaseResult) -> Concern:
    if result.verdict in (Verdict.FASTER, Verdict.FIXED) or result.own_count:
        return Concern.NEWS
    if result.is_new:
        return Concern.QUIET if result.case.unit in ("syncs", "bytes") else Concern.NEWS
    if result.verdict is Verdict.FAILING and result.case.kind.reports_old_failure:
        # The author of a user's benchmark must learn why it is not measured.
        return Concern.NEWS
    if result.verdict in NOT_COMPARED:
        # If nothing was decided, the notes of these cases say why.
        return Concern.NEWS if outcome.decided_nothing else Concern.UNRELATED
    factor = outcome.factor_of_tests if result in outcome.tests else outcome.factor
    rose = result.interval and result.interval.ratio > factor
    is_news = rose or result.case.factor_reason or result.note
    return Concern.NEWS if is_news else Concern.QUIET
