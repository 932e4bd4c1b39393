"""Counts what calls of the case that paired_case set up leave behind, in its workers too."""

import contextlib
import gc
import math
import mmap
import os
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from . import allocator, paired_case
from .process_tree import descendants

_STRETCHES = 3
_SMALL_OBJECT = 64
"""The bytes assumed for a small object. Python counts them, and not their size."""
_MOST_CALLS, _MOST_BYTES = 50_000, 1e9
"""What is still growing after either is taken to grow for ever."""


class Leftovers(NamedTuple):
    """What is in use, or what one call adds to that."""

    memory: float
    """In bytes, of this process and on the GPU."""
    memory_of_workers: float
    """In bytes. It is known only to the page."""
    descriptors: float
    threads: float
    mappings: float


def _own_bytes() -> int:
    # Python's type cache keeps dead names alive, which would look like a leak.
    sys._clear_type_cache()
    torch = sys.modules.get("torch")
    on_gpu = torch.cuda.memory_allocated() if torch and torch.cuda.is_initialized() else 0
    return allocator.in_use() + _SMALL_OBJECT * sys.getallocatedblocks() + on_gpu


def _in_use() -> Leftovers:
    gc.collect()
    own = _own_bytes()
    of_workers = descriptors = threads = mappings = 0
    for pid in os.getpid(), *descendants(os.getpid()):
        folder = Path(f"/proc/{pid}")
        # A worker may end meanwhile.
        with contextlib.suppress(OSError):
            _, resident, shared, *_ = map(int, (folder / "statm").read_text().split())
            of_workers += (resident - shared) * mmap.PAGESIZE * (pid != os.getpid())
            descriptors += len(os.listdir(folder / "fd"))  # noqa: PTH208
            threads += len(os.listdir(folder / "task"))  # noqa: PTH208
            mappings += (folder / "maps").read_bytes().count(b"\n")
    return Leftovers(own, of_workers, descriptors, threads, mappings)


def count(stretch: int, spacing: int = 1) -> Leftovers:
    """The growth per call, from stretches of so many readings, `spacing` calls apart."""
    lows = []
    for _ in range(_STRETCHES):
        low = [math.inf] * len(Leftovers._fields)
        for _ in range(stretch):
            for _ in range(spacing):
                paired_case.next_call()()
            # The lowest level leaves out what is held for a while.
            low = list(map(min, low, _in_use()))
        lows.append(low)
    # The lesser rise leaves out what grows once.
    rises = (min(b - a for a, b in pairwise(column)) for column in zip(*lows, strict=True))
    return Leftovers(*(max(0, rise) / (stretch * spacing) for rise in rises))


def count_later(stretch: int, spacing: int, seconds: float) -> Leftovers:
    """As `count`, after calls that fill any cache of a moderate size."""
    deadline, start = time.monotonic() + seconds, _in_use()
    done, batch = 0, 1
    while time.monotonic() < deadline and done < _MOST_CALLS:
        for _ in range(batch):
            if time.monotonic() < deadline:
                paired_case.next_call()()
        done, now = done + batch, _in_use()
        grown = Leftovers(*(after - before for before, after in zip(start, now, strict=True)))
        # It stops short of the usual limits of a process.
        exhausting = max(grown.descriptors, grown.threads, grown.mappings / 50) > 200
        if exhausting or grown.memory + grown.memory_of_workers > _MOST_BYTES:
            break
        batch = max(1, done // 4)
    return count(stretch, spacing)
