"""Keeps glibc's allocator out of timings."""

import ctypes
import mmap
import random
from pathlib import Path

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4
_SMALL_GROWTH, _MOST_HEADROOM = 8 << 20, 128 << 20
_padding: list[bytes] = []


def steady(returns_large: bool = False) -> None:
    """Keeps freed memory in the heap.

    By default glibc adapts its thresholds to a process's past, and the page faults that follow
    differ by 10% and more of a call between processes that run the same code.

    With `returns_large`, blocks of 32 MB or more go back to the system, as they always do for
    users. If they were kept, fragmentation would push a case at a large size over its memory cap.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(*((_MMAP_THRESHOLD, 32 << 20) if returns_large else (_MMAP_MAX, 0)))
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        # A large pad would serve some large blocks from the heap, perhaps on one side only.
        mallopt(_TOP_PAD, (1 if returns_large else 64) << 20)


def resident(process: Path = Path("/proc/self")) -> int:
    """The resident bytes of a process, without its shared pages."""
    _, pages, shared, *_ = map(int, (process / "statm").read_text().split())
    return (pages - shared) * mmap.PAGESIZE


def add_headroom(grown: int) -> None:
    """Touches free heap in advance, after a warm-up that grew the process by `grown` bytes.

    A small object may land in the gap that a large tensor left. The next such tensor then takes
    new pages, whose faults can cost as much as ten calls.
    """
    # The amount is continuous in `grown`, so that both sides get about the same.
    _ = b"\1" * min(3 * (grown - _SMALL_GROWTH), _MOST_HEADROOM)


def shuffle() -> None:
    """Moves later allocations by a random amount, so that each pair has another heap layout."""
    chance = random.SystemRandom()
    for largest, most in (512, 400), (8192, 40):
        sizes = random.Random(chance.random()).choices(range(1, largest), k=chance.randrange(most))
        _padding.extend(bytes(size) for size in sizes)
