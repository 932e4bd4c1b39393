"""Finds a listed point of a grid again, in a process whose sets have another order.

A point's name may be its position, or may spell out a set. So points are matched by value first.
"""

import re
from collections.abc import Mapping, Sequence, Set
from types import FunctionType

from ..graph_hash import short

_DEPTH = 4
Point = Sequence[str]
"""Its name, and the digest of its value."""


def without_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _spelt(value: object, depth: int) -> str:
    if not depth:
        return type(value).__name__
    if isinstance(value, Set | Mapping):
        members = value.items() if isinstance(value, Mapping) else value
        return str(sorted(_spelt(member, depth - 1) for member in members))
    if isinstance(value, list | tuple):
        return str([_spelt(member, depth - isinstance(value, list)) for member in value])
    if isinstance(value, FunctionType):
        return f"{value.__qualname__}:{value.__code__.co_firstlineno}"
    if type(value).__repr__ is object.__repr__ or hasattr(type(value), "__dataclass_fields__"):
        return type(value).__name__ + _spelt(getattr(value, "__dict__", None), depth - 1)
    try:
        return without_addresses(repr(value))
    except Exception:
        return type(value).__name__


def point(name: str, value: object) -> Point:
    return [name, short(_spelt(value, _DEPTH))]


def position(wanted: Point, among: Sequence[Point]) -> int | None:
    """The index of the point with the same value or, if a commit changed that, the same name."""
    name, value = wanted
    likeness = [(found[1] == value, found[0] == name) for found in among]
    best = max(likeness, default=(False, False))
    return likeness.index(best) if any(best) else None
