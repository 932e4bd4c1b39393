"""One pair: a process of each side, set up and then timed in turns."""

import math
import statistics
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...base import shell
from ...stats import blocks
from ...stats.blocks import CostKind
from ...suite.catalog import Case
from ...worker.instruments import leaks
from ...worker.instruments.clock import Reading
from ...worker.running import leftovers, paired_case
from ..sides import import_timing
from ..sides.process_pair import ProcessPair, Side, Sides, set_up
from . import busy_waits, with_workers

BLOCK_SECONDS = 0.002
"""The length of a turn. A shared machine's speed changes within tens of milliseconds."""
SLICED_FROM = 0.008
"""Calls this long run on both sides at once, and the scheduler's time slices are the turns."""
_CONCURRENT_BLOCK_SECONDS, _CONCURRENT_BLOCK_CALLS = 0.04, 4
"""Long enough that work done ahead of a block, as by a prefetcher, is used up before the timing."""
_CONCURRENT_FROM = 0.002
"""A case is concurrent if other threads and children use this share of its time."""
_SLEEPY_FROM = 0.05
_SLOW_CALL = 0.03
_VAST_SECONDS, _VAST_RATIO = 1, 20
_LARGEST_RATIO = 1e6
"""The ratio that is reported for a rise from zero."""

Readings = dict[Side, list[Reading]]


class LongRun(NamedTuple):
    """A run of `calls` calls with the garbage collector on, and then a count of what they leak."""

    calls: int
    default_allocator: bool


@dataclass(frozen=True)
class Pair:
    """One pair's result: for each side a value, a skip, an error, or none if the other failed."""

    values: dict[Side, float] = field(default_factory=dict)
    skips: dict[Side, str] = field(default_factory=dict)
    errors: dict[Side, str] = field(default_factory=dict)
    output: str = ""
    floor: float = 0
    too_old: frozenset[Side] = frozenset()
    """The sides that skip because their commit lacks the case's API."""
    hidden: dict[str, dict[Side, float]] = field(default_factory=dict)
    """The figures of hidden.py, by name."""
    quiet: dict[Side, float] = field(default_factory=dict)
    """Seconds per call in the fastest blocks."""
    calls: int = 0
    pattern: CostKind | None = None
    concurrent: bool = False
    """Whether the case uses other threads or children. Unless it ran alone, it has no values."""
    needs_no_gpu: bool = False
    """Whether a case that might have used the GPU did not. It then has no values."""
    extra_of_head: float = 0
    """How many seconds longer head took over the pair than base. It may be negative."""
    spins: bool = False
    """Whether the case may spin until a deadline."""

    @property
    def ratio(self) -> float | None:
        if len(self.values) < len(Side):
            return None
        base, head = (self.values[side] for side in Side)
        if not all(map(math.isfinite, (base, head))):
            return None
        least = max(self.floor, abs(base) / _LARGEST_RATIO, abs(head) / _LARGEST_RATIO)

        def level(value: float) -> float:
            """Maps any value to a positive one. A more negative value maps to a smaller one."""
            return max(value, least) if value > -least else least * least / -value

        return level(head) / level(base) if least else 1

    @cached_property
    def log_ratio(self) -> float | None:
        return None if self.ratio is None else math.log(self.ratio)


def is_vastly_longer(seconds: float, than: float) -> bool:
    """Whether a call's time is so far beyond the other side's that noise cannot be the reason."""
    return seconds >= max(_VAST_SECONDS, _VAST_RATIO * than)


def measure(
    case: Case,
    sides: Sides,
    first: Side,
    seconds: float,
    known: float | None,
    long_run: LongRun | None = None,
) -> Pair:
    """Times each side for at least `seconds`, or a long run for at most that.

    `known` is a call's time in earlier pairs, if there were any.
    """
    # Memory figures, compiling and workers depend on what a process did before.
    shareable = (case.measure == "time" or case.follows_timing) and case.kind.shares_workload
    if case.cuda and shareable and not (case.multiprocess or case.compiles or long_run):
        found = _measure(case, sides, first, seconds, known, None, reuse=True)
        # An earlier case may be to blame, so only a new process can fail a case.
        if not found.errors:
            return found
    return _measure(case, sides, first, seconds, known, long_run, reuse=False)


