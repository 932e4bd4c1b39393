"""Figures with their units, and the versions that they were measured with."""

import math

from ..suite.catalog import Case

_ENVIRONMENT = ("torch", "tensordict", "python", "cpu", "gpu", "driver")


_UNITS = {
    "seconds": (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)),
    "bytes": (("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 1)),
}
_SINGULARS = {"syncs": "sync", "calls": "call", "launches": "launch", "handles": "handle"}


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    scales = _UNITS.get(unit, ((unit, 1),))
    name, scale = next((entry for entry in scales if abs(value) >= entry[1]), scales[-1])
    number = f"{float(f'{value / scale:.3g}'):g}"
    return f"{number} {_SINGULARS.get(name, name) if number == '1' else name}"


def rounded_down(ratio: float) -> str:
    """Formats a lower bound, which rounding must not raise."""
    return f"{math.floor(ratio):,}" if ratio >= 10 else f"{math.floor(100 * ratio) / 100:.2f}"


def figure(value: float | None, case: Case) -> str:
    """A figure with its unit. A rate is stored as seconds per item, and shown as a rate again."""
    return rate(value, case.rate) if case.rate and value else amount(value, case.unit)


def rate(seconds: float, unit: str) -> str:
    return f"{float(f'{1 / seconds:.3g}'):,.12g} {unit}"


def throughput(seconds: float | None, case: Case) -> str:
    if not (case.throughput and case.throughput[0] and seconds):
        return ""
    return rate(seconds / case.throughput[0], f"{case.throughput[1]}/s")


def loaded(versions: dict[str, str]) -> list[str]:
    """The libraries, the hardware, and the inherited variables that affect speed."""
    shown = [f"{name} {versions[name]}" for name in _ENVIRONMENT if name in versions]
    return shown + [f"{name[1:]}={value}" for name, value in versions.items() if name[:1] == "$"]


def count(value: float, unit: str) -> str:
    return amount(value, unit) if unit in _UNITS else f"{value:,.10g}"
