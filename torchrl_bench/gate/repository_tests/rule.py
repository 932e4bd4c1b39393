"""The rule for a test: it blocks only from twice as slow, and a failure gives no verdict."""

from collections.abc import Sequence

from ...measure.pairs.pair import Pair
from ...measure.sides.process_pair import Side
from ...measure.verdicts.sequential import Rule
from ...measure.verdicts.tally import CaseResult
from ...process.processes import NO_ANSWER
from ...stats import decision
from ...stats.decision import Verdict
from .. import evidence
from . import stalls
from .stalls import Stall

STALL_IN_THE_SEARCH = Pair(errors={Side.HEAD: "It ran out of time while it was traced."})
"""A timeout in the search counts as a failed pair, so the test needs more pairs for `same`."""


class RuleForTests(Rule):
    """Samples a test that cannot be twice as slow only as long as a gain, since it cannot block."""

    def is_open(self, result: CaseResult, attempts: int, spare_budget: bool) -> bool:
        may_block = result.cut_short or evidence.may_be_far_slower(result)
        has_time = may_block or result.seconds < decision.SECONDS_FOR_A_GAIN
        return has_time and super().is_open(result, attempts, spare_budget)


def for_a_test(result: CaseResult, pairs: Sequence[Pair], on_base: float) -> CaseResult:
    """Turns a case's result into a test's. `on_base` is the seconds of base's whole test."""
    errors = [pair.errors[Side.HEAD] for pair in pairs if Side.HEAD in pair.errors]
    late = sum(error.startswith(NO_ANSWER) for error in errors)
    if result.verdict is Verdict.BROKEN and late and 2 * late >= len(errors):
        seen = [Stall(on_base, result.case.timeout)] * late
        return stalls.result(result.case, seen, "for the fixtures and two calls")
    if result.ratio > evidence.TESTS_FAIL_FROM and not evidence.is_far_slower(result):
        return result.suspected_of("It looks twice as slow, which is not confirmed.")
    return result
