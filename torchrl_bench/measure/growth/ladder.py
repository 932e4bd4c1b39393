"""One case at rising sizes: which size comes next, and whether the sides grow apart.

Nothing here runs a case, and nothing here is a verdict.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from ...stats import growth
from ...suite.catalog import Axis, Case
from ...worker.running.work_counts import Counts
from ..pairs import hidden
from ..sides import cap
from ..sides.process_pair import Side
from .rung import Rung

_CHEAP_SECONDS = 0.25
"""The seconds that a size may add to counting one side, while nothing is suspected."""
_CHEAP_BYTES = 1e8
"""The bytes that such a size may add. Memory takes far longer to touch the first time."""
_COUNTING_SECONDS = 5e-5
"""The seconds that counting adds to each operator."""
_CALLS_IN_A_RUNG = 5
_FIRST_STEP, _LEAST_STEP, _MOST_STEP = 4, 4, 64
_MOST_UNCOUNTED_STEP = 8
_STEPS_IN_A_DOUBLING = 4
_MOST_FAILURES = 3
"""A smaller size is tried after a failure, unless head is to blame. This many end the climb."""
_GROWN = 1.5
"""Head's extra work counts as growing if its share is this many times that at the own size."""
_LARGE_SHARE = 0.5
_GAIN = 1.25
"""A smaller gain is not worth the time that confirming it takes."""
_LOOKS = 3
"""A difference that only the clock or the resident memory shows must be seen this many times."""
_NOISE, _NOISE_WITH_WORKERS = 1.07, 1.4
_NOISE_OF_A_SET_UP, _LEAST_SET_UP = 1.3, 0.03
_NOISE_OF_MEMORY, _LEAST_MEMORY = 1.2, 3 * hidden.PEAK.floor

Figure = Callable[[Rung, Side], float]


def call_seconds(rung: Rung, side: Side) -> float:
    return rung.call_seconds[side]


def set_up_seconds(rung: Rung, side: Side) -> float:
    """The set-up's time, less most of the overhead of counting."""
    found = rung.counted[side]
    counting = found.set_up.operators * _COUNTING_SECONDS if found.set_up else 0
    return max(found.set_up_seconds - counting, found.set_up_seconds / 5)


def resident(rung: Rung, side: Side) -> float:
    return rung.counted[side].resident


_FLOORS: dict[Figure, float] = {
    call_seconds: 1e-9,
    set_up_seconds: _LEAST_SET_UP,
    resident: _LEAST_MEMORY,
}


def _ratio(rung: Rung, figure: Figure) -> float:
    """Head's over base's, for a figure that is measured and not counted."""
    base, head = (max(figure(rung, side), _FLOORS[figure]) for side in Side)
    return head / base


def _counts(rung: Rung, side: Side) -> tuple[Counts, Counts]:
    found = rung.counted[side]
    return found.set_up or Counts(), found.call or Counts()


def set_up_work(rung: Rung, side: Side) -> float:
    return _counts(rung, side)[0].work


def call_work(rung: Rung, side: Side) -> float:
    return _counts(rung, side)[1].work


def set_up_peak(rung: Rung, side: Side) -> float:
    return _counts(rung, side)[0].peak


def call_peak(rung: Rung, side: Side) -> float:
    return _counts(rung, side)[1].peak


def _most_memory(rung: Rung, side: Side) -> float:
    """The cap also counts tensors that were never written, which are not resident."""
    return max(figure(rung, side) for figure in (resident, set_up_peak, call_peak))


def _counting_seconds(rung: Rung, side: Side) -> float:
    return sum(2 * c.work + c.operators * _COUNTING_SECONDS for c in _counts(rung, side))


def _tensor_work(rung: Rung, side: Side) -> float:
    """The work on elements and bytes. It has no overhead, so two sizes show quadratic growth."""
    return sum(counts._replace(python=0, operators=0).work for counts in _counts(rung, side))


