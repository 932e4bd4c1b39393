"""The resources that a process and its workers may leak, and how much of each they hold."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..support import gpus, probes
from . import allocator

_heap = probes.heap_reader()


class Leak(NamedTuple):
    """A resource that calls may leak. The gate judges each entry of `LEAKS` in a long run."""

    unit: str
    floor: float
    """Growth per call below this is not a leak."""
    floor_of_a_run: float
    """The floor for what a whole script keeps, which includes its caches and late imports."""
    most: float
    """Calls stop once they have added this much, short of the usual limits of a process."""
    read: Callable[[Path], float]
    """Reads how much a process holds, given its folder in /proc."""
    per: str = "a call"


def _is_own(process: Path) -> bool:
    return process.name == str(os.getpid())


def _own_bytes(process: Path) -> float:
    return _heap() + gpus.held() if _is_own(process) else 0


def _bytes_of_a_worker(process: Path) -> float:
    """A worker's memory, which is known only in whole pages. It is 0 for this process."""
    return 0 if _is_own(process) else allocator.resident(process)


def _entries(folder: str) -> Callable[[Path], float]:
    # Not iterdir: the names that it interns would look like a leak.
    return lambda process: len(os.listdir(process / folder))  # noqa: PTH208


LEAKS = {
    "memory": Leak("bytes", 1000, 1e7, 1e9, _own_bytes),
    "memory_of_workers": Leak(
        "bytes", 16_000, 5e7, 1e9, _bytes_of_a_worker, "a call, in its workers"
    ),
    "descriptors": Leak("file descriptors", 0.05, 16, 200, _entries("fd")),
    "threads": Leak("threads", 0.05, 16, 200, _entries("task")),
    "mappings": Leak(
        "memory mappings", 0.05, 500, 10_000, lambda p: (p / "maps").read_bytes().count(b"\n")
    ),
}


def levels() -> list[float]:
    held = [0.0] * len(LEAKS)
    for pid in os.getpid(), *probes.descendants(os.getpid()):
        # A worker may end meanwhile.
        with contextlib.suppress(OSError):
            for index, leak in enumerate(LEAKS.values()):
                held[index] += leak.read(Path(f"/proc/{pid}"))
    return held
