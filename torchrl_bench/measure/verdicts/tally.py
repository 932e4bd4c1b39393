"""From the pairs of one case, failures and skips included, to its result."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...stats import decision
from ...stats.blocks import CostKind
from ...stats.decision import Interval, Verdict
from ...suite.catalog import Case
from ..pairs import hidden, with_workers
from ..pairs.hidden import Figure
from ..pairs.pair import Pair, is_vastly_longer
from ..profiling.causes import Causes
from ..sides import cap
from ..sides.process_pair import Side

# One failure may be the machine's fault, and a flaky case fails on either side by chance.
_FAILURES_WITHOUT_SUCCESS = 2
_FAILURES_OF_BASE_ALONE = 6
_INTERMITTENT_FAILURES = 5
FAILS_MORE_OFTEN = "Its processes failed more often on head."
_CPU_TIME, _PEAK_MEMORY = "cpu_time", "peak_memory"
COUNTS_OF_ONE_TIMING = (_CPU_TIME, _PEAK_MEMORY)
"""The other counts are the same for all methods of a class."""
_MISSING_NAME = "is not in this commit"
"""What AbsentAPI says if a name is missing. Other causes, like a failed import, are no removal."""
_LEAST_RISE_OF_A_PEAK = 2e6
"""In bytes. A smaller rise is negligible beside the hundreds of MB that importing torch takes."""
_LEAST_RISE_OF_A_LIFE_CYCLE_CALL = 0.001
"""In seconds. A program makes such a call now and then, and many take only microseconds."""


@dataclass(frozen=True)
class Scrutiny:
    """What `same` requires, beyond an interval within the factor."""

    fewest_pairs: int = decision.FEWEST_PAIRS
    pairs_per_fault: int = decision.PAIRS_PER_OUTLIER
    """The pairs needed for each failure or outlier that head has in excess of base."""
    set_ups_judged: int = 0
    """How many cases of the run have their set-up judged, if this is one of them."""


ROUTINE = Scrutiny()
CLOSE = Scrutiny(decision.CLOSE_PAIRS, decision.ENOUGH_PAIRS, 1)


@dataclass(frozen=True)
class Count:
    name: str
    unit: str
    base: float
    head: float


@dataclass(frozen=True)
class HiddenCost:
    """A slowdown that a steady loop's typical call does not show, such as a leak."""

    kind: CostKind
    unit: str
    base: float
    head: float
    per: str = "a call"
    floor: float = 0

    @property
    def ratio(self) -> float:
        base = max(self.base, self.floor)
        return max(self.head, self.floor) / base if base else math.inf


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
    accepted_for: str = field(default="", kw_only=True)
    """The reason, if torchrl-bench.toml accepts this step."""
    advisory: str = field(default="", kw_only=True)
    """Why it does not fail the gate, though it is slower."""
    causes: Causes | None = None
    counts: tuple[Count, ...] = ()
    outputs: str = ""
    """How what the workload computes differs between the sides."""
    equal: bool = field(default=False, kw_only=True)
    """Whether the outputs were compared, and are equal."""
    seconds: float = 0
    """The time spent on its pairs."""
    head: float | None = None
    hidden_costs: tuple[HiddenCost, ...] = ()
    suspicion: str = ""
    """What looked worse on head, beside the timing itself, and is not confirmed."""
    cut_short: bool = False
    """Whether it lacks some of the pairs, or of the long runs, that it needs."""
    may_be_broken: bool = field(default=False, kw_only=True)
    """Whether its processes fail more often on head, though too rarely so far to call it broken."""
    only_measure: bool = False
    """Whether it fails on both sides, and is the only case that runs some part of the change."""
    is_final: bool = field(default=False, kw_only=True)
    """Whether it is undecided for a reason that more pairs cannot remove."""
    samples: dict[Side, tuple[float, ...]] = field(default_factory=dict, compare=False)
    """Each process's figure, in the case's unit."""

    @property
    def pairs(self) -> int:
        return len(self.log_ratios)

    @property
    def ratio(self) -> float:
        """The best estimate of the ratio, even from too few pairs for an interval."""
        if self.interval:
            return self.interval.ratio
        return math.exp(statistics.fmean(self.log_ratios or [0]))

    @property
    def cpu_time(self) -> Count | None:
        """Both sides' CPU time, if that gave the verdict instead of the wall clock."""
        return next((count for count in self.counts if count.name == _CPU_TIME), None)

    @property
    def own_count(self) -> Count | None:
        """Its figures, if it was measured only as evidence and so has no verdict."""
        own = (count for count in self.counts if count.name == self.case.method)
        return next(own, None) if self.verdict is Verdict.SKIPPED else None

    @property
    def fails(self) -> bool:
        """Whether the result fails the gate. gate/outcome.py has a further rule for tests."""
        is_worse = self.verdict in (Verdict.BROKEN, Verdict.SLOWER)
        return is_worse and not (self.accepted or self.advisory)

    @property
    def output_state(self) -> str:
        return "differ" if self.outputs else "equal" if self.equal else "not compared"

    @property
    def is_new(self) -> bool:
        return self.verdict is Verdict.SKIPPED and self.head is not None

    @property
    def is_unsampled(self) -> bool:
        """Whether the run ended before its first pair."""
        return self.verdict is Verdict.UNDECIDED and not (self.pairs or self.seconds or self.note)

    @property
    def is_removed(self) -> bool:
        """Whether base runs it, and head lacks a name that it needs."""
        return self.verdict is Verdict.SKIPPED and self.base is not None and self.head is None

    @property
    def word(self) -> str:
        """The verdict as reports say it."""
        if self.is_new:
            return "new"
        if self.is_removed:
            return "removed"
        if self.own_count:
            return "measured"
        of_sizes = {Verdict.SLOWER: "larger", Verdict.FASTER: "smaller"}
        by_memory = {cost.unit for cost in self.hidden_costs} == {"bytes"} and not (
            self.interval and self.interval.low > 1
        )
        is_size = self.case.unit == "bytes" or by_memory
        return of_sizes.get(self.verdict, self.verdict) if is_size else self.verdict

    def factor(self, of_run: float) -> float:
        return factor_for(self.case, of_run, self.base)

    def factor_of(self, which: Figure, of_run: float) -> float:
        """The case's factor for a hidden cost. A long run times the same call as the case."""
        is_same_call = which.name == hidden.LONG_RUN.name
        return self.factor(of_run) if is_same_call else self.case.factor(of_run)

    def is_suspect(self, factor: float) -> bool:
        factor = self.factor(factor)
        looks_worse = bool(self.suspicion) or decision.looks_slower(self.log_ratios, factor)
        return self.verdict is Verdict.UNDECIDED and looks_worse

    def is_too_wide(self, factor: float) -> bool:
        return not self.interval or self.interval.is_too_wide(self.factor(factor))

    def withholds_pass(self, factor: float) -> bool:
        """Whether it is undecided, and a slowdown is still possible."""
        doubtful = self.cut_short or self.is_too_wide(factor) or self.is_suspect(factor)
        return self.verdict is Verdict.UNDECIDED and doubtful

    def can_only_be_a_gain(self, factor: float) -> bool:
        interval, limit = self.interval, self.factor(factor)
        gains = interval and interval.ratio < 1 / limit and interval.excludes_slowdown(limit)
        return bool(gains) and not self.withholds_pass(factor)

    def looks_changed(self, factor: float) -> bool:
        mirrored = [-value for value in self.log_ratios]
        return any(
            decision.looks_slower(v, self.factor(factor)) for v in (self.log_ratios, mirrored)
        )

    def noting(self, note: str) -> "CaseResult":
        return replace(self, note=note.strip())

    def slower_by(self, *costs: HiddenCost) -> "CaseResult":
        costs = (*self.hidden_costs, *costs)
        return replace(self, verdict=Verdict.SLOWER, hidden_costs=costs, suspicion="")

    def suspected_of(self, suspicion: str) -> "CaseResult":
        return replace(self, verdict=Verdict.UNDECIDED, suspicion=suspicion)