def _measure(
    case: Case,
    sides: Sides,
    first: Side,
    seconds: float,
    known: float | None,
    long_run: LongRun | None,
    reuse: bool,
) -> Pair:
    began, (calls, default_allocator) = time.monotonic(), long_run or (0, False)
    with set_up(case, sides, first, reuse, default_allocator) as both:
        # Where the set-up is expensive, a longer look is cheaper than another pair.
        seconds = max(seconds, min(1, (time.monotonic() - began) / 6))
        started, readings = dict(both.workers), Readings()
        hidden = {"set_up": both.set_up_seconds}
        if case.measure == "time":
            number, readings = _time(both, seconds, known, calls)
            # Means, not medians: a stall in every hundredth call is a cost too.
            values = {s: statistics.fmean(r.seconds for r in row) for s, row in readings.items()}
        else:
            values = (
                _values(both) if (forked := import_timing.values(both, sides)) is None else forked
            )
        used = both.in_turn(paired_case.usage) if both.is_users else {}
        for side, usage in used.items():
            for name, figure in usage.figures.items():
                hidden.setdefault(name, {})[side] = figure
        if case.takes_cpu_time and both.whole and readings and not both.once:
            hidden |= with_workers.measure(both, readings)
        if long_run and both.whole:
            left = both.in_turn(leftovers.count, *leak_readings(max(values.values())))
            hidden["long_run"] = values
            for name in leaks.LEAKS:
                hidden[name] = {side: found[name] for side, found in left.items()}
            values = {side: values[side] for side in left}
        output = "\n".join(shell.tail(worker.output()) for worker in started.values()).strip()
    elsewhere = any(map(_is_concurrent, readings.values()))
    # A worker may use the GPU unseen, so a case that has any keeps it.
    on_cpu = len(used) == len(sides) and not any(usage.cuda for usage in used.values())
    if case.may_use_gpu and on_cpu and not (elsewhere or case.measure == "timeraw"):
        return Pair(needs_no_gpu=True)
    # A built-in case declares its workers, so on a GPU its other thread is autograd's.
    concurrent = elsewhere and not case.multiprocess and (case.may_use_gpu or not case.cuda)
    if concurrent and not case.concurrent:
        return Pair(concurrent=True)
    times = {side: [reading.seconds for reading in row] for side, row in readings.items()}
    return Pair(
        values,
        {side: skip.reason for side, skip in both.skips.items()},
        both.errors,
        output,
        case.floor,
        too_old=frozenset(side for side, skip in both.skips.items() if skip.absent_api),
        hidden=hidden,
        quiet={side: blocks.quiet_time(row) for side, row in times.items()},
        calls=max((number * len(row) for row in times.values()), default=0),
        pattern=_pattern(readings) if len(readings) == len(Side) else None,
        concurrent=concurrent,
        extra_of_head=both.extra_of_head,
        spins=both.spins,
    )


def _values(both: ProcessPair) -> dict[Side, float]:
    """The figures of a case that is no timing. A side that gives none has skipped it."""
    # Run at once on one core, both sides see the same drift in the machine's speed.
    ask = both.in_turn if both.case.needs_whole_machine or both.spins else both.at_once
    answers = ask(paired_case.value)
    for side in (side for side, value in answers.items() if value is None):
        said = shell.tail(both.workers[side].output(), 8)
        both.skips[side] = paired_case.Skip(f"It gives no figure.\n{said}".strip())
    return {side: value for side, value in answers.items() if value is not None}


def leak_readings(seconds: float) -> tuple[int, int]:
    """The arguments of `leftovers.count`, for a call that takes `seconds`."""
    return 2 if seconds > _SLOW_CALL else 4, max(1, min(10, round(0.01 / max(seconds, 1e-9))))


def _pattern(readings: Readings) -> CostKind | None:
    def extra(name: str) -> float:
        base, head = (sum(getattr(reading, name) for reading in readings[side]) for side in Side)
        return float(head - base)

    base, head = ([reading.seconds for reading in readings[side]] for side in Side)
    return blocks.pattern(base, head, extra("collecting"), extra("faults"))


def _is_concurrent(readings: list[Reading]) -> bool:
    elsewhere = sum(reading.elsewhere for reading in readings)
    return elsewhere > _CONCURRENT_FROM * sum(reading.seconds for reading in readings)


def calls_per_block(
    both: ProcessPair,
    seconds: float = BLOCK_SECONDS,
    known: float | None = None,
    fixed: int | None = None,
) -> tuple[int, dict[Side, Reading]]:
    """The number of calls in a block, and each side's last trial block. Also a warm-up."""
    fixed = both.fixed_number if fixed is None else fixed
    if known and known >= SLICED_FROM and both.whole and both.warm:
        return fixed or 1, dict.fromkeys(Side, Reading(known))
    trial = both.in_turn(paired_case.block, fixed or 1)
    both.add_first_calls(trial)
    first = trial[Side.BASE].seconds if Side.BASE in trial else math.inf
    if trial and not (both.warm or both.once) and first > max(seconds / 2, 2 * (known or 0)):
        # A first call may allocate or compile, and must not set the pace of the later ones.
        trial = both.in_turn(paired_case.block, fixed or 1)
    return _sized(both, seconds, trial, fixed)


