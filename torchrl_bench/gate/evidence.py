"""Whether a run measured enough to pass."""

from collections.abc import Iterator, Sequence

from ..measure.tally import CaseResult
from ..stats.decision import Verdict
from ..suite.catalog import Judged

NOT_DECIDED = (Verdict.UNDECIDED, Verdict.FIXED, Verdict.FAILING, Verdict.SKIPPED)
_TIMINGS_SHARE, _OTHERS_SHARE = 0.1, 0.5
"""The largest share of timings, and of other sampled figures, that may go unmeasured."""


def timings(results: Sequence[CaseResult]) -> list[CaseResult]:
    return [result for result in results if result.case.measure == "time"]


def missing(results: Sequence[CaseResult], factor: float) -> Iterator[str]:
    """Each reason to withhold a pass, with its remedy. Free of the user's text."""
    if suspects := sum(result.is_suspect(factor) and not result.accepted for result in results):
        yield (
            f"Sampling ended while {suspects} of the cases looked slower. Select them with -b, "
            "and raise --budget."
        )
    sampled = [r for r in results if r.case.judged is Judged.SAMPLED]
    sampled = [result for result in sampled if result.verdict is not Verdict.SKIPPED]
    # By device, or the CPU's timings would hide a GPU on which little runs.
    for cuda, what in (False, "timings"), (True, "CUDA timings"):
        group = [result for result in timings(sampled) if result.case.cuda == cuda]
        yield from _unmeasured(group, what, _TIMINGS_SHARE, factor)
    others = [result for result in sampled if result.case.measure != "time"]
    yield from _unmeasured(others, "memory and other figures", _OTHERS_SHARE, factor)


def _unmeasured(group: list[CaseResult], what: str, share: float, factor: float) -> Iterator[str]:
    failing = sum(result.verdict is Verdict.FAILING for result in group)
    undecided = [r for r in group if r.verdict is Verdict.UNDECIDED and not r.accepted]
    short = sum(result.cut_short or result.is_too_wide(factor) for result in undecided)
    if failing + short <= share * len(group):
        return
    if failing:
        yield (
            f"{failing} of {len(group)} {what} fail on both sides. Fix the errors that they "
            "show, check the machine with `torchrl-bench doctor`, or leave them out with -b."
        )
    if short:
        yield (
            f"{short} of {len(group)} {what} got too few pairs to exclude a large slowdown. "
            "Raise --budget, or select fewer with -b."
        )
