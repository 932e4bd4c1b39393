"""Keeps glibc's allocator out of timings, and reads how much it holds."""

import ctypes
import functools
import random
from typing import Any

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX = -1, -2, -4
_padding: list[bytes] = []


def steady() -> None:
    """Keeps freed memory in the heap.

    By default glibc adapts its thresholds to a process's past, and the page faults that follow
    differ by 10% and more of a call between processes that run the same code.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_TOP_PAD, 64 << 20)


def shuffle() -> None:
    """Moves later allocations by a random amount, so that each pair has another heap layout."""
    chance = random.SystemRandom()
    for largest, most in (512, 400), (8192, 40):
        sizes = random.Random(chance.random()).choices(range(1, largest), k=chance.randrange(most))
        _padding.extend(bytes(size) for size in sizes)


def in_use() -> int:
    """Bytes that malloc has handed out and not got back, or 0 if the C library does not tell."""
    libc = ctypes.CDLL(None)
    for name, word in ("mallinfo2", ctypes.c_size_t), ("mallinfo", ctypes.c_uint):
        if mallinfo := getattr(libc, name, None):
            mallinfo.restype = _statistics(word)
            words = mallinfo().words
            mapped, on_heap = words[4], words[7]
            return int(mapped + on_heap)
    return 0


@functools.cache
def _statistics(word: Any) -> type[ctypes.Structure]:
    return type("Statistics", (ctypes.Structure,), {"_fields_": [("words", word * 10)]})
