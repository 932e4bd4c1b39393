"""Declaring and taking the figure of one method."""

import functools
import gc
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

_Method = TypeVar("_Method", bound=Callable[..., Any])


def attributes(**values: Any) -> Callable[[_Method], _Method]:
    """Gives one method its own `params`, `timeout`, `gate` and so on."""

    def decorate(method: _Method) -> _Method:
        method.__dict__.update(values)
        return method

    return decorate


def variant(method: Callable[..., Any], **values: Any) -> Callable[..., Any]:
    """A copy of an inherited method, with other attributes."""

    @functools.wraps(method)
    def copy(*args: Any) -> Any:
        return method(*args)

    return attributes(**values)(copy)


def grid(owner: Any) -> dict[str, Any]:
    """The values of each parameter of a class."""
    params = getattr(owner, "params", [])
    # asv takes the values of a single parameter without a list around them.
    axes = params if params and isinstance(params[0], list | tuple) else [params]
    return dict(zip(getattr(owner, "param_names", ()), axes, strict=False))


def restrict(owner: Any, method: Callable[..., Any], invalid: list[dict[str, Any]]) -> None:
    """Gives a class `method` at all points but `invalid`, or not at all if it has no CUDA case."""
    devices = grid(owner).get("device", [])
    # The catalog refuses a point that is not in the grid.
    invalid = [point for point in invalid if point.get("device", "cuda") in devices]
    restricted = variant(method, invalid=[*owner.invalid, *invalid])
    if method.__name__ not in vars(owner):
        setattr(owner, method.__name__, restricted if "cuda" in devices else None)


def report_as_peak_memory(size: int) -> None:
    """Makes `size` the result of the `peakmem_` method that is running. asv has no hook for it."""
    runner: Any = importlib.import_module("asv_runner.benchmarks.peakmem")
    whole_process = runner.get_maxrss

    def once() -> int:
        runner.get_maxrss = whole_process
        return size

    runner.get_maxrss = once


def sampled(unit: str) -> Callable[[_Method], _Method]:
    """Declares a noisy figure, which the gate judges over many processes as it does a timing."""
    return attributes(unit=unit, judged="sampled")


@contextmanager
def no_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
