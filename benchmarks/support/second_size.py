"""Counts at a second size of each axis, by which a history shows a change of growth.

Their grid has one more parameter, with values such as "length=256". The size is thus part of a
case's name, and another size starts another series.
"""

from collections.abc import Callable, Iterator
from typing import Any

from . import figures

_TIMES = 8
_NAME = "second_size"


def axes(owner: Any) -> dict[str, Any]:
    """A user's subclass may have a list named `sizes`, which means something else."""
    return owner.sizes if isinstance(owner.sizes, dict) else {}


def _points(owner: Any, grid: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for axis, declared in axes(owner).items():
        real, where = declared if isinstance(declared, tuple) else (declared, {})
        for own in grid.get(axis) or [getattr(owner, axis, real)]:
            if own < real:
                only = {axis: own} if axis in grid else {}
                yield {**where, **only, _NAME: f"{axis}={min(real, _TIMES * own)}"}


def declare(owner: Any, count: Callable[..., Any]) -> None:
    """Gives a class the count, if it has gate points and axes. The catalog chooses the points."""
    grid = figures.grid(owner)
    points = list(_points(owner, grid)) if owner.gate else []
    grid[_NAME] = list(dict.fromkeys(point[_NAME] for point in points))
    own = {"param_names": list(grid), "params": list(grid.values()), "gate": points}
    method = figures.variant(count, **own, quick=[], sizes={})
    setattr(owner, count.__name__, method if points else None)


def applied(workload: Any, params: tuple[Any, ...]) -> tuple[Any, ...]:
    """The parameters of the class's own grid. A second size among them is set, and left out."""
    axis, _, size = str(params[-1]).partition("=") if params else ("", "", "")
    if not (size and axis in axes(workload)):
        return params
    point = dict(zip(figures.grid(workload), params, strict=False))
    if axis in point:
        point[axis] = int(size)
    else:
        setattr(workload, axis, int(size))
    return tuple(point.values())
