"""Draws the functions that get a slowdown or a harmless edit. The draws are seeded."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..base.errors import BenchError
from .harmless import EDITS
from .plants import STEPS_TO_START
from .survey import Timing

SLOWDOWN = 0.08
HARMLESS = 0.01
"""A harmless edit adds less than this share to the call of every timing."""
_FAR_MORE = 1.5
"""A slowdown is too easy to catch if it costs another timing more than this times `SLOWDOWN`."""
_FEWEST_STEPS = 5 * STEPS_TO_START


class Place(NamedTuple):
    timing: Timing
    function: str
    steps: float
    """What the edit costs in each call of the function, in steps of busy work."""
    edit: str = ""
    error: float = 0
    """The standard error of a slowdown's share, once it has been sized."""


def worst(timings: Sequence[Timing], function: str, steps: float) -> tuple[float, str]:
    """The share and name of the timing that suffers most."""
    return max((timing.share(function, steps), timing.name) for timing in timings)


def _usual(timing: Timing) -> list[str]:
    """The functions that most calls run. A cost in any other is periodic work, another trial."""
    return sorted(function for function, calls in timing.calls.items() if calls >= 0.75)


def _across_families(timings: Sequence[Timing], chance: random.Random) -> Iterator[Timing]:
    """Yields a timing of each family in turn until all are used, and then starts again."""
    while timings:
        taken, turns = Counter[str](), []
        for timing in chance.sample(timings, len(timings)):
            taken[timing.family] += 1
            turns.append((taken[timing.family], timing))
        yield from (timing for _, timing in sorted(turns, key=lambda turn: turn[0]))


def _draw(
    timings: Sequence[Timing], count: int, options: Callable[[Timing, int], list[Place]]
) -> list[Place]:
    """Draws `count` places, in random order. A function is reused only when few are left."""
    chance, drawn, used = random.Random(0), list[Place](), Counter[str]()
    for tries, timing in zip(range(100 * count), _across_families(timings, chance), strict=False):
        allowed = tries // (3 * count)
        if found := [p for p in options(timing, len(drawn)) if used[p.function] <= allowed]:
            drawn.append(place := chance.choice(found))
            used[place.function] += 1
        if len(drawn) == count:
            return chance.sample(drawn, count)
    raise BenchError("The timings run too little of this commit's TorchRL to calibrate on it.")


def slowdowns(
    timings: Sequence[Timing], has_workers: bool, count: int, can_edit: Callable[[str], object]
) -> list[Place]:
    """Places for `SLOWDOWN` of a call, in the timings with workers or in those without."""
    own = [timing for timing in timings if timing.has_workers == has_workers]
    rated: dict[str, list[tuple[float, Place]]] = {timing.name: [] for timing in own}
    least = dict.fromkeys((timing.family for timing in own), float("inf"))
    for timing in own:
        for function in _usual(timing):
            steps = SLOWDOWN / timing.share(function, 1)
            if steps >= _FEWEST_STEPS and can_edit(function):
                times = worst(timings, function, steps)[0] / SLOWDOWN
                rated[timing.name].append((times, Place(timing, function, steps)))
                least[timing.family] = min(times, least[timing.family])

    def options(timing: Timing, _: int) -> list[Place]:
        # A family that runs only shared code still gets its hardest place.
        limit = max(_FAR_MORE, least[timing.family])
        return [place for times, place in rated[timing.name] if times <= limit]

    return _draw(own, count, options)


def harmless(
    timings: Sequence[Timing], count: int, fits: Callable[[str, str], object]
) -> list[Place]:
    """`fits` gets a function and the name of an edit. The kinds of edit take turns."""

    def options(timing: Timing, serial: int) -> list[Place]:
        names = list(EDITS)
        for name in names[serial % len(names) :] + names:
            steps = EDITS[name].steps
            cheap = (f for f in _usual(timing) if worst(timings, f, steps)[0] < HARMLESS)
            if found := [Place(timing, f, steps, name) for f in cheap if fits(f, name)]:
                return found
        return []

    return _draw(timings, count, options)
