"""What Linux and glibc tell about a process. It needs only the standard library.

The tool's worker/support/ has a link to this file: the suite must run without the tool, and the
tool without the suite. psutil would do some of it, but a user's environment may lack it.
"""

import contextlib
import ctypes
import functools
import gc
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from . import storages

_SMALL_OBJECT = 64
"""The bytes assumed for a small object. Python counts them, and not their size."""
_STRETCHES = 3
_PROBE = 1 << 20
# Python 3.13 deprecates the second.
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def children(pid: int) -> list[int]:
    found: list[int] = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, file.read_text().split())
    return found


def descendants(pid: int) -> set[int]:
    with contextlib.suppress(OSError):
        return {below for child in children(pid) for below in (child, *descendants(child))}
    return set()


class Schedule:
    """The scheduler's account of a process, or by default of the calling thread."""

    def __init__(self, task: int | str = "thread-self") -> None:
        self._descriptor = -1
        with contextlib.suppress(OSError):
            self._descriptor = os.open(f"/proc/{task}/schedstat", os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)

    @property
    def is_known(self) -> bool:
        return self._descriptor >= 0

    def read(self) -> tuple[int, int]:
        """The nanoseconds that it has run, and has waited for a core. Zeros if that is unknown."""
        try:
            running, waiting, _ = os.pread(self._descriptor, 96, 0).split()
        except OSError:
            return 0, 0
        return int(running), int(waiting)


def heap_reader() -> Callable[[], int]:
    """A function that collects the garbage, and gives the bytes that this process has in use.

    Without glibc, only tensors and small objects count. Before glibc 2.33, heaps over 4 GiB wrap.
    """
    libc = ctypes.CDLL(None)
    wide = hasattr(libc, "mallinfo2")
    mallinfo = getattr(libc, "mallinfo2" if wide else "mallinfo", None)
    if mallinfo:
        fields = [("words", (ctypes.c_size_t if wide else ctypes.c_uint) * 10)]
        mallinfo.restype = type("Heap", (ctypes.Structure,), {"_fields_": fields})

    def in_malloc() -> int:
        words = mallinfo().words if mallinfo else [0] * 10
        mapped, allocated = words[4], words[7]
        return int(mapped + allocated)

    @functools.cache
    def sees_tensors() -> bool:
        """Not on aarch64, where torch has a mimalloc of its own."""
        if not (storage := getattr(sys.modules.get("torch"), "UntypedStorage", None)):
            return True
        before, probe = in_malloc(), storage(_PROBE, device="cpu")
        return bool(in_malloc() - before > probe.nbytes() / 2)

    def read() -> int:
        gc.collect()
        unseen = 0 if sees_tensors() else storages.of_all_cpu_tensors()
        # Python's type cache keeps dead names alive, which would look like a leak.
        _clear_caches()
        return unseen + in_malloc() + _SMALL_OBJECT * sys.getallocatedblocks()

    return read


def growth(levels_after_work: Callable[[], Sequence[float]], stretch: int) -> list[float]:
    """How much each level rises from one reading to the next, from three stretches of readings."""
    # The lowest level of a stretch leaves out what is held for a while.
    lows = []
    for _ in range(_STRETCHES):
        low = list(levels_after_work())
        for _ in range(stretch - 1):
            low = list(map(min, low, levels_after_work()))
        lows.append(low)
    # The lesser rise leaves out what grows once.
    rises = (min(b - a for a, b in pairwise(column)) for column in zip(*lows, strict=True))
    return [max(0, rise) / stretch for rise in rises]