def factor_for(case: Case, of_run: float, base: float | None) -> float:
    """The ratio from which a change of this figure matters."""
    is_peak = case.unit == "bytes" and "peak" in case.method.lower()
    least = 0.0
    if is_peak and base is not None:
        least = _LEAST_RISE_OF_A_PEAK / max(base, case.floor, 1)
    elif case.is_life_cycle and base:
        least = _LEAST_RISE_OF_A_LIFE_CYCLE_CALL / base
    return max(case.factor(of_run), 1 + least)


def log_ratios(pairs: Sequence[Pair]) -> list[float]:
    return [pair.log_ratio for pair in pairs if pair.log_ratio is not None]


def samples(pairs: Sequence[Pair], side: Side) -> tuple[float, ...]:
    return tuple(p.values[side] for p in pairs if math.isfinite(p.values.get(side, math.nan)))


def figure(pairs: Sequence[Pair], side: Side) -> float | None:
    return statistics.median(values) if (values := samples(pairs, side)) else None


def judge(
    case: Case, pairs: Sequence[Pair], factor: float, case_count: int, scrutiny: Scrutiny = ROUTINE
) -> CaseResult:
    base, head = (figure(pairs, side) for side in Side)
    of_run, factor = factor, factor_for(case, factor, base)
    output = pairs[0].output if pairs else ""
    if found := failure(pairs, case_count):
        result = CaseResult(case, found[0], note=found[1], output=output)
        # A benchmark that only one side can run still has that side's figure.
        return replace(result, base=base, head=head) if found[0] is Verdict.SKIPPED else result
    deciding, interval = _deciding(pairs, factor, case_count, scrutiny.pairs_per_fault)
    ratios = log_ratios(deciding)
    if case.measure == "time" and _is_vastly_slower(pairs):
        # It needs no more evidence than a hang does, and each pair is nearly as costly.
        deciding, ratios = pairs, log_ratios(pairs)
        centre, margin = decision.trimmed_mean(ratios)
        interval = Interval(*(math.exp(centre + step) for step in (0, -margin, margin)))
    verdict = interval.verdict(factor) if interval else Verdict.UNDECIDED
    cut_short = len(log_ratios(pairs)) < scrutiny.fewest_pairs
    if verdict is Verdict.SAME and cut_short:
        verdict = Verdict.UNDECIDED
    least = min(base or 0, head or 0)
    if verdict is not Verdict.UNDECIDED and (least < -case.floor or least == case.floor == 0):
        # A change from or to zero, or below it, has no ratio.
        interval = None
    result = CaseResult(case, verdict, interval, tuple(ratios), base, output=output)
    each = {side: samples(pairs, side) for side in Side}
    result = replace(result, head=head, cut_short=cut_short, samples=each)
    if verdict is Verdict.SLOWER:
        result = result.slower_by(*_patterns(case, deciding, factor))
    if deciding is not pairs:
        of_base, of_head = (figure(deciding, side) or 0 for side in Side)
        result = replace(result, counts=(Count(_CPU_TIME, "seconds", of_base, of_head),))
    # The set-up and the peak of a user's case split one share of the false-alarm rate.
    halves = 2 if (more := hidden.of_every_pair(case)) else 1
    if verdict is not Verdict.SLOWER and scrutiny.set_ups_judged:
        result = with_hidden(result, hidden.SET_UP, pairs, of_run, halves * scrutiny.set_ups_judged)
    for which in more:
        result = with_hidden(result, which, pairs, of_run, halves * case_count)
    before, after = (figure(hidden.PEAK.pairs(pairs), side) if more else None for side in Side)
    if before is not None and after is not None:
        result = replace(
            result, counts=(*result.counts, Count(_PEAK_MEMORY, "bytes", before, after))
        )
    return with_failures(result, pairs, scrutiny.pairs_per_fault)


