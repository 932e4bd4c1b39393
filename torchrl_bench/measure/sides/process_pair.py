"""Two live processes, one for each side, that take turns at answering."""

import math
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from typing_extensions import Unpack

from ...base.compat import StrEnum
from ...process.launcher import Launcher
from ...process.processes import Arguments, Process, ProcessFailure, Result
from ...suite.catalog import Case
from ...worker.instruments.clock import Reading
from ...worker.kinds.benchmark import Ready
from ...worker.running import paired_case
from ...worker.running.paired_case import Options, Skip
from ...worker.support.probes import Schedule
from . import cap

_LEAST_TIMEOUT = 30
_TIMEOUT_RATIO = 30
_MOST_DISCOUNT = 20


class Side(StrEnum):
    BASE = "base"
    HEAD = "head"

    @property
    def other(self) -> "Side":
        return Side.HEAD if self is Side.BASE else Side.BASE


Sides = Mapping[Side, Launcher]


def discounted(seconds: float, extra_of_head: float) -> float:
    """`seconds` less head's extra time. A share always counts, so that every limit is reached."""
    return max(seconds - max(0, extra_of_head), seconds / _MOST_DISCOUNT)


class ProcessPair:
    """A process of each side. One that skips or fails drops out, and the other goes on."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.workers: dict[Side, Process] = {}
        self.skips: dict[Side, Skip] = {}
        self.errors: dict[Side, str] = {}
        self.ready: dict[Side, Ready] = {}
        self.set_up_seconds: dict[Side, float] = {}
        self.extra_of_head = 0.0
        """How many seconds longer head has taken over its answers than base. It may be negative."""
        self.spins = case.spins
        self._longest: dict[tuple[Side, object], float] = {}

    @property
    def whole(self) -> bool:
        return len(self.workers) == len(Side)

    @property
    def fixed_number(self) -> int:
        """The number of calls that the case wants in a row, or 0 for any."""
        return max((ready.number for ready in self.ready.values()), default=0)

    @property
    def warm(self) -> bool:
        return all(ready.warm for ready in self.ready.values())

    @property
    def once(self) -> bool:
        return any(ready.once for ready in self.ready.values())

    @property
    def is_users(self) -> bool:
        return any(ready.is_users for ready in self.ready.values())

    @property
    def discounts_waiting(self) -> bool:
        return all(ready.discounts_waiting for ready in self.ready.values())

    def add_first_calls(self, readings: Mapping[Side, Reading]) -> None:
        """Adds the first calls' time to the set-up's, for a case whose set-up makes no call."""
        if not self.warm:
            for side, reading in readings.items():
                self.set_up_seconds[side] += reading.seconds

    def unloaded_clock(self) -> Callable[[], float]:
        """Returns a clock of the seconds that would pass if no other program used the core.

        A limit on this clock allows as many calls on a busy machine as on a quiet one. The clock
        also leaves out head's extra time, so that a slower head does not get fewer calls.
        """
        tasks = [Schedule(), *(Schedule(worker.pid) for worker in self.workers.values())]

        def read() -> tuple[float, float]:
            running, waiting = map(sum, zip(*map(Schedule.read, tasks), strict=True))
            return running / 1e9, time.monotonic() - waiting / 1e9

        # Sides that run at once wait for each other, and then their CPU time is the larger.
        start, extra = read(), self.extra_of_head

        def elapsed() -> float:
            passed = max(now - then for now, then in zip(read(), start, strict=True))
            return discounted(passed, self.extra_of_head - extra)

        return elapsed

    def in_turn(
        self, function: Callable[[Unpack[Arguments]], Result], *arguments: Unpack[Arguments]
    ) -> dict[Side, Result]:
        answers: dict[Side, Result] = {}
        for side in list(self.workers):
            answers |= self._ask([side], function, arguments)
        return answers

    def at_once(
        self, function: Callable[[Unpack[Arguments]], Result], *arguments: Unpack[Arguments]
    ) -> dict[Side, Result]:
        return self._ask(random.sample(list(self.workers), len(self.workers)), function, arguments)

    def alone(
        self, function: Callable[[Unpack[Arguments]], Result], *arguments: Unpack[Arguments]
    ) -> Result:
        """The answer of the only side. Raises ProcessFailure if that has dropped out."""
        for answer in self.in_turn(function, *arguments).values():
            return answer
        raise ProcessFailure

    def _ask(
        self, sides: list[Side], function: Callable[..., Result], arguments: tuple[Any, ...]
    ) -> dict[Side, Result]:
        answers, started = {}, time.monotonic()
        for side in sides:
            self.workers[side].resume()
            self.workers[side].send(function, *arguments)
        for side in sides:
            worker = self.workers[side]
            try:
                answers[side] = worker.receive(self._timeout(side, function))
            except ProcessFailure as failure:
                if skip := paired_case.skip_in(str(failure)):
                    self.skips[side] = skip
                else:
                    self.errors[side] = str(failure)
                del self.workers[side]
            else:
                took = time.monotonic() - started
                # A quick skip says nothing of how long the other side needs.
                if not isinstance(answers[side], Skip):
                    longest = max(took, self._longest.get((side, function), 0))
                    self._longest[side, function] = longest
                if self.whole:
                    self.extra_of_head += took if side is Side.HEAD else -took
            # Stops its workers and threads too.
            worker.pause()
        return answers

    def _timeout(self, side: Side, function: object) -> float:
        """The time limit in seconds, scaled by the other side's time so that a hang ends early."""
        other = self._longest.get((side.other, function), math.inf)
        return min(self.case.timeout, _LEAST_TIMEOUT + _TIMEOUT_RATIO * other)


