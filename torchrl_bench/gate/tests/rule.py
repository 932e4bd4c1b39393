"""Where a test differs from a case: it blocks from twice as slow, and a failure is no verdict."""

import math
import statistics
from collections.abc import Sequence, Set
from dataclasses import dataclass

from ...measure import tally
from ...measure.pair import Pair
from ...measure.process_pair import Side
from ...measure.sampling import Rule
from ...measure.tally import CaseResult, Scrutiny
from ...process.processes import NO_ANSWER
from ...stats import decision
from ...stats.decision import Verdict
from ...suite.catalog import Case
from .. import evidence
from . import stalls
from .stalls import Stall


@dataclass(frozen=True)
class RuleForTests(Rule):
    stalled: Set[Case] = frozenset()
    """Those that ran out of time once on head, in the search. That counts as one failure."""

    def scrutiny(self, case: Case, spent: float) -> Scrutiny:
        return Scrutiny(decision.PAIRS_PER_OUTLIER) if case in self.stalled else tally.ROUTINE

    def is_open(self, result: CaseResult, attempts: int, spare_budget: bool) -> bool:
        may_pass = not (result.cut_short or evidence.may_be_far_slower(result))
        is_undecided = result.verdict is Verdict.UNDECIDED
        return is_undecided and decision.gets_more_pairs(attempts, result.seconds, may_pass)


def for_a_test(result: CaseResult, pairs: Sequence[Pair], on_base: float) -> CaseResult:
    """Turns a case's result into a test's. `on_base` is the seconds of base's whole test."""
    errors = [pair.errors[Side.HEAD] for pair in pairs if Side.HEAD in pair.errors]
    late = sum(error.startswith(NO_ANSWER) for error in errors)
    if result.verdict is Verdict.BROKEN and late and 2 * late >= len(errors):
        seen = [Stall(on_base, result.case.timeout)] * late
        return stalls.result(result.case, seen, "for the fixtures and two calls")
    if ratio(result) > evidence.TESTS_FAIL_FROM and not evidence.is_far_slower(result):
        return result.suspected_of("It looks twice as slow, which is not confirmed.")
    return result


def ratio(result: CaseResult) -> float:
    """The best estimate, even of too few pairs for an interval."""
    if result.interval:
        return result.interval.ratio
    return math.exp(statistics.fmean(result.log_ratios or [0]))
