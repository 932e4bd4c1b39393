"""Runs a benchmark at another size than its own. `Case.at` asks for one."""

from typing import Any


def split(asv_id: str) -> tuple[str, dict[str, int]]:
    """Parts an id from its sizes, at tabs: neither asv's ids nor pytest's can hold one."""
    plain, *parts = asv_id.split("\t")
    return plain, {axis: int(amount) for axis, _, amount in (p.rpartition("=") for p in parts)}


def apply(benchmark: Any, size: dict[str, int]) -> None:
    """Takes asv_runner's object at one point of its grid, before its set-up."""
    for axis, amount in size.items():
        if axis in benchmark.param_names:
            point = list(benchmark._current_params)
            point[benchmark.param_names.index(axis)] = amount
            benchmark._current_params = tuple(point)
        else:
            setattr(next(s for s in benchmark._attr_sources if hasattr(s, axis)), axis, amount)
