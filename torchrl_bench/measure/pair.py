"""One pair: a fresh process of each side, set up and then measured in turns."""

import math
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ..base import shell
from ..process.launcher import Launcher
from ..process.processes import Process, ProcessFailure
from ..suite.catalog import Case

BLOCK_SECONDS = 0.002
"""The machine's speed changes within tens of milliseconds, so turns must be shorter."""
SLICED_FROM = 0.008
"""Calls this long are cut into turns by the scheduler instead."""
_LEAST_PATIENCE = 30
_PATIENCE_RATIO = 30


class Side(StrEnum):
    BASE = "base"
    HEAD = "head"

    @property
    def other(self) -> "Side":
        return Side.HEAD if self is Side.BASE else Side.BASE


Sides = Mapping[Side, Launcher]


@dataclass(frozen=True)
class Pair:
    """Each side is in at most one of the three. A side whose twin had trouble may be in none."""

    values: dict[Side, float] = field(default_factory=dict)
    skips: dict[Side, str] = field(default_factory=dict)
    errors: dict[Side, str] = field(default_factory=dict)
    output: str = ""
    floor: float = 0

    @property
    def ratio(self) -> float | None:
        if len(self.values) < len(Side):
            return None
        base, head = (max(self.values[side], self.floor) for side in Side)
        return head / base if min(base, head) > 0 else None

    @property
    def log_ratio(self) -> float | None:
        return None if self.ratio is None else math.log(self.ratio)


class Duo:
    """The two workers. A side that skips or fails drops out, and the other goes on."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.workers: dict[Side, Process] = {}
        self.skips: dict[Side, str] = {}
        self.errors: dict[Side, str] = {}
        self._longest: dict[tuple[Side, str], float] = {}

    @property
    def whole(self) -> bool:
        return len(self.workers) == len(Side)

    def in_turn(self, function: str, *arguments: Any) -> dict[Side, Any]:
        answers: dict[Side, Any] = {}
        for side in list(self.workers):
            answers |= self._ask([side], function, arguments)
        return answers

    def at_once(self, function: str, *arguments: Any) -> dict[Side, Any]:
        return self._ask(random.sample(list(self.workers), len(self.workers)), function, arguments)

    def _ask(self, sides: list[Side], function: str, arguments: tuple[Any, ...]) -> dict[Side, Any]:
        answers, started = {}, time.monotonic()
        for side in sides:
            self.workers[side].resume()
            self.workers[side].send(function, *arguments)
        for side in sides:
            worker = self.workers[side]
            try:
                answers[side] = worker.receive(self._patience(side, function))
            except ProcessFailure as failure:
                self.errors[side] = str(failure)
                del self.workers[side]
            else:
                took = time.monotonic() - started
                self._longest[side, function] = max(took, self._longest.get((side, function), 0))
            # Stops its workers and threads too.
            worker.pause()
        return answers

    def _patience(self, side: Side, function: str) -> float:
        """What the other side needed tells a hang from a slow step early."""
        other = self._longest.get((side.other, function), math.inf)
        return min(self.case.timeout, _LEAST_PATIENCE + _PATIENCE_RATIO * other)


@contextmanager
def set_up(case: Case, sides: Sides, first: Side) -> Iterator[Duo]:
    with ExitStack() as stack:
        duo = Duo(case)
        for side in first, first.other:
            try:
                duo.workers[side] = stack.enter_context(sides[side].worker(case.cuda))
            except ProcessFailure as failure:
                duo.errors[side] = str(failure)
        suite, timing = str(sides[first].host.suite), case.measure == "time"
        reasons = duo.in_turn(
            "inside.paired_case.setup", suite, case.asv_id, timing, not case.needs_whole_machine
        )
        for side, reason in reasons.items():
            if reason:
                duo.skips[side] = reason
                del duo.workers[side]
        yield duo


def measure(case: Case, sides: Sides, first: Side, seconds: float, known: float | None) -> Pair:
    """Times each side for at least `seconds`. `known` is a call's time in earlier pairs."""
    began = time.monotonic()
    with set_up(case, sides, first) as duo:
        # Where a pair is dear, a longer look is cheaper than another pair.
        seconds = max(seconds, min(1, (time.monotonic() - began) / 6))
        started = dict(duo.workers)
        if case.measure == "time":
            values = _time(duo, seconds, known)
        else:
            # On their one core, the sides then meet the same drift.
            ask = duo.in_turn if case.needs_whole_machine else duo.at_once
            values = ask("inside.paired_case.value")
        output = "\n".join(shell.tail(worker.output()) for worker in started.values()).strip()
    return Pair(values, duo.skips, duo.errors, output, case.floor)


def calls_per_block(
    duo: Duo, seconds: float = BLOCK_SECONDS, known: float | None = None
) -> tuple[int, float]:
    """Also returns the slower side's seconds per call. The calls made here are a warm-up."""
    habits = duo.in_turn("inside.paired_case.habits").values()
    fixed = max((habit["number"] for habit in habits), default=0)
    if known and known >= SLICED_FROM and duo.whole and all(habit["warm"] for habit in habits):
        return fixed or 1, known
    number = fixed or 1
    while True:
        per_call = max(duo.in_turn("inside.paired_case.block", number).values(), default=seconds)
        if fixed or number * per_call > seconds / 2:
            return number, per_call
        number = min(100 * number, math.ceil(seconds / max(per_call, 1e-8)))


def _time(duo: Duo, seconds: float, known: float | None) -> dict[Side, float]:
    number, per_call = calls_per_block(duo, known=known)
    if not duo.whole:
        return dict.fromkeys(duo.workers, per_call)
    # Both sides are pinned to one core, so at once means in the scheduler's slices of a few
    # milliseconds. That needs a stopwatch that leaves out the other side's slices.
    sliced = per_call >= SLICED_FROM and all(duo.in_turn("inside.paired_case.sliceable").values())
    # Always A, B, A, B: a side that ran twice in a row would find the caches warm.
    take_turns = duo.at_once if sliced else duo.in_turn
    blocks = max(2, round(seconds / (number * per_call)))
    # Sums, not medians: a stall in every hundredth call is a cost too.
    totals = dict.fromkeys(Side, 0.0)
    for _ in range(blocks):
        for side, value in take_turns("inside.paired_case.block", number).items():
            totals[side] += value
        if not duo.whole:
            return {}
    return {side: total / blocks for side, total in totals.items()}
