"""What a user's script, test or benchmark used beside time: memory, handles and the GPU."""

import tempfile
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from ..support import gpus
from ..support.meter import USUAL_SHARE, Meter

PEAK, KEPT = "peak", "kept_"
"""The peak's name, and the prefix of a leak's name for what one run of a script leaves behind."""
SHARE_WHILE_TIMED = 0.01
"""The share of a core that the meter may use during a call that runs once, and so is also timed."""
wanted = False
"""Whether this process times its case. Only then is the peak of a timing or a test read."""


class Usage(NamedTuple):
    figures: dict[str, float]
    """Keyed by the figures' names in measure/pairs/hidden.py."""
    cuda: bool


def start_meter(starters: Set[int] = frozenset(), share: float = USUAL_SHARE) -> Meter:
    meter = Meter(Path(tempfile.mkdtemp()), starters)
    meter.forget_peaks(share)
    return meter


def read(meter: Meter | None) -> Usage:
    return Usage({PEAK: meter.peak()} if meter else {}, bool(gpus.all_devices()))