def _deciding(
    pairs: Sequence[Pair], factor: float, case_count: int, pairs_per_fault: int
) -> tuple[Sequence[Pair], Interval | None]:
    """The pairs that give the verdict, by wall clock or by work, and their interval."""
    works = hidden.pairs_of(with_workers.WORK, pairs)
    # The work and the wall clock split the case's share of the false alarms.
    shares = case_count * (2 if works else 1)

    def judged(some: Sequence[Pair]) -> with_workers.Estimate | None:
        interval = decision.estimate(ratios := log_ratios(some), factor, shares, pairs_per_fault)
        return with_workers.Estimate(ratios, interval) if interval else None

    worked, wall = judged(works), judged(pairs)
    serial = judged(hidden.pairs_of(with_workers.SERIAL, pairs))
    if worked and serial and wall and with_workers.decides(worked, serial, wall, factor):
        return works, worked.interval
    return pairs, wall.interval if wall else None


def _is_vastly_slower(pairs: Sequence[Pair]) -> bool:
    """Whether head's call took vastly longer than base's in every pair that finished."""
    whole = [pair.values for pair in pairs if pair.ratio]
    failed = sum(pair.errors.keys() == {Side.HEAD} and not pair.ratio for pair in pairs)
    enough = len(whole) >= max(2, decision.FEWEST_PAIRS - failed)
    return enough and all(is_vastly_longer(v[Side.HEAD], v[Side.BASE]) for v in whole)


