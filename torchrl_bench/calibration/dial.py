"""Sizes a plant by the wall clock, for a case whose workers may hide or multiply its cost.

The plant reads its size from that of a file, so one set of processes runs with and without it.
"""

import os
import statistics
import time
from pathlib import Path

from ..base import store
from ..environments.builds import Subject
from ..process import launcher
from ..suite.catalog import Case
from ..worker import paired_case
from . import survey
from .places import SLOWDOWN, Place

_ROUNDS = ((3, 1.5), (1, 5.0))
"""How many times the wanted share each round plants, and the seconds for which it measures."""
_MOST_CORRECTION = 3


def steps_from(dial: Path) -> str:
    """The expression that reads the dial."""
    return f"__import__('os').stat({str(dial)!r}).st_size"


def steps_for(place: Place, subject: Subject, suite: Path, case: Case, dial: Path) -> float | None:
    """None if the call hardly waits for the plant, or waits far longer than was thought."""
    dial.write_bytes(b"")
    with (
        store.measuring(),
        launcher.launch(subject, suite) as side,
        side.worker(case.cuda) as worker,
    ):
        number = survey.calls_in_a_block(side, worker, case)

        def seconds_with(steps: float) -> float:
            os.truncate(dial, round(steps))
            # Workers that run ahead have done some of the first calls at the other size.
            return worker.call(paired_case.block, number, number * (number > 1)).seconds

        # The survey may have had a busier machine.
        guess = (
            place.steps
            * statistics.median(seconds_with(0) for _ in range(3))
            / place.timing.seconds
        )
        for times, seconds in _ROUNDS:
            until, ratios = time.monotonic() + seconds, list[float]()
            while len(ratios) < 8 or time.monotonic() < until:
                ratios.append(seconds_with(times * guess) / seconds_with(0))
            effect = (statistics.median(ratios) - 1) / (times * SLOWDOWN)
            if not 1 / _MOST_CORRECTION < effect < _MOST_CORRECTION:
                return None
            guess /= effect
    return guess
