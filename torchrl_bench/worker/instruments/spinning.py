"""How a call reads the wall clock, which shows whether it spins until a deadline."""

import cProfile
import re
from collections.abc import Callable
from typing import NamedTuple

_WALL_CLOCK = re.compile(r"built-in method (time\.(perf_counter|monotonic|time)(_ns)?|now)\b")
_FEWEST_TURNS, _LONGEST_TURN = 100, 5e-6
"""A function spins if each of its calls reads the clock so often, and so few seconds apart."""


class ClockUse(NamedTuple):
    readings: int
    spinning: float
    """The share of the call that loops spend on nothing but reading the clock."""


def clock_use(call: Callable[[], object]) -> ClockUse:
    profile = cProfile.Profile()
    profile.runcall(call)
    functions, readings, spinning = profile.getstats(), 0, 0.0
    for function in functions:
        clocks = [one for one in function.calls or () if _WALL_CLOCK.search(str(one.code))]
        turns = sum(clock.callcount for clock in clocks)
        seconds = function.inlinetime + sum(clock.totaltime for clock in clocks)
        readings += turns
        if turns >= _FEWEST_TURNS * function.callcount and seconds < _LONGEST_TURN * turns:
            spinning += seconds
    return ClockUse(readings, spinning and spinning / sum(one.inlinetime for one in functions))