def _patterns(case: Case, pairs: Sequence[Pair], factor: float) -> list[HiddenCost]:
    """Names the kind of a slowdown that is not spread over all calls and processes."""
    ratios, whole = log_ratios(pairs), [pair for pair in pairs if pair.ratio]
    slow = [pair for pair in whole if (pair.log_ratio or 0) > statistics.fmean(ratios)]
    if statistics.median(ratios) < min(math.log(factor), statistics.fmean(ratios) / 3):
        kind, whole, per = CostKind.INTERMITTENT, slow, f"in {len(slow)} of {len(whole)} processes"
    elif (usual := usual_pattern(whole)) and usual is not CostKind.ALLOCATION:
        kind, per = usual, "a call"
    else:
        return []
    base, head = (figure(whole, side) or 0 for side in Side)
    return [HiddenCost(kind, case.unit, base, head, per)]


def usual_pattern(pairs: Sequence[Pair]) -> CostKind | None:
    ((pattern, count),) = Counter(pair.pattern for pair in pairs).most_common(1)
    return pattern if 3 * count >= 2 * len(pairs) else None


def with_hidden(
    result: CaseResult, which: Figure, pairs: Sequence[Pair], factor: float, case_count: int
) -> CaseResult:
    """Judges one more figure of the pairs. The result is `same` only if this figure is too."""
    if not any(which.name in pair.hidden for pair in pairs):
        return result
    pairs, accepted = which.pairs(pairs), result.case.accepted_ratio
    factor = which.factor(result.factor_of(which, factor) / accepted, figure(pairs, Side.BASE))
    ratios = [ratio - math.log(accepted) for ratio in log_ratios(pairs)]
    interval = decision.estimate(ratios, factor, case_count, share=hidden.SHARE)
    if interval and interval.verdict(factor) is Verdict.SLOWER:
        base, head = (figure(pairs, side) or 0 for side in Side)
        return result.slower_by(
            HiddenCost(which.kind, which.unit, base, head, which.per, which.floor)
        )
    if result.verdict is Verdict.SLOWER or (interval and interval.excludes_slowdown(factor)):
        return result
    if decision.looks_slower(ratios, factor):
        return result.suspected_of(f"Not confirmed, but worse on head: {which.kind}.")
    cut_short = result.cut_short or not interval or interval.is_too_wide(factor)
    return replace(result, verdict=Verdict.UNDECIDED, cut_short=cut_short)


