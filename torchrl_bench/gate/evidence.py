"""Whether a run measured enough to pass."""

from collections.abc import Iterator, Sequence

from ..measure.tally import CaseResult
from ..stats.decision import FEWEST_PAIRS, Verdict

NOT_DECIDED = (Verdict.UNDECIDED, Verdict.FAILING, Verdict.SKIPPED)
_UNMEASURED_SHARE = 0.1


def timings(results: Sequence[CaseResult]) -> list[CaseResult]:
    return [result for result in results if result.case.measure == "time"]


def missing(results: Sequence[CaseResult], factor: float) -> Iterator[str]:
    """Each reason to withhold a pass, with its remedy. Free of the user's text."""
    if suspects := sum(result.is_suspect(factor) and not result.accepted for result in results):
        yield (
            f"Sampling ended while {suspects} of the cases looked slower. Select them with -b, "
            "and raise --budget."
        )
    # By device, or the CPU's timings would hide a GPU on which little runs.
    for cuda, what in (False, "timings"), (True, "CUDA timings"):
        able = [r for r in timings(results) if r.verdict is not Verdict.SKIPPED]
        group = [result for result in able if result.case.cuda == cuda]
        failing = sum(result.verdict is Verdict.FAILING for result in group)
        short = sum(r.verdict is Verdict.UNDECIDED and r.pairs < FEWEST_PAIRS for r in group)
        if failing + short <= _UNMEASURED_SHARE * len(group):
            continue
        if failing:
            yield (
                f"{failing} of {len(group)} {what} fail on both sides. Fix the errors that they "
                "show, check the machine with `torchrl-bench doctor`, or leave them out with -b."
            )
        if short:
            yield (
                f"{short} of {len(group)} {what} got fewer than {FEWEST_PAIRS} pairs. Raise "
                "--budget, or select fewer with -b."
            )
