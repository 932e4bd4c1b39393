"""Tells a leak from a cache, by making more calls until the growth stops or passes a limit.

The limits are in calls and amounts, so a slow machine gives the same answer as a fast one, or none.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from ...process.processes import ProcessFailure
from ...suite.catalog import Case
from ...worker.instruments.leaks import LEAKS
from ...worker.running import leftovers
from ..pairs import pair
from ..sides.process_pair import ProcessPair, Side, Sides, set_up

_MOST_CALLS = 50_000
"""Growth is a leak if it goes on after this many calls, or has added its `Leak.most`."""
_MANY_CALLS, _LARGE_SHARE = 5000, 0.1
"""Growth is also a leak if it goes on after this many calls, and has added this share of `most`."""
_ATTEMPTS = 2
"""A process that dies is tried again, since one death may be chance."""

Amounts = Mapping[str, float]
"""An amount for each name in `LEAKS`."""


@dataclass
class Growth:
    """Which of `LEAKS` proved to be leaks, and which caches. A name in neither set is undecided."""

    leaks: set[str] = field(default_factory=set)
    caches: set[str] = field(default_factory=set)
    calls: int = 0
    error: str = ""
    """How the process died."""


def follow(
    found: Growth,
    floors: Amounts,
    seen_after: int,
    batch: Callable[[int], tuple[int, Amounts]],
    rates: Callable[[], Amounts],
    has_time: Callable[[], bool],
) -> None:
    """Makes calls and fills in `found`, until a name in `floors` is a leak or all are caches.

    The growth was seen after `seen_after` calls, so a pause in it before then proves nothing.
    `batch` is `leftovers.after_batch`, and `rates` gives the present growth per call.
    """
    start = now = batch(0)[1]
    while not found.leaks and (names := floors.keys() - found.caches):
        since, before = found.calls, now
        marks = (mark for mark in (_MANY_CALLS, _MOST_CALLS) if mark > since)
        end = min([since + max(1, since // 4), *marks])
        while found.calls < end:
            if not has_time():
                return
            made, now = batch(end - found.calls)
            found.calls += made
            if full := {name for name in LEAKS if now[name] - start[name] > LEAKS[name].most}:
                found.leaks = full
                return
        if since < seen_after:
            continue
        present = rates()
        for name in names:
            floor, added = floors[name], now[name] - start[name]
            # `grew` covers the whole stretch, so it sees growth in steps. `grows` covers the last
            # few calls, so an earlier fall cannot hide it.
            grew, grows = now[name] - before[name] > floor * (end - since), present[name] > floor
            if since >= _MOST_CALLS:
                (found.leaks if grew and added > floor * end else found.caches).add(name)
            elif not (grew or grows):
                found.caches.add(name)
            elif grew and grows and end >= _MANY_CALLS and added >= _LARGE_SHARE * LEAKS[name].most:
                found.leaks.add(name)


def on_head(case: Case, sides: Sides, floors: Amounts, seen_after: int, until: float) -> Growth:
    """Follows head's growth. A death counts if it repeats, and if base survives as many calls."""

    def has_time() -> bool:
        return time.monotonic() < until

    def of_head(one: ProcessPair, found: Growth) -> None:
        _, trial = pair.calls_per_block(one)
        readings = pair.leak_readings(trial[Side.HEAD].seconds if trial else 1)

        def rates() -> Amounts:
            return one.alone(leftovers.count, *readings)

        def batch(most: int) -> tuple[int, Amounts]:
            return one.alone(leftovers.after_batch, most)

        follow(found, floors, seen_after, batch, rates, has_time)

    def attempt(side: Side, work: Callable[[ProcessPair, Growth], None]) -> Growth:
        for _ in range(_ATTEMPTS):
            found = Growth()
            with set_up(case, {side: sides[side]}, side) as one, suppress(ProcessFailure):
                work(one, found)
            if side not in one.errors:
                break
            found.error = one.errors[side]
        return found

    head = attempt(Side.HEAD, of_head)
    if not head.error:
        return head
    # Head's count lacks the batch in which it died, and the calls that read its rates.
    needed = 2 * max(head.calls, seen_after)

    def of_base(one: ProcessPair, found: Growth) -> None:
        while found.calls < needed and has_time():
            found.calls += one.alone(leftovers.after_batch, needed - found.calls)[0]

    base = attempt(Side.BASE, of_base)
    return Growth(calls=head.calls, error=head.error * (base.calls >= needed and not base.error))