def _sized(
    both: ProcessPair, seconds: float, trial: dict[Side, Reading], fixed: int
) -> tuple[int, dict[Side, Reading]]:
    number = fixed or 1
    while not fixed and trial and number * (per_call := _slowest(trial)) <= seconds / 2:
        number = min(100 * number, math.ceil(seconds / max(per_call, 1e-8)))
        trial = both.in_turn(paired_case.block, number)
    return number, trial


def _slowest(readings: dict[Side, Reading]) -> float:
    return max(reading.seconds for reading in readings.values())


def _time(
    both: ProcessPair, seconds: float, known: float | None, calls: int
) -> tuple[int, Readings]:
    """The number of calls in a block, and each side's blocks."""
    # A prefetcher that outlives the set-up needs blocks of several calls, as without one.
    fixed = both.fixed_number
    if fixed and both.case.concurrent and both.case.kind.gets_long_run:
        fixed *= not all(both.in_turn(paired_case.renews_quickly).values())
    leads_in = both.case.concurrent and not fixed
    length = _CONCURRENT_BLOCK_SECONDS if leads_in else BLOCK_SECONDS
    number, last = calls_per_block(both, length, None if leads_in else known, fixed)
    if both.once:
        return number, {side: [reading] for side, reading in last.items()}
    if (slow := _vastly_slower(last)) and not _warmed_up_as_slowly(both, slow, last):
        # One stall says nothing of the calls after it.
        number, last = _sized(both, length, both.in_turn(paired_case.block, fixed or 1), fixed)
    # A benchmark that base lacks still gets head's figure.
    goes_on = both.whole or (Side.HEAD in both.workers and Side.BASE in both.skips)
    if not goes_on or _vastly_slower(last):
        return number, {side: [reading] for side, reading in last.items()}
    running = len(both.workers)
    may_slice = both.discounts_waiting and _slowest(last) >= SLICED_FROM / 2
    if may_slice and (known is None or both.spins) and not both.case.kind.is_process:
        # Each new process must look, since that also sets its stopwatch's share of spinning.
        both.spins = busy_waits.in_a_call(both) or both.spins
    number = max(number, _CONCURRENT_BLOCK_CALLS * leads_in)
    # Use base's pace, so that a stall in head's trial does not shorten the timing and hide the
    # next.
    pace = last[Side.BASE].seconds if Side.BASE in last else _slowest(last)
    # With workers, a second block costs more than it takes off the noise of a process.
    has_workers = both.case.concurrent or both.case.takes_cpu_time
    fewest = 1 if has_workers and not calls else both.case.kind.fewest_blocks
    count = max(fewest, round(seconds / (number * max(pace, 1e-9))))
    if calls:
        count = max(math.ceil(calls / number), round(0.25 / length))
    # Setting up again between calls is not timed, and may take far longer than the call.
    renews = both.is_users or both.fixed_number
    limit, elapsed = seconds * (3 if calls else 10 if renews else math.inf), both.unloaded_clock()
    readings: Readings = {side: [] for side in Side if side in both.workers}
    timed = apart = 0.0
    for done in range(count):
        if done >= 2 and ((calls and timed > seconds) or (limit < math.inf and elapsed() > limit)):
            break
        # Once the sides differ by the whole time allowed, more blocks would only cost time.
        if done >= fewest and abs(apart) > (limit if calls else seconds):
            break
        # Always A, B, A, B: a side that ran twice in a row would find the caches warm.
        take_turns = both.at_once if _can_slice(both, last) else both.in_turn
        # A much faster rival's block is short, and must not start with cold caches.
        warms = leads_in or bool(both.case.rival and number > 1 and not both.fixed_number)
        last = take_turns(paired_case.block, number, number * warms, bool(calls))
        if len(both.workers) < running:
            return number, {}
        for side, reading in last.items():
            readings[side].append(reading)
        timed += number * min(reading.seconds for reading in last.values())
        if both.whole:
            apart += number * (last[Side.HEAD].seconds - last[Side.BASE].seconds)
    return number, readings


def _vastly_slower(last: dict[Side, Reading]) -> Side | None:
    whole = last if len(last) == len(Side) else {}
    return next(
        (s for s in whole if is_vastly_longer(last[s].seconds, last[s.other].seconds)), None
    )


def _warmed_up_as_slowly(both: ProcessPair, slow: Side, last: dict[Side, Reading]) -> bool:
    extra = both.set_up_seconds[slow] - both.set_up_seconds[slow.other]
    return both.warm and extra > last[slow].seconds


def _can_slice(both: ProcessPair, last: dict[Side, Reading]) -> bool:
    """Whether the sides can run at once on their core, in the scheduler's time slices.

    That needs a stopwatch that leaves out the other side's slices. A side that sleeps may be
    waiting for a thread whose waits the stopwatch cannot see.
    """
    sleepy = any(reading.asleep > _SLEEPY_FROM * reading.seconds for reading in last.values())
    return both.discounts_waiting and _slowest(last) >= SLICED_FROM and not (sleepy or both.spins)
