"""What a user's script, test or benchmark used beside time: memory, handles and the GPU."""

import os
import re
import resource
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..probes import descendants

PEAK, KEPT = "peak", "kept_"
"""The second comes before the name of a leak, for what one run of a script leaves."""


class Usage(NamedTuple):
    figures: dict[str, float]
    """By the names of measure/hidden.py."""
    cuda: bool


def _own_peak() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _peak_of_workers() -> int:
    peaks = [resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]
    for pid in descendants(os.getpid()):
        with suppress(OSError):
            peaks += map(
                int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
            )
    return 1024 * max(peaks)


class Meter:
    def __init__(self) -> None:
        self._start = _own_peak()

    def read(self) -> Usage:
        """The peak is the rise of this process, of its largest worker and of the GPU's tensors."""
        cuda = sys.modules["torch"].cuda
        peak = _own_peak() - self._start + max(0, _peak_of_workers() - self._start)
        peak += cuda.max_memory_allocated() if cuda.is_initialized() else 0
        return Usage({PEAK: peak}, cuda.is_initialized())
