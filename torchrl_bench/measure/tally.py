"""From the pairs of one case, failures and skips included, to its result."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..stats import decision
from ..stats.decision import Interval, Verdict
from ..suite.catalog import Case
from .causes import Causes
from .pair import Pair, Side

# One failure may be the machine's doing, and a flaky case fails on either side by chance.
_FAILURES_WITHOUT_SUCCESS = 2
_INTERMITTENT_FAILURES = 5
_PAIRS_PER_FAILURE = 8


@dataclass(frozen=True)
class Count:
    name: str
    unit: str
    base: float
    head: float


@dataclass(frozen=True)
class CaseResult:
    case: Case
    verdict: Verdict
    interval: Interval | None = None
    log_ratios: tuple[float, ...] = ()
    base: float | None = None
    """The base's median figure, in the case's unit."""
    note: str = ""
    output: str = ""
    accepted: bool = False
    causes: Causes | None = None
    counts: tuple[Count, ...] = ()
    outputs: str = ""
    """How what the workload computes differs between the sides."""
    seconds: float = 0
    """Spent on its pairs."""

    @property
    def pairs(self) -> int:
        return len(self.log_ratios)

    def is_suspect(self, factor: float) -> bool:
        return self.verdict is Verdict.UNDECIDED and decision.looks_slower(self.log_ratios, factor)

    def looks_changed(self, factor: float) -> bool:
        mirrored = [-value for value in self.log_ratios]
        return any(decision.looks_slower(values, factor) for values in (self.log_ratios, mirrored))


def judge(case: Case, pairs: Sequence[Pair], factor: float, case_count: int) -> CaseResult:
    output = pairs[0].output if pairs else ""
    if found := trouble(pairs):
        return CaseResult(case, found[0], note=found[1], output=output)
    ratios = [pair.log_ratio for pair in pairs if pair.log_ratio is not None]
    interval = decision.estimate(ratios, factor, case_count)
    verdict = interval.verdict(factor) if interval else Verdict.UNDECIDED
    errors = [(side, error) for pair in pairs for side, error in pair.errors.items()]
    note = ""
    if errors:
        note = f"{len(errors)} of its processes failed. On {errors[0][0]}:\n{errors[0][1]}"
        head_excess = sum(1 if side is Side.HEAD else -1 for side, _ in errors)
        if verdict is Verdict.SAME and len(pairs) < _PAIRS_PER_FAILURE * head_excess:
            verdict, interval = Verdict.UNDECIDED, None
    return CaseResult(case, verdict, interval, tuple(ratios), base_figure(pairs), note, output)


def base_figure(pairs: Sequence[Pair]) -> float | None:
    bases = [pair.values[Side.BASE] for pair in pairs if Side.BASE in pair.values]
    return statistics.median(bases) if bases else None


def trouble(pairs: Sequence[Pair]) -> tuple[Verdict, str] | None:
    errors = {side: [p.errors[side] for p in pairs if side in p.errors] for side in Side}
    skips = {side: next((p.skips[side] for p in pairs if side in p.skips), "") for side in Side}
    counts = {side: len(errors[side]) for side in Side}
    never_ran = {side: counts[side] == len(pairs) >= _FAILURES_WITHOUT_SUCCESS for side in Side}
    # A side that failed in half its processes or more may just have been lucky in the others.
    sound = {side: 2 * counts[side] < len(pairs) for side in Side}
    intermittent = counts[Side.HEAD] >= _INTERMITTENT_FAILURES + 3 * counts[Side.BASE]
    if intermittent or (never_ran[Side.HEAD] and sound[Side.BASE]):
        return Verdict.BROKEN, errors[Side.HEAD][0]
    if never_ran[Side.BASE] and (never_ran[Side.HEAD] or skips[Side.HEAD]):
        return Verdict.FAILING, (errors[Side.HEAD] or errors[Side.BASE])[0]
    if never_ran[Side.BASE] and sound[Side.HEAD]:
        return Verdict.FIXED, errors[Side.BASE][0]
    if skips[Side.BASE] and skips[Side.HEAD]:
        return Verdict.SKIPPED, skips[Side.HEAD]
    if skips[Side.BASE] and sound[Side.HEAD]:
        return Verdict.SKIPPED, f"Nothing to compare with. On base: {skips[Side.BASE]}"
    if skips[Side.HEAD] and sound[Side.BASE]:
        return Verdict.BROKEN, f"It skips on head only: {skips[Side.HEAD]}"
    return None
