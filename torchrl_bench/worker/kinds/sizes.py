"""Runs a benchmark at another size than its own. `Case.at` asks for one."""

from typing import Any

from asv_runner.benchmarks._base import _get_first_attr


def split(asv_id: str) -> tuple[str, dict[str, int]]:
    """Splits an id from its sizes at tabs, which neither asv's ids nor pytest's can contain."""
    plain, *parts = asv_id.split("\t")
    return plain, {axis: int(amount) for axis, _, amount in (p.rpartition("=") for p in parts)}


def apply(benchmark: Any, size: dict[str, int]) -> None:
    """Sets the sizes on asv_runner's benchmark, at one point of its grid, before its set-up."""
    for axis, amount in size.items():
        if axis in benchmark.param_names:
            point = list(benchmark._current_params)
            point[benchmark.param_names.index(axis)] = amount
            benchmark._current_params = tuple(point)
        else:
            setattr(next(s for s in benchmark._attr_sources if hasattr(s, axis)), axis, amount)


def throughput(benchmark: Any, owner: object, size: dict[str, int]) -> tuple[float, str] | None:
    """The amount and unit of a call's work, or None if the stated one may not hold at this size."""
    stated = _get_first_attr(benchmark._attr_sources, "throughput", None)
    if not (isinstance(stated, tuple) and len(stated) == 2):
        return None
    unit, amount = stated
    if callable(amount) and size.keys() <= set(benchmark.param_names):
        return float(amount(*benchmark._current_params)), str(unit)
    is_from_set_up = "throughput" in getattr(owner, "__dict__", ()) and not callable(amount)
    return (float(amount), str(unit)) if is_from_set_up else None
