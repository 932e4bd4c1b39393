"""Whether a run measured enough to pass."""

from collections.abc import Iterator, Sequence

from ..measure.tally import CaseResult
from ..stats.decision import Verdict

NOT_COMPARED = (Verdict.FIXED, Verdict.FAILING, Verdict.SKIPPED)
NOT_DECIDED = (Verdict.UNDECIDED, *NOT_COMPARED)


def timings(results: Sequence[CaseResult]) -> list[CaseResult]:
    return [result for result in results if result.case.measure == "time"]


def missing(results: Sequence[CaseResult], factor: float, remedy: str) -> Iterator[str]:
    """Each reason to withhold a pass, with its remedy. Free of the user's text."""
    undecided = [r for r in results if r.verdict is Verdict.UNDECIDED and not r.accepted]
    others = [result for result in undecided if not result.is_suspect(factor)]
    if suspects := len(undecided) - len(others):
        yield (f"Sampling ended while {suspects} of the cases looked slower. {remedy}")
    if short := sum(result.cut_short or result.is_too_wide(factor) for result in others):
        yield (f"{short} of the cases got too few pairs to exclude a large slowdown. {remedy}")
    if failing := sum(result.only_measure for result in results):
        yield (
            f"{failing} of the cases fail on both sides, and no other case runs the changed code "
            "that they do. Fix the errors that they show, or select other cases with -b."
        )
