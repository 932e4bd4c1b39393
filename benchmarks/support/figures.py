"""Declaring and taking the figure of one method."""

import functools
import gc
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


def restrict(owner: Any, method: Callable[..., Any], invalid: list[dict[str, Any]]) -> None:
    """Gives a class `method` at all points but `invalid`, or not at all if it has no device."""

    @functools.wraps(method)
    def restricted(*args: Any) -> Any:
        return method(*args)

    restricted.__dict__["invalid"] = [*owner.invalid, *invalid]
    if method.__name__ not in vars(owner):
        has_device = "device" in getattr(owner, "param_names", ())
        setattr(owner, method.__name__, restricted if has_device else None)


def sampled(unit: str) -> Callable[[_Method], _Method]:
    """Noisy, and judged over many processes as a timing is."""
    return attributes(unit=unit, judged="sampled")


@contextmanager
def no_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
