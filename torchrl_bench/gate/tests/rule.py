"""From a test's pairs to its result, and whether it needs more of them whatever the time."""

from collections.abc import Sequence
from dataclasses import replace

from ...measure import tally
from ...measure.pair import Pair
from ...measure.process_pair import Side
from ...measure.sampling import Rule
from ...measure.tally import CaseResult
from ...process.processes import NO_ANSWER
from ...stats.decision import PAIRS_PER_OUTLIER, SECONDS_FOR_A_SUSPECT, Verdict
from ...suite.catalog import Case
from .. import evidence
from . import stalls
from .stalls import Stall

_CONFIRMING_TIMEOUTS = 4
_PAIRS_OF_A_SUSPECT = 20, 200
"""It gets the first number however long they take, and never more than the second."""


def _timed_out(pair: Pair, side: Side) -> bool:
    return pair.errors.get(side, "").startswith(NO_ANSWER)


def judge(case: Case, pairs: Sequence[Pair], rule: Rule, on_base: float, fewest: int) -> CaseResult:
    """`on_base` is the seconds of base's whole test, which no single step of a pair is far above.

    With under `fewest` pairs, a test is not `same`.
    """
    late = sum(_timed_out(p, Side.HEAD) and Side.BASE not in (*p.errors, *p.skips) for p in pairs)
    of_base = sum(_timed_out(pair, Side.BASE) for pair in pairs)
    if late >= _CONFIRMING_TIMEOUTS + 3 * of_base:
        what = "for the fixtures and two calls"
        return stalls.result(case, [Stall(on_base, case.timeout)] * late, what)
    # A timeout is no failure of the test, which would have it left out.
    ended = [pair for pair in pairs if not _timed_out(pair, Side.HEAD)] if late else pairs
    result = tally.judge(case, ended, rule.factor, rule.case_count)
    if result.verdict is not Verdict.UNDECIDED and not result.pairs:
        return result
    if len(pairs) < PAIRS_PER_OUTLIER * (late - of_base) and not evidence.is_far_slower(result):
        return result.suspected_of(f"Head ran out of time in {late} of {len(pairs)} processes.")
    if len(pairs) < fewest and not evidence.is_far_slower(result):
        return replace(result, verdict=Verdict.UNDECIDED, cut_short=True)
    return result


def needs_more(result: CaseResult, attempts: int, fewest: int, strict: bool) -> bool:
    """Whether the test gets more pairs after the time is up."""
    if attempts < fewest:
        return result.verdict is Verdict.UNDECIDED
    least, most = _PAIRS_OF_A_SUSPECT
    affordable = attempts < least or (attempts < most and result.seconds < SECONDS_FOR_A_SUSPECT)
    return affordable and evidence.is_open(result, strict)
