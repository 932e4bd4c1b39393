"""Counts what calls of the case that paired_case set up leave behind, in its workers too."""

import time

from . import paired_case, probes
from .leaks import LEAKS, levels

_MOST_CALLS = 50_000
"""What is still growing after so many calls is taken to grow for ever."""


def count(stretch: int, spacing: int = 1) -> dict[str, float]:
    """Each leak's growth per call, from stretches of so many readings, `spacing` calls apart."""

    def after_calls() -> list[float]:
        for _ in range(spacing):
            paired_case.next_call()()
        return levels()

    rises = probes.growth(after_calls, stretch)
    return {name: rise / spacing for name, rise in zip(LEAKS, rises, strict=True)}


def count_later(stretch: int, spacing: int, seconds: float) -> dict[str, float]:
    """As `count`, after calls that fill any cache of a moderate size."""
    deadline, start = time.monotonic() + seconds, levels()
    done, batch = 0, 1
    while time.monotonic() < deadline and done < _MOST_CALLS:
        for _ in range(batch):
            if time.monotonic() < deadline:
                paired_case.next_call()()
        both = zip(LEAKS.values(), start, levels(), strict=True)
        if any(now - before > leak.most for leak, before, now in both):
            break
        done += batch
        batch = max(1, done // 4)
    return count(stretch, spacing)
