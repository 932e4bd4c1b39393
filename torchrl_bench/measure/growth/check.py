"""Runs cases at rising sizes, chooses the sizes to measure, and describes what was found there."""

import math
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from ...base import shell
from ...stats import growth
from ...stats.blocks import CostKind
from ...stats.decision import CHANGED, NOT_COMPARED, Verdict
from ...suite.catalog import Axis, Case
from ..pairs import hidden
from ..sides import cap
from ..sides.process_pair import Side, Sides
from ..tracing.tracer import Tracer
from ..verdicts.tally import CaseResult, Count, HiddenCost
from . import choice, ladder, rung
from .ladder import Figure, Ladder
from .rung import Rung

_Take = Callable[[Case, Sides, Side], Rung]
_Amount = Annotated[float, Field(ge=0, lt=1e30)]
"""Bounded, because a report that is read back may come from anyone."""
_MOST_GAINS = 2
_MOVED = 1.25
"""Noise does not move the ratio of the sides' times by this factor from one size to another."""
_NO_LARGER = 1.25
"""A change at a larger size is a repeat if its log ratio is under this times the own size's."""
_PEAKS = {ladder.set_up_peak: "at the set-up's peak", ladder.call_peak: "at a call's peak"}


@dataclass(frozen=True)
class Point:
    size: Annotated[int, Field(gt=0, lt=10**15)]
    base: _Amount
    head: _Amount


@dataclass(frozen=True)
class Growth:
    """How a case that changed at a large size grows on each side."""

    axes: Annotated[tuple[str, ...], Field(min_length=1)]
    """The points' sizes are along the first axis."""
    figure: str
    """One of `call`, `set-up` and `peak`, or `cap` or `error` if head does not run at that size."""
    points: Annotated[tuple[Point, ...], Field(min_length=1)]
    """In bytes for a peak, and otherwise in seconds. The last is the measured one."""
    base_power: float | None
    head_power: float | None
    """Both are None if nothing tells one power from another."""
    file: str = ""
    line: int = 0
    function: str = ""
    source: str = ""