@contextmanager
def worker_for(case: Case, launcher: Launcher) -> Iterator[Process]:
    """A new process, which is held to the cap if the case is at another size than its own."""
    with (
        launcher.worker(case.cuda) as worker,
        cap.holding(worker, case.cuda) if case.size else nullcontext(),
    ):
        yield worker


@contextmanager
def set_up(
    case: Case,
    sides: Sides,
    first: Side,
    reuse: bool = False,
    default_allocator: bool = False,
    before: Callable[[], object] | None = None,
) -> Iterator[ProcessPair]:
    """Sets the case up on both sides. With `reuse`, in CUDA processes that outlive the pair."""
    # The cap is for one case in a process.
    reuse = reuse and not case.size
    with ExitStack() as stack:
        both = ProcessPair(case)
        for side in filter(sides.__contains__, (first, first.other)):
            try:
                both.workers[side] = (
                    sides[side].kept_cuda_worker()
                    if reuse
                    else stack.enter_context(worker_for(case, sides[side]))
                )
            except ProcessFailure as failure:
                both.errors[side] = str(failure)
        timing = case.measure == "time"
        discounts = not case.needs_whole_machine
        options = Options(timing, discounts, reuse, default_allocator, timing and not before)
        if timing and len(sides) == len(Side):
            moved = sides[Side.BASE].modules ^ sides[Side.HEAD].modules
            options = options._replace(moved_modules=moved)
        suite = str(next(iter(sides.values())).host.suite)
        if before:
            both.in_turn(before)
        answers: dict[Side, Ready | Skip] = {}
        for side in list(both.workers):
            asv_id = case.rival if case.rival and side is Side.BASE else case.asv_id
            answers |= both._ask([side], paired_case.setup, (suite, asv_id, options))
        for side, answer in answers.items():
            if isinstance(answer, Skip):
                both.skips[side] = answer
                del both.workers[side]
            else:
                both.ready[side], both.set_up_seconds[side] = answer, answer.seconds
        yield both
        if reuse or both.is_users:
            both.in_turn(paired_case.tear_down)
        if reuse:
            for side in set(Side) - both.workers.keys():
                sides[side].release()
