"""What a user's script, test or benchmark used beside time: memory, handles and the GPU."""

import re
import resource
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..clock import workers

PEAK, KEPT = "peak", "kept_"
"""The second comes before the name of a leak, for what one run of a script leaves."""


class Usage(NamedTuple):
    figures: dict[str, float]
    """By the names of measure/hidden.py."""
    cuda: bool


def _own_peak() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _bytes(pid: int, file: str, field: str) -> int:
    with suppress(OSError):
        if found := re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text()):
            return 1024 * int(found[1])
    return 0


def _rise_in_workers(start: int) -> int:
    """What the living workers add together, or else the largest one that has ended.

    A fork's peak lacks the libraries' pages that it has not touched, so it may lie below `start`.
    """
    living = (
        max(_bytes(pid, "status", "VmHWM") - start, _bytes(pid, "smaps_rollup", "Private_Dirty"))
        for pid in workers()
    )
    return max(sum(living), 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss - start)


class Meter:
    def __init__(self) -> None:
        self._start = _own_peak()

    def read(self) -> Usage:
        """The peak is the rise of this process, of its workers and of the GPU's tensors."""
        cuda = sys.modules["torch"].cuda
        peak = _own_peak() - self._start + _rise_in_workers(self._start)
        peak += cuda.max_memory_allocated() if cuda.is_initialized() else 0
        return Usage({PEAK: peak}, cuda.is_initialized())