@dataclass
class Check:
    tracer: Tracer
    once_each: Callable[[str, Sequence[Case], _Take], dict[Case, Rung]]
    ladders: list[Ladder] = field(default_factory=list)
    _suspects: dict[Case, Ladder] = field(default_factory=dict)
    _losses: set[Ladder] = field(default_factory=set)
    _full_counts: dict[Case, Rung] = field(default_factory=dict)
    _added: list[Case] = field(default_factory=list)
    """The suspects that the user has not named."""

    @property
    def looked_at(self) -> tuple[str, ...]:
        """The name of each case at the largest size at which both sides ran."""
        return tuple(one.at(one.top).name for one in self.ladders if one.top > 1)

    @property
    def most_suspects(self) -> int:
        """Each planned axis may add a case to measure, and so may a case's axes together."""
        axes = Counter(one.case for one in self.ladders)
        return sum(count + (count > 1) for count in axes.values())

    @property
    def notes(self) -> list[str]:
        """One for each climb that ended at a failure which no verdict covers."""
        notes = []
        for one in (one for one in self.ladders if one.failures and not one.head_fails):
            errors = one.failures[one.ceiling].errors
            side = Side.BASE if Side.BASE in errors else Side.HEAD
            notes.append(
                f"Growth was not checked for {one.at(one.ceiling).name}, which {side} does not "
                f"run: {shell.tail(errors[side], 1)}"
            )
        return list(dict.fromkeys(notes))

    def plan(self, cases: Sequence[Case], of_all: bool) -> None:
        """Chooses the axes to check. Without `of_all`, they are those of only a few cases."""
        reached = self.tracer.reached([case for case in cases if choice.can_grow(case)])
        self.ladders = choice.every(reached) if of_all else choice.few(reached, self.tracer.change)

    def keep_to_worst(self, failures: Sequence[CaseResult]) -> None:
        """The run has failed, so all that is left to learn is whether its worst slowdown grows."""
        ratios = {
            r.case: r.interval.ratio
            for r in failures
            if r.interval and choice.can_grow(r.case) and not r.case.needs_whole_machine
        }
        self.plan(sorted(ratios, key=ratios.__getitem__)[-1:], of_all=False)
        for one in self.ladders:
            one.own_ratio = max(1, ratios[one.case])

    def suspects(self, cases: Sequence[Case], factor: float, of_all: bool) -> list[Case]:
        """Climbs the planned axes, and returns the cases to measure at other sizes."""

        def suspicion(one: Ladder) -> float:
            return one.suspicion(one.case.factor(factor))

        self._climb(self.ladders)
        by_case: dict[Case, list[Ladder]] = {}
        for one in self.ladders:
            by_case.setdefault(one.case, []).append(one)
        for case, own in by_case.items():
            if both := ladder.joint(own, case.factor(factor)):
                own.append(both)
                self.ladders.append(both)
        self._climb(self.ladders)
        losses, gains = [], []
        for own in by_case.values():
            if worse := [one for one in own if suspicion(one) > 1]:
                losses += worse
            else:
                gains.append(min(own, key=suspicion))
        gains = sorted((one for one in gains if suspicion(one) < 1), key=suspicion)
        chosen = losses + gains[: None if of_all else _MOST_GAINS]
        for one in chosen:
            one.thorough = one.suspected = True
        self._climb(chosen)
        self._losses = set(losses)
        self._suspects = {one.at(one.ceiling if one.head_fails else one.top): one for one in chosen}
        self._added = [case for case in self._suspects if case not in cases]
        return self._added

    def _climb(self, ladders: Sequence[Ladder]) -> None:
        """Climbs the ladders in step. Those of one case share the rung at its own size."""
        while steps := {one: scale for one in ladders if (scale := one.next_scale())}:
            counted = {one.at(scale) for one, scale in steps.items() if one.counts_at(scale)}
            found = self._rungs([one.at(scale) for one, scale in steps.items()], counted)
            for one, scale in steps.items():
                one.add(scale, found[one.at(scale)])

    def _rungs(
        self, cases: Sequence[Case], counted: Container[Case] = (), is_full: bool = False
    ) -> dict[Case, Rung]:
        def take(case: Case, sides: Sides, first: Side) -> Rung:
            changed = self.tracer.change.lines_by_file
            return rung.take(case, sides, first, changed, is_full or case in counted, is_full)

        on_cpu = [replace(case, may_use_gpu=False) for case in dict.fromkeys(cases)]
        return self.once_each("Looking at {} sizes", on_cpu, take)

    def peaks(self, cases: Sequence[Case], factor: float) -> dict[Case, CaseResult]:
        """The counts of cases at other sizes. A peak is exact, so one more pair confirms a rise."""
        self._full_counts |= self._rungs([c for c in cases if not self._fails(c)], is_full=True)
        found = {case: self._full_counts[case] for case in cases if case in self._full_counts}
        found = {case: one for case, one in found.items() if one.has_counts}
        again = self._rungs(
            [case for case in found if _rises(found[case], case.factor(factor))], is_full=True
        )
        self._full_counts |= again
        results = {}
        for case, one in found.items():
            result = CaseResult(case, Verdict.SAME, counts=_counts(one))
            costs = _rises(again[case], case.factor(factor)) if case in again else []
            results[case] = result.slower_by(*costs[-1:]) if costs else result
        return results

    def completed(self, timing: CaseResult, peaks: CaseResult | None) -> CaseResult:
        """Adds the peaks to a timing's result. Only a measurement can clear a suspect."""
        result, one = _with_peaks(timing, peaks), self._suspects.get(timing.case)
        if one is None or result.fails or result.is_removed:
            return result
        if result.verdict in NOT_COMPARED and (one in self._losses or one.head_fails):
            return result.suspected_of("It looked worse on head, and then could not be compared.")
        full = self._full_counts.get(result.case)
        if full and not full.has_counts and one.memory_rises:
            return result.suspected_of("Head needed more memory, and its peak was not measurable.")
        return result

    def without_repeats(self, results: Sequence[CaseResult], factor: float) -> list[CaseResult]:
        """Leaves out a suspect that only says again what the case's own size says."""
        own = {result.case: result for result in results}
        return [
            result
            for result in results
            if result.case not in self._added
            or not _repeats(result, own.get(result.case.at_own_size), factor)
        ]

    def _fails(self, case: Case) -> bool:
        return case in self._suspects and self._suspects[case].head_fails

    def describe(self, results: Sequence[CaseResult], factor: float) -> dict[str, Growth]:
        """By name, for each case that changed at another size than its own."""
        changed = {
            r.case: (r, f) for r in results if r.case.size and (f := self._figure(r, factor))
        }
        named = {case: _up_to(case) for case in changed if case not in self._suspects}
        self._climb([one for one in named.values() if one.axes])
        ladders = self._suspects | named
        return {
            case.name: self._placed(result, _growth(ladders[case], result, *figure))
            for case, (result, figure) in changed.items()
            if ladders[case].rungs
        }

    def _figure(
        self, result: CaseResult, factor: float
    ) -> tuple[str, Figure, Figure, float, float] | None:
        """What changed most: its name, its figure, its count, and base's and head's values."""
        call = ladder.call_seconds, ladder.call_work
        if result.verdict is Verdict.BROKEN:
            return "cap" if cap.exceeded(result.note) else "error", *call, 0, 0
        found = []
        costs, interval = list(result.hidden_costs), result.interval
        if result.verdict is not Verdict.SLOWER and result.case in self._full_counts:
            falls = _rises(self._full_counts[result.case], result.case.factor(factor), Side.BASE)
            costs = [replace(cost, base=cost.head, head=cost.base) for cost in falls]
        for cost in costs:
            if cost.kind is CostKind.SET_UP:
                figures = "set-up", ladder.set_up_seconds, ladder.set_up_work
                found.append((math.sqrt(cost.ratio), (*figures, cost.base, cost.head)))
            for peak in (peak for peak, when in _PEAKS.items() if when == cost.per):
                found.append((cost.ratio, ("peak", peak, peak, cost.base, cost.head)))
        agrees = interval and interval.verdict(result.factor(factor)) is result.verdict
        if interval and agrees and result.verdict in CHANGED:
            base = result.base or 0
            # Time comes first, unless memory changed far more.
            found.append((interval.ratio**3, ("call", *call, base, base * interval.ratio)))
        return max(found, key=lambda one: abs(math.log(one[0])))[1] if found else None

    def _placed(self, result: CaseResult, found: Growth) -> Growth:
        """Adds the changed line that grew most, or else the heaviest, or the first that runs."""
        case, edited = result.case, self.tracer.change.edits.lines
        full = self._full_counts.get(case, Rung()).counted.get(Side.HEAD)
        place = grown_line(result, found.figure) or (full and full.heaviest)
        if not place and (reach := self.tracer.reached([case]).get(case)):
            trace = reach.head
            entered = {line for line in edited if trace and trace.ran(line.function)}
            lines = reach.timed or reach.lines or entered
            places = ((line.function[0], line.numbers[0], line.function[1]) for line in lines)
            place = min(places, default=None)
        if not place:
            return found
        file, line, function = place
        if function.startswith("<"):
            around = (n.function[1] for n in edited if n.function[0] == file and line in n.numbers)
            function = next(around, function)
        rows = self.tracer.change.head.sources.get(file, b"").splitlines()[line - 1 : line]
        source = b"".join(rows).decode(errors="replace").strip()[:160]
        return replace(found, file=file, line=line, function=function, source=source)


