"""Times cases along their declared axes, and says how the time grows."""

import math
import random
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base import shell, table
from ..base.errors import BenchError, did_you_mean
from ..measure.pairs import pair
from ..measure.sides import cap
from ..measure.sides.process_pair import Side, Sides, set_up
from ..measure.workbench import Workbench
from ..phrases import amounts, curves, pages
from ..repo.commit import Commit
from ..stats import growth
from ..suite.catalog import Axis, Case
from ..worker.running import paired_case
from . import run
from .run import Measurement

EVERY_AXIS = "*"
_MOST_STEPS = 6
_RESAMPLES, _CLEAR_POWER = 60, 0.6
"""The growth is named only if the likely powers span at most `_CLEAR_POWER`."""
_PATIENCE = 4
"""How many times the gate's cap on time a size may take, before larger ones are left out."""


@dataclass
class Curve:
    case: Case
    axis: str
    sizes: list[int]
    is_given: bool
    """Whether the user named the sizes. Then a slow one does not end the sweep."""
    points: list[Measurement] = field(default_factory=list)
    ending: str = ""
    """Why the larger sizes were left out, if the cap is the reason."""

    def size(self, point: Measurement) -> int:
        return dict(point.case.size)[self.axis]

    @property
    def times(self) -> dict[int, float]:
        return {self.size(point): point.median for point in self.points if point.samples}

    @property
    def growth(self) -> str:
        if len(self.times) < 2:
            return "One size shows no growth." * len(self.times)
        if len(self.times) == 2:
            (small, before), (large, after) = sorted(self.times.items())
            return (
                f"At {large / small:.3g} times the size, it takes {after / before:.3g} times as "
                "long. Give a third size to learn how it grows."
            )
        power, (low, high) = growth.fit(self.times).power, self._likely_powers()
        if high - low > _CLEAR_POWER:
            return (
                f"The times are too noisy to name the growth: its power is {low:.1f} to {high:.1f}."
            )
        fitted = f" (fitted power {power:.2f})" * bool(power)
        return f"The time {curves.growth(power, f'`{self.axis}`')}{fitted}."

    def _likely_powers(self) -> tuple[float, float]:
        """The middle 90% of the powers fitted to resampled processes.

        One fit would not show its uncertainty, since a few points fit any noise exactly.
        """
        draw = random.Random(0).choices
        taken = {self.size(point): point.samples for point in self.points if point.samples}
        powers = (
            growth.fit(
                {n: statistics.median(draw(row, k=len(row))) for n, row in taken.items()}
            ).power
            for _ in range(_RESAMPLES)
        )
        low, *_, high = statistics.quantiles(powers, n=20, method="inclusive")
        return low, high


def declared_range(axis: Axis) -> list[int]:
    """The sizes from the axis's own to the one that users reach, in steps of a whole factor."""
    step = max(2, math.ceil((axis.real / axis.own) ** (1 / _MOST_STEPS)))
    below = (axis.own * step**n for n in range(1, _MOST_STEPS))
    return sorted({axis.own, *(size for size in below if size < axis.real), axis.real})


def plan(cases: Sequence[Case], requests: Sequence[str]) -> list[Curve]:
    """A curve for each timing and axis. A request is `AXIS`, `AXIS=1,2,4` or EVERY_AXIS."""
    timed = [(case, axis) for case in cases if case.measure == "time" for axis in case.axes]
    if not (names := sorted({axis.name for _, axis in timed})):
        raise BenchError('No selected timing has an axis. Declare one: `sizes = {"batch": 4096}`.')
    planned: dict[tuple[Case, str], Curve] = {}
    for request in requests:
        name, is_given, listed = request.partition("=")
        if name not in names and request != EVERY_AXIS:
            raise BenchError(
                f"--sweep: the selected timings have no axis {name!r}.{did_you_mean(name, names)} "
                f"They have: {', '.join(names)}."
            )
        if is_given and not re.fullmatch(r"[1-9]\d{0,11}(,[1-9]\d{0,11})*", listed):
            raise BenchError(f"--sweep takes whole sizes above 0, as in {name}=8,64,512.")
        given = sorted({int(size) for size in listed.split(",") if size})
        for case, axis in timed:
            if name in (axis.name, EVERY_AXIS):
                sizes = given or declared_range(axis)
                planned[case, axis.name] = Curve(case, axis.name, sizes, bool(given))
    return list(planned.values())


