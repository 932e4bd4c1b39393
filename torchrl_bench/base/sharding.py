"""Splits work into shards, and checks that some shards make up one whole run."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .errors import BenchError

_T = TypeVar("_T")
_MOST = 10_000


@dataclass(frozen=True)
class Shard:
    index: int
    """Counts from 1."""
    count: int
    plan: str = ""
    """A hash that is equal for the shards of one run."""
    cases: int | None = None
    """How many cases a gate's shard was given. None in a history's shard, and in older reports."""

    def __post_init__(self) -> None:
        if not 1 <= self.index <= self.count <= _MOST:
            raise BenchError(f"There is no shard {self}. Shards count from 1/N to N/N.")

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r" *(\d+) */ *(\d+) *", text)
        if not match:
            raise BenchError(f"A shard looks like 2/4, the second of four. Got {text!r}.")
        return cls(int(match[1]), int(match[2]))


def split(costs: Mapping[_T, float], count: int) -> list[list[_T]]:
    """Balances `count` parts: the most expensive item first, each to the lightest part so far."""
    parts: list[list[_T]] = [[] for _ in range(count)]
    loads = [0.0] * count
    for item in sorted(costs, key=lambda item: -costs[item]):
        lightest = loads.index(min(loads))
        parts[lightest].append(item)
        loads[lightest] += costs[item]
    return parts


def check_complete(shards: Sequence[tuple[Path, Shard]], same: str) -> None:
    """Raises unless each shard of one run is given exactly once.

    `same` tells the user, in the error, what all shards must have in common.
    """
    first_file, first = shards[0]
    for file, shard in shards:
        if (shard.plan, shard.count) != (first.plan, first.count):
            raise BenchError(
                f"{file} and {first_file} are mismatched: they come from different runs. "
                f"Every shard needs the same N, {same}."
            )
    given = Counter(shard.index for _, shard in shards)
    for index, times in given.items():
        if times > 1:
            files = " and ".join(str(f) for f, shard in shards if shard.index == index)
            raise BenchError(f"Shard {index}/{first.count} has a duplicate: {files}. Give one.")
    if missing := [f"{i}/{first.count}" for i in range(1, first.count + 1) if i not in given]:
        raise BenchError(f"Shards are missing: {', '.join(missing[:20])}. Run them, and give all.")
