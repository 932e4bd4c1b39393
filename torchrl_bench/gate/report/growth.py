"""What the reports say of the cases that changed at a large size."""

from collections.abc import Iterable, Iterator

from markupsafe import Markup

from ...measure.growth.check import Growth
from ...measure.verdicts.tally import CaseResult
from ...phrases import growth
from ...stats.decision import Verdict
from ..outcome import Outcome

TITLE = "What changes at the sizes that users run"
CHECKED = "Cases whose growth was checked, at the largest size that each ran"


def sentence(outcome: Outcome, results: Iterable[CaseResult]) -> str:
    """The sentence on growth of the first result that has one. It is untrusted text."""
    return next((growth.sentence(*found) for found in _described(outcome, results)), "")


def lines(outcome: Outcome) -> list[str]:
    return [
        line
        for result, found in _described(outcome, outcome.having(*Verdict))
        for line in (growth.sentence(result, found), f"  {result.case.name}", growth.place(found))
        if line
    ]


def plots(outcome: Outcome) -> list[Markup]:
    return [growth.plot(*found) for found in _described(outcome, outcome.having(*Verdict))]


def _described(
    outcome: Outcome, results: Iterable[CaseResult]
) -> Iterator[tuple[CaseResult, Growth]]:
    return ((r, found) for r in results if (found := outcome.growth.get(r.case.name)))
