"""Counts what calls of the case that paired_case set up leave behind, in its workers too."""

import contextlib
import mmap
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import paired_case, probes

_MOST_CALLS = 50_000
"""What is still growing after so many calls is taken to grow for ever."""
_heap = probes.heap_reader()


class Leak(NamedTuple):
    """Something that each call may leave more of. The gate judges each of `LEAKS` in a long run."""

    unit: str
    floor: float
    """Less than this in a call is no leak."""
    most: float
    """Calls stop once they have added this much, short of the usual limits of a process."""
    read: Callable[[Path], float]
    """How much the process with this folder in /proc holds."""
    per: str = "a call"


def _is_own(process: Path) -> bool:
    return process.name == str(os.getpid())


def _own_bytes(process: Path) -> float:
    if not _is_own(process):
        return 0
    held, torch = _heap(), sys.modules.get("torch")
    return held + (torch.cuda.memory_allocated() if torch and torch.cuda.is_initialized() else 0)


def _bytes_of_a_worker(process: Path) -> float:
    """Known only to the page."""
    _, resident, shared, *_ = map(int, (process / "statm").read_text().split())
    return 0 if _is_own(process) else (resident - shared) * mmap.PAGESIZE


def _entries(folder: str) -> Callable[[Path], float]:
    # Not iterdir: the names that it interns would look like a leak.
    return lambda process: len(os.listdir(process / folder))  # noqa: PTH208


LEAKS = {
    "memory": Leak("bytes", 1000, 1e9, _own_bytes),
    "memory_of_workers": Leak("bytes", 16_000, 1e9, _bytes_of_a_worker, "a call, in its workers"),
    "descriptors": Leak("file descriptors", 0.05, 200, _entries("fd")),
    "threads": Leak("threads", 0.05, 200, _entries("task")),
    "mappings": Leak(
        "memory mappings", 0.05, 10_000, lambda p: (p / "maps").read_bytes().count(b"\n")
    ),
}


def _levels() -> list[float]:
    levels = [0.0] * len(LEAKS)
    for pid in os.getpid(), *probes.descendants(os.getpid()):
        # A worker may end meanwhile.
        with contextlib.suppress(OSError):
            for index, leak in enumerate(LEAKS.values()):
                levels[index] += leak.read(Path(f"/proc/{pid}"))
    return levels


def count(stretch: int, spacing: int = 1) -> dict[str, float]:
    """Each leak's growth per call, from stretches of so many readings, `spacing` calls apart."""

    def after_calls() -> list[float]:
        for _ in range(spacing):
            paired_case.next_call()()
        return _levels()

    rises = probes.growth(after_calls, stretch)
    return {name: rise / spacing for name, rise in zip(LEAKS, rises, strict=True)}


def count_later(stretch: int, spacing: int, seconds: float) -> dict[str, float]:
    """As `count`, after calls that fill any cache of a moderate size."""
    deadline, start = time.monotonic() + seconds, _levels()
    done, batch = 0, 1
    while time.monotonic() < deadline and done < _MOST_CALLS:
        for _ in range(batch):
            if time.monotonic() < deadline:
                paired_case.next_call()()
        levels = zip(LEAKS.values(), start, _levels(), strict=True)
        if any(now - before > leak.most for leak, before, now in levels):
            break
        done += batch
        batch = max(1, done // 4)
    return count(stretch, spacing)
