"""Counts what calls of the case that paired_case set up leave behind, in its workers too."""

import time

from ..instruments.leaks import LEAKS, levels
from ..support import probes
from . import paired_case

_BATCH_SECONDS = 0.25
"""Short, so that a large leak is stopped before it takes the machine's memory."""


def count(stretch: int, spacing: int) -> dict[str, float]:
    """Each leak's growth per call, from stretches of `stretch` readings, `spacing` calls apart."""

    def after_calls() -> list[float]:
        for _ in range(spacing):
            paired_case.next_call()()
        return levels()

    rises = probes.growth(after_calls, stretch)
    return {name: rise / spacing for name, rise in zip(LEAKS, rises, strict=True)}


def after_batch(most: int) -> tuple[int, dict[str, float]]:
    """Makes up to `most` calls. Returns how many it made, and how much is held after them."""
    end, made = time.monotonic() + _BATCH_SECONDS, 0
    while made < most and time.monotonic() < end:
        paired_case.next_call()()
        made += 1
    return made, dict(zip(LEAKS, levels(), strict=True))
