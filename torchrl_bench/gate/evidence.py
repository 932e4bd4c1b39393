"""Whether a run measured enough to pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..measure.sides import cap
from ..measure.verdicts.tally import FAILS_MORE_OFTEN, CaseResult
from ..stats.decision import NOT_COMPARED, Verdict
from ..worker.kinds.benchmark import REFUSAL

NOT_DECIDED = (Verdict.UNDECIDED, *NOT_COMPARED)
TESTS_FAIL_FROM = 2.0
"""A test of the repository fails the gate if its whole interval is above this ratio."""
ALL_TESTS = "The run of the tests"
"""The key under which a crash of the tests' stage is listed among the tests left out."""


def timings(results: Sequence[CaseResult]) -> list[CaseResult]:
    return [result for result in results if result.case.measure == "time"]


def can_be_accepted(result: CaseResult) -> bool:
    """Slowdowns can be accepted, even one that takes a large size over the cap. Errors cannot."""
    if result.verdict is Verdict.BROKEN:
        return bool(result.case.size) and cap.exceeded(result.note)
    return result.verdict in (Verdict.SLOWER, Verdict.UNDECIDED)


def excused(result: CaseResult) -> CaseResult:
    """The result of a case whose slowdown the user accepts. A possible crash stays open."""
    if result.may_be_broken and result.verdict is not Verdict.BROKEN:
        return result.suspected_of(FAILS_MORE_OFTEN)
    return replace(result, accepted=can_be_accepted(result))


def is_refused(result: CaseResult) -> bool:
    """Whether the case fails only by a limit of this tool, which could hide a slowdown."""
    return result.verdict is Verdict.FAILING and REFUSAL in result.note


def missing(results: Sequence[CaseResult], factor: float, remedy: str) -> Iterator[str]:
    """Each reason to withhold a pass, with its remedy. None contains text from the user."""
    undecided = [r for r in results if r.verdict is Verdict.UNDECIDED and not r.accepted]
    others = [result for result in undecided if not result.is_suspect(factor)]
    if suspects := len(undecided) - len(others):
        yield (f"Sampling ended while {suspects} of the cases looked slower. {remedy}")
    if short := sum(result.withholds_pass(factor) for result in others):
        yield (f"{short} of the cases got too few pairs to exclude a large slowdown. {remedy}")
    if refused := sum(map(is_refused, results)):
        yield (
            f"{refused} of the cases cannot be timed as they are written. Change them as their "
            "errors say, or select other cases with -b."
        )
    if failing := sum(result.only_measure and not is_refused(result) for result in results):
        yield (
            f"{failing} of the cases fail on both sides, and no other case runs the changed code "
            "that they do. Fix the errors that they show, or select other cases with -b."
        )


def missing_of_tests(tests: Sequence[CaseResult], left_out: Mapping[str, str]) -> Iterator[str]:
    """As `missing`, for the repository's tests."""
    if count := sum(bool(test.suspicion) and not test.accepted for test in tests):
        yield (
            f"Sampling could not decide whether {count} of the repository's tests take twice as "
            "long. Run the gate again on a quieter machine, or --accept them."
        )
    if ALL_TESTS in left_out:
        yield (
            "Running the repository's tests crashed twice. The cause is under the tests that were "
            "left out. Fix it, or do without them: `torchrl-bench gate --no-tests`."
        )


def is_lower_bound(test: CaseResult) -> bool:
    """Whether the test is slower because head timed out, so that its ratios are lower bounds."""
    return test.verdict is Verdict.SLOWER and not test.interval


def is_far_slower(test: CaseResult) -> bool:
    is_above = not test.interval or test.interval.low > TESTS_FAIL_FROM
    return test.verdict is Verdict.SLOWER and is_above


def may_be_far_slower(test: CaseResult) -> bool:
    """Whether it is undecided, and its pairs do not exclude a ratio that fails the gate."""
    is_possible = not test.interval or test.interval.high > TESTS_FAIL_FROM or bool(test.suspicion)
    return test.verdict is Verdict.UNDECIDED and is_possible


def has_verdict(test: CaseResult, factor: float) -> bool:
    """Whether the test's lines count as compared. It needs the same evidence as a case to pass."""
    return test.verdict not in (Verdict.BROKEN, *NOT_COMPARED) and not test.withholds_pass(factor)