def with_failures(result: CaseResult, pairs: Sequence[Pair], pairs_per_fault: int) -> CaseResult:
    """Accounts for failures that are too few to make the case broken."""
    errors = [(side, error) for side in Side for error in _errors(pairs, side)]
    if not errors:
        return result
    note = f"{len(errors)} of its processes failed. On {errors[-1][0]}:\n{errors[-1][1]}"
    result = replace(result, note=note)
    head_excess = sum(1 if side is Side.HEAD else -1 for side, _ in errors)
    if len(pairs) >= pairs_per_fault * head_excess:
        return result
    # A slowdown is no crash, even if it runs out of time or over the cap.
    is_over_cap = result.case.size and all(cap.exceeded(error) for _, error in errors)
    result = replace(result, may_be_broken=not (is_over_cap or _is_vastly_slower(pairs)))
    if result.verdict is Verdict.SLOWER:
        return result
    if head_excess > 1:
        return result.suspected_of(FAILS_MORE_OFTEN)
    return replace(result, verdict=Verdict.UNDECIDED, cut_short=True)


def _ran(pairs: Sequence[Pair], side: Side) -> bool:
    return any(side in pair.values for pair in pairs)


def _errors(pairs: Sequence[Pair], side: Side) -> list[str]:
    """A side's error messages. A skip is an error if that side ran the case in another pair."""
    skips = [p.skips[side] for p in pairs if side in p.skips] if _ran(pairs, side) else []
    return [p.errors[side] for p in pairs if side in p.errors] + [f"Skipped: {s}" for s in skips]


def skip(pairs: Sequence[Pair], side: Side) -> str:
    """The reason, if the side skips the case and has never run it."""
    return "" if _ran(pairs, side) else next((p.skips[side] for p in pairs if side in p.skips), "")


def failure(pairs: Sequence[Pair], case_count: int = 1) -> tuple[Verdict, str] | None:
    """The verdict and its message, if failures or skips settle the case."""
    errors = {side: _errors(pairs, side) for side in Side}
    skips = {side: skip(pairs, side) for side in Side}
    counts = {side: len(errors[side]) for side in Side}
    never_ran = {side: counts[side] == len(pairs) >= _FAILURES_WITHOUT_SUCCESS for side in Side}
    # A side that failed in half its processes or more may just have been lucky in the others.
    sound = {side: 2 * counts[side] < len(pairs) for side in Side}
    # Each further failure required about halves the chance of blaming head for a flaky case.
    needed = _INTERMITTENT_FAILURES + math.log2(case_count) + 3 * counts[Side.BASE]
    repeated = len(pairs) >= _FAILURES_WITHOUT_SUCCESS * min(case_count, 2)
    if skips[Side.BASE] and never_ran[Side.HEAD]:
        return Verdict.FAILING, errors[Side.HEAD][0]
    if counts[Side.HEAD] >= needed or (never_ran[Side.HEAD] and sound[Side.BASE] and repeated):
        return Verdict.BROKEN, errors[Side.HEAD][0]
    # A flaky base must not excuse a head that always fails, in a way of its own.
    alike = len({found[0].rpartition("\n")[2] for found in errors.values() if found}) == 1
    settled = alike or len(pairs) >= _FAILURES_OF_BASE_ALONE
    if never_ran[Side.BASE] and (never_ran[Side.HEAD] or skips[Side.HEAD]) and settled:
        return Verdict.FAILING, (errors[Side.HEAD] or errors[Side.BASE])[0]
    if never_ran[Side.BASE] and sound[Side.HEAD] and len(pairs) >= _FAILURES_OF_BASE_ALONE:
        return Verdict.FIXED, errors[Side.BASE][0]
    if skips[Side.BASE] and skips[Side.HEAD]:
        return Verdict.SKIPPED, skips[Side.HEAD]
    if skips[Side.BASE] and sound[Side.HEAD]:
        return Verdict.SKIPPED, f"There is nothing to compare with. On base: {skips[Side.BASE]}"
    if skips[Side.HEAD] and sound[Side.BASE]:
        if _MISSING_NAME in skips[Side.HEAD] and any(Side.HEAD in p.too_old for p in pairs):
            return Verdict.SKIPPED, skips[Side.HEAD]
        return Verdict.BROKEN, f"It skips on head only: {skips[Side.HEAD]}"
    return None
