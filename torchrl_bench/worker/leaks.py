"""What a process and its workers may keep more and more of, and how much they hold now."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import allocator, gpus, probes

_heap = probes.heap_reader()


class Leak(NamedTuple):
    """Something that each call may leave more of. The gate judges each of `LEAKS` in a long run."""

    unit: str
    floor: float
    """Less than this in a call is no leak."""
    floor_of_a_run: float
    """The same for what a whole script keeps, its caches and late imports included."""
    most: float
    """Calls stop once they have added this much, short of the usual limits of a process."""
    read: Callable[[Path], float]
    """How much the process with this folder in /proc holds."""
    per: str = "a call"


def _is_own(process: Path) -> bool:
    return process.name == str(os.getpid())


def _own_bytes(process: Path) -> float:
    return _heap() + gpus.held() if _is_own(process) else 0


def _bytes_of_a_worker(process: Path) -> float:
    """Known only to the page."""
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
