"""What the calls of the case that paired_case has set up leave behind: garbage and memory."""

import gc
import sys
import time
from itertools import pairwise
from typing import NamedTuple

from . import allocator, paired_case

_STRETCH = 4
_STRETCHES = 3
_SMALL_OBJECT = 64
"""Bytes. Python counts its small objects, not their size."""


class Leftovers(NamedTuple):
    """Per call."""

    garbage: float
    """Objects that only the garbage collector can free."""
    retained: float
    """Bytes that stay in use."""


def _bytes_in_use() -> int:
    # It fills slowly with names that are otherwise dead.
    sys._clear_type_cache()
    torch = sys.modules.get("torch")
    on_gpu = torch.cuda.memory_allocated() if torch and torch.cuda.is_initialized() else 0
    return allocator.in_use() + _SMALL_OBJECT * sys.getallocatedblocks() + on_gpu


def count(warm_up_calls: int, warm_up_seconds: float) -> Leftovers:
    """Warms up until either limit is reached, which lets bounded caches fill."""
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
