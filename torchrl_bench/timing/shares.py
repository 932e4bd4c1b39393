"""Adds samples up by package, by function, by chain of calls and by line."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from ..worker.profiling.rows import Profile, Row
from ..worker.profiling.stack_sampling import Place, Sample

TORCHRL, LIBRARIES = ("torchrl/",), ("torchrl/", "tensordict/")
_NOT_THE_USERS = ("torch/", "tensordict/", "numpy/", "multiprocessing/", "concurrent/")
_SAME_TIME = 0.9
"""A caller and its callee form a chain if the calls between them take this share of each's time."""


def nearest(sample: Sample, packages: tuple[str, ...]) -> Place | None:
    return next((p for p in sample.stack[::-1] if p.function.file.startswith(packages)), None)


def innermost(sample: Sample) -> Place:
    return sample.stack[-1]


def own_code(sample: Sample) -> Place:
    """The nearest line of TorchRL, or else of the user's code."""
    users = (p for p in sample.stack[::-1] if not p.function.file.startswith(_NOT_THE_USERS))
    return nearest(sample, TORCHRL) or next(users, innermost(sample))


def by_line(taken: Iterable[Sample], payer: Callable[[Sample], Place | None]) -> Profile:
    rows: Profile = {}
    for sample in taken:
        if place := payer(sample):
            if (key := f"{place.function.file}:{place.line}") not in rows:
                rows[key] = replace(place.function, line=place.line, source=place.source)
            rows[key].own += sample.seconds
    return rows


def by_function(lines: Iterable[Row]) -> Profile:
    """Adds lines up by function, and shows each function at its costliest line."""
    rows: Profile = {}
    for row in sorted(lines, key=lambda row: -row.own):
        total = rows.setdefault(f"{row.file}:{row.function}", replace(row, own=0, calls=0))
        total.own, total.calls = total.own + row.own, total.calls + row.calls
    return rows


def by_package(taken: Iterable[Sample]) -> list[tuple[str, float]]:
    """Seconds by package, largest first. Native code counts for the package that called it."""
    seconds = defaultdict[str, float](float)
    for sample in taken:
        name = innermost(sample).function.file.partition("/")[0]
        standard = name.removesuffix(".py") in sys.stdlib_module_names or name.startswith("<")
        seconds["Python's library" if standard else name] += sample.seconds
    return sorted(seconds.items(), key=lambda item: -item[1])


def chains(taken: Sequence[Sample]) -> list[Row]:
    """Cumulative times of TorchRL's functions. One that only wraps its callee shares its row."""
    rows: Profile = {}
    between = dict[tuple[str, str], float]()
    for sample in taken:
        ours = {
            p.function.key: p.function for p in sample.stack if p.function.file.startswith(TORCHRL)
        }
        for key, function in ours.items():
            rows.setdefault(key, replace(function)).own += sample.seconds
        for call in pairwise(ours):
            between[call] = between.get(call, 0) + sample.seconds
    callees = {
        caller: callee
        for (caller, callee), seconds in between.items()
        if seconds > _SAME_TIME * max(rows[caller].own, rows[callee].own)
    }
    found = []
    heads = [key for key in rows if key not in callees.values()]
    for head in heads:
        chain = [rows[key := head]]
        while key := callees.get(key, ""):
            # Start a new row once small drops along the chain have added up.
            if rows[key].own < _SAME_TIME * chain[0].own:
                heads.append(key)
                break
            chain.append(rows[key])
        names = [row.name for row in chain]
        names[1:-1] = [f"{len(chain) - 2} more"] if len(chain) > 3 else names[1:-1]
        found.append(replace(chain[-1], name=" → ".join(names), own=chain[0].own))
    return found
