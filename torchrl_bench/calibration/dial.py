"""Sizes a slowdown by timing its case, since caches and workers may hide or multiply a cost.

The planted work reads its size from a shared file, the dial, so the same processes run with and
without it.
"""

import statistics
import struct
import time
from pathlib import Path

from ..base import store
from ..environments.builds import Subject
from ..process import launcher
from ..suite.catalog import Case
from ..worker.running import paired_case
from . import plants, survey
from .places import SLOWDOWN, Place
from .rewriting import Function

_READER = """import mmap as _mmap
with open({!r}, "r+b") as _file:
    _dial = memoryview(_mmap.mmap(_file.fileno(), 0)).cast("q")"""
_ROUNDS = ((3, 0.3), (1, 1.2))
"""For each round: the multiple of the wanted slowdown to plant, and the seconds to measure for."""
_LONGER_WITH_WORKERS, _FEWEST_PAIRS, _MOST_CORRECTION = 12, 8, 3


def planted(function: Function, dial: Path) -> str:
    """The file's text, with busy work whose size the dial gives."""
    dial.write_bytes(struct.pack("q", 0))
    return plants.busy_work(function, "_dial[0]", _READER.format(str(dial)))


def sized(place: Place, subject: Subject, suite: Path, case: Case, dial: Path) -> Place | None:
    """The place, with its steps corrected so that the case's call gets `SLOWDOWN` longer.

    Returns None if the planted work delays the call far less, or far more, than was estimated.
    """
    steps, longer = place.steps, _LONGER_WITH_WORKERS if place.timing.is_concurrent else 1
    with (
        store.measuring(),
        launcher.launch(subject, suite) as side,
        side.worker(case.cuda) as worker,
    ):
        number = survey.calls_in_a_block(side, worker, case)
        # Workers that run ahead have done some of the first calls at the other size.
        lead_in = number if place.timing.is_concurrent and number > 1 else 0

        def seconds_with(steps: float) -> float:
            with dial.open("r+b") as stream:
                stream.write(struct.pack("q", round(steps)))
            return worker.call(paired_case.block, number, lead_in).seconds

        for times, seconds in _ROUNDS:
            until, ratios = time.monotonic() + seconds * longer, list[float]()
            while len(ratios) < _FEWEST_PAIRS or time.monotonic() < until:
                ratios.append(seconds_with(times * steps) / seconds_with(0))
            effect = (statistics.median(ratios) - 1) / (times * SLOWDOWN)
            if not 1 / _MOST_CORRECTION < effect < _MOST_CORRECTION:
                return None
            steps /= effect
    low, _, high = statistics.quantiles(ratios)
    # The standard error of a median is about the quartiles' distance over the root of the count.
    return place._replace(steps=steps, error=(high - low) / len(ratios) ** 0.5)