def _part(stage: int, count: str) -> Figure:
    """The work that one count stands for, in the set-up (0) or in the call (1)."""
    return lambda rung, side: Counts(**{count: getattr(_counts(rung, side)[stage], count)}).work


_PARTS: dict[Figure, list[Figure]] = {
    work: [_part(stage, count) for count in ("python", "operators", "elements", "allocated")]
    for stage, work in enumerate((set_up_work, call_work))
}
"""Each count is extrapolated alone: in their sum, operators' overhead hides quadratic growth."""
_ALL_PARTS = [part for parts in _PARTS.values() for part in parts]
COUNTED = (*_PARTS, *_ALL_PARTS, set_up_peak, call_peak, _counting_seconds, _tensor_work)


@dataclass(eq=False)
class Ladder:
    """One case at rising scales. A scale multiplies each axis, up to the size that users reach."""

    case: Case
    axes: tuple[Axis, ...]
    thorough: bool = False
    """Whether it climbs as far as the cap allows, and not only while that is cheap."""
    suspected: bool = False
    """Whether its largest size will be measured in pairs, so that another look adds nothing."""
    own_ratio: float = 1
    """The slowdown of a call that pairs have shown at the case's own size."""
    rungs: dict[float, Rung] = field(default_factory=dict)
    """The rungs on which both sides ran, by scale."""
    looks: list[Rung] = field(default_factory=list)
    """More looks at the highest rung."""
    own_again: Rung | None = None
    """A second look at the own size, taken if head looked far worse in the first."""
    failures: dict[float, Rung] = field(default_factory=dict)
    """The rungs on which a side failed or skipped, by scale. The climb stays below them."""

    @property
    def real(self) -> float:
        return max(axis.real / axis.own for axis in self.axes)

    @property
    def top(self) -> float:
        return max(self.rungs, default=0)

    @property
    def ceiling(self) -> float:
        """The smallest scale at which a side failed."""
        return min(self.failures, default=math.inf)

    @property
    def head_fails(self) -> bool:
        """Whether head alone fails at a larger size, unless at a cap that base is near too."""
        rung = self.failures.get(self.ceiling)
        if not (self.rungs and rung and rung.errors.keys() == {Side.HEAD}):
            return False
        # If base is near the cap too, the size was a bad guess, and a little more proves nothing.
        has_room = _most_memory(rung, Side.BASE) < cap.memory() / 2
        return has_room or not cap.exceeded(rung.errors[Side.HEAD])

    @property
    def memory_rises(self) -> bool:
        """Whether head needs clearly more memory than base at the top."""
        base, head = (_most_memory(self.rungs[self.top], side) for side in Side)
        return head > _NOISE_OF_MEMORY * max(base, _LEAST_MEMORY)

    def at(self, scale: float) -> Case:
        case = self.case
        for axis in self.axes if scale > 1 else ():
            case = case.at(axis.name, min(axis.real, round(axis.own * scale)))
        return case

    def counts_at(self, scale: float) -> bool:
        """Whether to count at a scale. Near the cap it is only timed, since counting is slow."""
        if scale in self.rungs or self.suspected:
            return False
        if not self.thorough or len(self.rungs) < 2 or self._needs_a_third_count():
            return True
        return len(self.rungs) == 2 and self._fits(scale, cheaply=True)

    def add(self, scale: float, rung: Rung) -> None:
        if scale == 1 and self.rungs:
            self.own_again = rung
        elif scale in self.rungs:
            self.looks.append(rung)
        elif rung.errors:
            self.failures[scale] = rung
        else:
            self.rungs[scale], self.looks = rung, []
            self.thorough = self.thorough or self._a_line_outgrows_the_call()

    def _a_line_outgrows_the_call(self) -> bool:
        """Whether a changed line that is small so far may be most of a call at the users' size."""
        top = self.rungs[self.top]
        if (
            len(self.rungs) < 2
            or not top.has_counts
            or self.next_scale() not in (None, 1, self.top)
        ):
            return False
        call = self.expected(call_seconds, Side.BASE, self.real)
        for line, seconds in top.counted[Side.HEAD].line_seconds.items():
            own = self.rungs[1].counted[Side.HEAD].line_seconds.get(line, 0)
            # Times this short are noisy, and colder caches alone can double them.
            rise = (seconds - own) * self.real / self.top * (seconds > 3 * own)
            if rise / call > max(_LARGE_SHARE, 2 * seconds / call_seconds(top, Side.HEAD)):
                return True
        return False

    def next_scale(self) -> float | None:
        """The largest scale expected to fit, the top again if it looks odd, or None to stop."""
        if not self.rungs:
            return None if self.failures else 1
        if self.head_fails:
            return None
        most = self._largest_to_try()
        if len(self.rungs) == 1:
            # Nothing says yet what a size costs, so a slow case takes a shorter step.
            is_slow = self.rungs[1].counted[Side.HEAD].seconds > _CHEAP_SECONDS
            return min(most, 2 if is_slow else _FIRST_STEP) if most > 1 else None
        needs_third = self._needs_a_third_count()
        to_the_cap = self.thorough and not needs_third
        least = min(self.real, self.top * (1.5 if to_the_cap else _LEAST_STEP))
        steps = range(math.floor(_STEPS_IN_A_DOUBLING * math.log2(most)), 0, -1)
        # Whole multiples of the own size keep the case's sizes divisible by one another.
        scales = (most, *(round(2 ** (n / _STEPS_IN_A_DOUBLING)) for n in steps))
        for scale in (scale for scale in scales if self.top < scale and least <= scale <= most):
            if self._fits(scale, cheaply=not to_the_cap):
                return scale
        third = min(most, 2 * self.top)
        if needs_third and third > self.top and self._fits(third, cheaply=False):
            return third
        if not self.own_again and any(_ratio(self.rungs[1], f) > _GROWN for f in _FLOORS):
            return 1
        looks_odd = (
            self._ratio_by_looks() != 1 and self._ratio_by_counts() == 1 and not self.suspected
        )
        return self.top if looks_odd and len(self.looks) < _LOOKS - 1 else None

    def _needs_a_third_count(self) -> bool:
        """Whether head's extra grows and has only two sizes, too few to tell linear from square."""
        if len(self.rungs) != 2 or self.suspected:
            return False
        return any(sign > 0 and fit.power for sign, fit in map(self.extra_fit, _ALL_PARTS))

    def _largest_to_try(self) -> float:
        if len(self.failures) >= _MOST_FAILURES:
            return self.top
        if self.failures:
            return max(self.top, math.floor(math.sqrt(self.top * self.ceiling)))
        step = _MOST_STEP if self.rungs[self.top].has_counts else _MOST_UNCOUNTED_STEP
        return min(self.real, self.top * step)

    def _fits(self, scale: float, cheaply: bool) -> bool:
        def most(*figures: Figure) -> float:
            return max(self.expected(figure, side, scale) for figure in figures for side in Side)

        def seconds(clock: Figure, work: Figure) -> float:
            """The expected time. Two counts show a square that overhead hides in two timings."""
            added = (self.expected(work, s, scale) - self.expected(work, s, self.top) for s in Side)
            return max(most(clock), max(clock(self.rungs[self.top], s) for s in Side) + max(added))

        own = self.rungs[1]
        call, set_up = seconds(call_seconds, call_work), seconds(set_up_seconds, set_up_work)
        peak = most(set_up_peak, call_peak, resident)
        # A new quadratic term may have only just passed the old peak, so its power is taken from
        # the extra work.
        for figure in set_up_peak, call_peak:
            if self.extra(figure, self.top) > 0 and (peaks := self.points(figure, Side.HEAD)):
                power = self.extra_fit(_tensor_work)[1].power
                peak = max(peak, peaks[max(peaks)] * (scale / max(peaks)) ** power)
        if cheaply:
            if peak - resident(own, Side.HEAD) > _CHEAP_BYTES:
                return False
            counting = most(_counting_seconds) - _counting_seconds(own, Side.HEAD)
            timing = _CALLS_IN_A_RUNG * (call - call_seconds(own, Side.HEAD))
            so_far = self.rungs[self.top].counted[Side.HEAD].seconds
            tensors = 2 * (most(_tensor_work) - _tensor_work(own, Side.HEAD))
            if (
                max(counting, tensors, timing, so_far - own.counted[Side.HEAD].seconds)
                > _CHEAP_SECONDS
            ):
                return False
        return cap.load(call, set_up, peak) <= 1

    def points(self, figure: Figure, side: Side) -> dict[float, float]:
        rungs = self.rungs.items()
        return {s: figure(r, side) for s, r in rungs if r.has_counts or figure not in COUNTED}

    def expected(self, figure: Figure, side: Side, scale: float) -> float:
        """Extrapolates a figure. The side with more of a count is the other plus a fitted extra."""
        if not (points := self.points(figure, side)):
            return 0
        if figure is resident:
            # Resident memory is too coarse to show a power at small sizes, so use the counted
            # peak's.
            peaks = self.points(set_up_peak, side)
            power = max(1, growth.fit(peaks).power if peaks else 0)
            grown = max(0, points[self.top] - points[1]) * (scale / self.top) ** power
            last_two = dict(sorted(points.items())[-2:])
            return max(points[1] + grown, growth.fit(last_two).at(scale))
        if figure not in COUNTED:
            return max(growth.fit(points).at(scale), points[max(points)])
        extra = self.extra(figure, scale) * (1 if side is Side.HEAD else -1)
        lesser = self.points(figure, side.other) if extra > 0 else points
        return growth.fit(lesser, flat=1).at(scale) + max(0, extra)

    def extra_fit(self, figure: Figure) -> tuple[float, growth.Fit]:
        """The sign of head's count less base's at the top, and how that difference grows."""
        base, head = (self.points(figure, side) for side in Side)
        if not base:
            return 0, growth.Fit(0)
        extras = {scale: head[scale] - base[scale] for scale in base}
        sign = math.copysign(1, extras[max(extras)])
        return sign, growth.fit({scale: max(0, sign * e) for scale, e in extras.items()}, flat=1.02)

    def extra(self, figure: Figure, scale: float) -> float:
        if figure in _PARTS:
            return sum(self.extra(part, scale) for part in _PARTS[figure])
        sign, fit = self.extra_fit(figure)
        return sign * fit.at(scale)

    def power_of_tensor_work(self, side: Side) -> float:
        """The power of a side's work on tensors, or of the sides' gap if that is more. May be 0."""
        own = self.points(_tensor_work, side)
        return max(self.extra_fit(_tensor_work)[1].power, growth.fit(own).power if own else 0)

    def leading_part(self, figure: Figure) -> Figure:
        """The count that makes most of the sides' difference at the users' size.

        A sum's power misleads: saved overhead at a small size makes a square look like a cube.
        """
        sign = math.copysign(1, self.extra(figure, self.real))
        return max(_PARTS.get(figure, [figure]), key=lambda p: sign * self.extra(p, self.real))

    def share(self, figure: Figure, scale: float) -> float:
        """Head's extra over base's whole figure, as expected at a scale. A saving is negative."""
        extra, whole = self.extra(figure, scale), self.expected(figure, Side.BASE, scale)
        if figure is call_work:
            # The counts' weights are rough, and the time is known.
            whole = min(whole * 2, max(whole / 2, self.expected(call_seconds, Side.BASE, scale)))
        floors: dict[Figure, float] = {call_work: 0, set_up_work: hidden.SET_UP.floor}
        floor = floors.get(figure, hidden.PEAK.floor)
        return extra / max(whole, floor, 1e-9) if abs(extra) >= floor / 2 else 0

    def _ratio_by_counts(self, factor: float = _NOISE) -> float:
        """The ratio that the counts predict at the users' size, or 1 if it is of no interest."""
        ratios = []
        for figure in call_work, set_up_work, set_up_peak, call_peak:
            now, then = self.share(figure, 1), self.share(figure, self.real)
            margin = (
                max(factor, hidden.SET_UP.least_factor) if figure is set_up_work else factor
            ) - 1
            # A peak under its floor at the own size has a share of zero there.
            if then > max(margin / 2, _GROWN * now):
                ratios.append(1 + then)
            # A gain is looked into only if a size that ran has it.
            elif (top := self.share(figure, self.top)) < min(1 / _GAIN - 1, _GROWN * now):
                ratios.append(max(1 + top, 1e-3))
        return _worst(ratios)

    def _ratio_by_looks(self) -> float:
        """The ratio that every look at the top shows, if it goes beyond the own size's, or 1."""
        at_own = [one for one in (self.rungs[1], self.own_again) if one and not one.errors]
        at_top = [one for one in (self.rungs[self.top], *self.looks) if not one.errors]
        noise = _NOISE_WITH_WORKERS if self.case.needs_whole_machine else _NOISE
        ratios = []
        for figure, limit in (
            (call_seconds, noise),
            (set_up_seconds, max(noise, _NOISE_OF_A_SET_UP)),
            (resident, _NOISE_OF_MEMORY),
        ):
            own = min(_ratio(rung, figure) for rung in at_own)
            looks = [_ratio(rung, figure) for rung in at_top]
            # A slowdown at the case's own size is judged there, so it raises the limit here,
            # provided that it is large in two looks or that the counts confirm it.
            counted = 1 + 2 * self.share(call_work, 1)
            known = own if own > _GROWN else max(1, min(own, counted))
            if min(looks) > limit * max(known, self.own_ratio if figure is call_seconds else 1):
                ratios.append(min(looks))
            elif max(looks) < min(1, own) / max(limit, _GAIN) and figure is call_seconds:
                ratios.append(max(looks))
        return _worst(ratios)

    def suspicion(self, factor: float) -> float:
        """The expected ratio at a large size if that is worth measuring, and otherwise 1."""
        if self.head_fails:
            return math.inf
        if len(self.rungs) < 2:
            return 1
        return _worst([self._ratio_by_counts(factor), self._ratio_by_looks()])


