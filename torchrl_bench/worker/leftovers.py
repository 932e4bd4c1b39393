"""Counts the garbage and memory left behind by calls of the case that paired_case set up."""

import gc
import sys
import time
from itertools import pairwise
from typing import NamedTuple

from . import allocator, paired_case

_STRETCH = 4
_STRETCHES = 3
_SMALL_OBJECT = 64
"""The bytes assumed for a small object. Python counts them, and not their size."""


class Leftovers(NamedTuple):
    """What one call leaves behind."""

    garbage: float
    """Objects that only the garbage collector can free."""
    retained: float
    """Bytes that stay in use."""


def _bytes_in_use() -> int:
    # Python's type cache keeps dead names alive, which would look like a leak.
    sys._clear_type_cache()
    torch = sys.modules.get("torch")
    on_gpu = torch.cuda.memory_allocated() if torch and torch.cuda.is_initialized() else 0
    return allocator.in_use() + _SMALL_OBJECT * sys.getallocatedblocks() + on_gpu


def count(warm_up_calls: int, warm_up_seconds: float) -> Leftovers:
    """The leftovers per call, after a warm-up to either limit that lets bounded caches fill."""
    deadline = time.monotonic() + warm_up_seconds
    for _ in range(warm_up_calls):
        if time.monotonic() < deadline:
            paired_case.next_call()()
    garbage, levels = [], []
    gc.disable()
    try:
        for _ in range(_STRETCH * _STRETCHES):
            call = paired_case.next_call()
            gc.collect()
            call()
            garbage.append(gc.collect())
            levels.append(_bytes_in_use())
    finally:
        gc.enable()
    # A stretch's lowest level leaves out what is held for a while, and the lesser of two rises
    # leaves out what grows once.
    lows = [min(levels[start : start + _STRETCH]) for start in range(0, len(levels), _STRETCH)]
    rise = min(after - before for before, after in pairwise(lows))
    return Leftovers(min(garbage), max(0, rise) / _STRETCH)