def grown_line(result: CaseResult, figure: str) -> tuple[str, int, str] | None:
    """The file, number and function of the changed line that the profiles blame most."""
    lines = result.causes.functions if result.causes and result.verdict is Verdict.SLOWER else ()
    rises = {one: one.bytes if figure == "peak" else one.seconds for one in lines if one.touched}
    if max(rises.values(), default=0) <= 0:
        return None
    most = max(rises, key=rises.__getitem__)
    return most.file, most.line, most.function.rpartition(".")[2]


def _with_peaks(result: CaseResult, peaks: CaseResult | None) -> CaseResult:
    if not peaks or result.verdict in (Verdict.BROKEN, Verdict.FAILING, Verdict.SKIPPED):
        return result
    result = replace(result, counts=peaks.counts + result.counts)
    return result.slower_by(*peaks.hidden_costs) if peaks.hidden_costs else result


def _repeats(sized: CaseResult, own: CaseResult | None, factor: float) -> bool:
    if not (own and own.interval and sized.interval) or sized.hidden_costs:
        return False
    if sized.verdict is Verdict.UNDECIDED:
        return own.verdict is Verdict.FASTER and sized.can_only_be_a_gain(factor)
    is_alike = sized.verdict in CHANGED and (sized.verdict, sized.fails) == (own.verdict, own.fails)
    there, here = (abs(math.log(one.ratio)) for one in (sized.interval, own.interval))
    return is_alike and there < _NO_LARGER * here


