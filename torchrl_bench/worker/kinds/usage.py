"""What a user's script, test or benchmark used beside time: memory, handles and the GPU."""

import tempfile
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from .. import gpus
from ..meter import USUAL_SHARE, Meter

PEAK, KEPT = "peak", "kept_"
"""The second comes before the name of a leak, for what one run of a script leaves."""
SHARE_WHILE_TIMED = 0.01
"""Of a core, for the watch over a call that is timed too, since it is the only one."""
wanted = False
"""Whether this process times its case. Only then is the peak of a timing or a test read."""


class Usage(NamedTuple):
    figures: dict[str, float]
    """By the names of measure/hidden.py."""
    cuda: bool


def start_meter(starters: Set[int] = frozenset(), share: float = USUAL_SHARE) -> Meter:
    meter = Meter(Path(tempfile.mkdtemp()), starters)
    meter.forget_peaks(share)
    return meter


def read(meter: Meter | None) -> Usage:
    return Usage({PEAK: meter.peak()} if meter else {}, bool(gpus.all_devices()))