def _worst(ratios: list[float]) -> float:
    """The largest loss, or else the largest gain."""
    return max(ratios) if max(ratios, default=1) > 1 else min(ratios, default=1)


def joint(ladders: list[Ladder], factor: float) -> Ladder | None:
    """A ladder along several axes of one case, if head's extra work may follow their product."""
    for figure in call_work, set_up_work, call_peak, set_up_peak:
        rising = [
            ladder
            for ladder in ladders
            if len(ladder.rungs) > 1
            and ladder.extra(figure, ladder.real) > _GROWN * ladder.extra(figure, 1) > 0
        ]
        if len(rising) < 2:
            continue

        def share(ladder: Ladder, scale: float, of: Figure = figure) -> float:
            return ladder.extra(of, scale) / max(ladder.expected(of, Side.BASE, scale), 1e-9)

        rises = [max(1, share(ladder, ladder.real) / share(ladder, 1)) for ladder in rising]
        # If one axis makes nearly all of the rise, its own ladder shows it.
        adds = math.prod(rises) > _GROWN * max(rises)
        if adds and share(rising[0], 1) * math.prod(rises) > factor - 1:
            axes = tuple(ladder.axes[0] for ladder in rising)
            return Ladder(rising[0].case, axes, rungs={1: rising[0].rungs[1]})
    return None