def _rises(one: Rung, factor: float, of: Side = Side.HEAD) -> list[HiddenCost]:
    """The peaks that are higher on one side beyond the factor, the largest rise last."""
    costs = []
    for figure, when in _PEAKS.items() if one.has_counts else ():
        before, after = figure(one, of.other), figure(one, of)
        cost = HiddenCost(CostKind.PEAK, "bytes", before, after, when, hidden.PEAK.floor)
        if cost.ratio > hidden.PEAK.factor(factor, before):
            costs.append(cost)
    return sorted(costs, key=lambda cost: cost.ratio)


def _up_to(case: Case) -> Ladder:
    """The ladder that ends at a size which the user has named."""
    own = {axis.name: axis.own for axis in case.axes}
    axes = (Axis(name, own[name], size) for name, size in case.size if size > own[name])
    return Ladder(case.at_own_size, tuple(axes))


def _counts(one: Rung) -> tuple[Count, ...]:
    base, head = (one.counted[side].call for side in Side)
    assert base and head
    return (
        Count("python_calls_and_lines", "calls", base.python, head.python),
        Count("operator_calls", "calls", base.operators, head.operators),
        Count("elements_touched", "elements", base.elements, head.elements),
        Count("allocated_bytes", "bytes", base.allocated, head.allocated),
        Count("peak_bytes", "bytes", *(max(f(one, side) for f in _PEAKS) for side in Side)),
    )


def _growth(
    one: Ladder, result: CaseResult, name: str, shown: Figure, count: Figure, *measured: float
) -> Growth:
    axis = max(one.axes, key=lambda axis: axis.real / axis.own)
    curves = {side: one.points(shown, side) for side in Side}
    if any(measured):
        scale = dict(result.case.size)[axis.name] / axis.own
        for curve, value in zip(curves.values(), measured, strict=True):
            curve[scale] = value
    powers = {side: growth.fit(curves[side]).power if curves[side] else 0 for side in Side}
    # Caches bend a curve of times, so the counts give the power wherever they show the change.
    sign, extra = one.extra_fit(one.leading_part(count))
    if is_counted := extra.power and abs(one.share(count, one.real)) > 0.1:
        more = Side.HEAD if sign > 0 else Side.BASE
        lesser = growth.fit(one.points(count, more.other), flat=1.02).power
        powers = {more.other: lesser, more: max(lesser, extra.power)}
    if count in _PEAKS:
        # A peak bends where another allocation becomes the largest, which looks like a high power.
        powers = {s: min(p, one.power_of_tensor_work(s) or p) for s, p in powers.items()}
    base, head = curves.values()
    points = {round(s * axis.own): (base[s], head[s]) for s in sorted(base)}
    names = axis.name, *(other.name for other in one.axes if other != axis)
    rows = tuple(Point(size, *values) for size, values in points.items())
    ratios = [max(row.head, 1e-9) / max(row.base, 1e-9) for row in rows]
    moved = sum(max(ratio / ratios[0], ratios[0] / ratio) > _MOVED for ratio in ratios)
    if not (is_counted or count in _PEAKS or moved > 1):
        # Any power passes through a single point.
        return Growth(names, name, rows, None, None)
    return Growth(names, name, rows, powers[Side.BASE], powers[Side.HEAD])