def measure(bench: Workbench, name: str | None, planned: Sequence[Curve], quick: bool) -> Commit:
    """Fills in the curves, and returns the commit. None is the working tree."""
    commit = Commit.named(bench.repo, name)
    by_start = {curve.case.at(curve.axis, curve.sizes[0]): curve for curve in planned}
    by_id = {start.asv_id: curve for start, curve in by_start.items()}
    with run.beside_itself(bench, commit, list(by_start)) as engine:
        fitting = engine.once_each(
            "Finding the sizes that fit, for {} curves",
            list(by_start),
            lambda start, sides, _: _climb(by_id[start.asv_id], {Side.HEAD: sides[Side.HEAD]}),
        )
        found = run.times(engine, [case for sized in fitting.values() for case in sized], quick)
        for start, sized in fitting.items():
            by_start[start].points[:0] = (found[case] for case in sized)
        return replace(commit, versions=engine.versions[Side.HEAD])


def _climb(curve: Curve, head: Sides) -> list[Case]:
    """Tries each size once, from the smallest, and returns those that work within the cap."""
    fitting = []
    for size in curve.sizes:
        case = curve.case.at(curve.axis, size)
        with set_up(case, head, Side.HEAD) as process:
            trial = pair.calls_per_block(process, 0)[1]
            stated = process.in_turn(paired_case.throughput)
        if error := process.errors.get(Side.HEAD):
            if cap.exceeded(error):
                curve.ending = (
                    f"From {size:,} up, it exceeds the cap of "
                    f"{amounts.amount(cap.memory(), 'bytes')} and {case.timeout:g} s."
                )
            else:
                curve.points.append(Measurement(case, error=error))
            break
        if skip := process.skips.get(Side.HEAD):
            curve.points.append(Measurement(case, skip=skip.reason))
            break
        fitting.append(replace(case, throughput=stated[Side.HEAD]))
        load = cap.load(trial[Side.HEAD].seconds, process.set_up_seconds[Side.HEAD], 0)
        if load > _PATIENCE and not curve.is_given and size < curve.sizes[-1]:
            curve.ending = (
                f"Larger sizes would take long. --sweep {curve.axis}={size},{curve.sizes[-1]} "
                "runs the largest all the same."
            )
            break
    return fitting


def _rows(curve: Curve) -> list[list[str]]:
    rows = [[curve.axis, "time", "range (processes)", f"time / {curve.axis}", "throughput"]]
    for point in (point for point in curve.points if point.samples):
        figures = min(point.samples), max(point.samples), point.median
        low, high, middle = (amounts.amount(seconds, "seconds") for seconds in figures)
        each = amounts.amount(point.median / curve.size(point), "seconds")
        spread = f"{low} to {high} ({len(point.samples)})"
        rate = amounts.throughput(point.median, point.case)
        rows.append([f"{curve.size(point):,}", middle, spread, each, rate])
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def _below_the_title(curve: Curve) -> list[str]:
    told = table.aligned(_rows(curve)) if curve.times else []
    told += filter(None, (curve.growth, curve.ending))
    for point in (point for point in curve.points if point.error or point.skip):
        told.append(f"At {curve.size(point):,} it {'failed' if point.error else 'skipped'}:")
        told += shell.tail(point.error or point.skip, 8).splitlines()
    return told


def lines(commit: Commit, swept: Sequence[Curve]) -> list[str]:
    told = [commit.title, ", ".join(amounts.loaded(commit.versions))]
    for curve in swept:
        told += ["", curve.case.name, *(f"  {line}" for line in _below_the_title(curve))]
    return told


def page(commit: Commit, swept: Sequence[Curve]) -> str:
    sections = [
        {
            "name": curve.case.name,
            "plot": curves.plot({"time": curve.times}, curve.axis, "seconds", curve.growth),
            "text": "\n".join(_below_the_title(curve)),
        }
        for curve in swept
    ]
    template = Path(__file__).with_name("sweep.html.jinja")
    return pages.render(template, commit=commit, sections=sections)
