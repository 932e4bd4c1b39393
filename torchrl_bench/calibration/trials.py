"""Which runs a calibration makes, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .plants import FAULT_TARGETS, FAULTS

Record = dict[str, Any]
HARMLESS, SLOWDOWN = "harmless", "slowdown"
SIZES = {HARMLESS: 60, SLOWDOWN: 100, **dict.fromkeys(FAULTS, len(FAULT_TARGETS))}
"""The most runs of each experiment."""
ONE_WITH_WORKERS_IN = 5


@dataclass(frozen=True)
class Trial:
    experiment: str
    tool: str
    """`gate`, or `stock` for asv's own continuous."""
    serial: int

    @property
    def shift(self) -> int:
        """An offset by experiment, so that their busy runs and their targets do not coincide."""
        return list(SIZES).index(self.experiment)

    @property
    def busy(self) -> bool:
        """Whether a busy neighbour runs, as it does in every other trial."""
        return (self.serial + self.shift) % 2 == 1


def in_order(experiments: Sequence[str], runs: int, stock_runs: int) -> list[Trial]:
    """Each experiment is spread evenly over the whole, so that any prefix is a fair sample."""
    counts = {name: min(runs, SIZES[name]) for name in experiments}
    trials = [
        Trial(name, tool, serial)
        for name, count in counts.items()
        for serial in range(count)
        for tool in ("gate", "stock")
        if tool == "gate" or (name not in FAULTS and serial < stock_runs)
    ]
    return sorted(trials, key=lambda t: (t.serial + t.shift / len(SIZES)) / counts[t.experiment])
