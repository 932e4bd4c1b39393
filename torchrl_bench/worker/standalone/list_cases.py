"""Prints the suite's benchmarks as JSON, under a Python that has no torch.

Libraries that are not installed are replaced by stand-ins. That makes listing instant, and it
keeps names and parameters from depending on the commit.
"""

import functools
import inspect
import itertools
import json
import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from asv_runner._aux import update_sys_path
from asv_runner.benchmarks import _base
from asv_runner.discovery import disc_benchmarks

STAND_IN, REVISED = "<stand-in>", "+2"
LIBRARIES = ("torch", "torchrl", "tensordict")
_COST = re.compile(r"(nano|micro|milli)?seconds?|[nuµm]?s|secs?|bytes?|[kmg]i?b", re.IGNORECASE)
"""Units in which more is worse."""


class StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **_: Any) -> Any:
        decorating = len(args) == 1 and callable(args[0])
        return args[0] if decorating else self

    def __mro_entries__(self, _: Any) -> tuple[type, ...]:
        return (type("StandInBase", (), {}),)

    def _combine(self, _: Any) -> Any:
        return self

    __or__ = __ror__ = __getitem__ = _combine

    def __repr__(self) -> str:
        return STAND_IN


class StandInFinder:
    def __init__(self, suite: str, only: Sequence[str] | None) -> None:
        self.suite, self.only = suite, only

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if self.only is not None:
            wanted = package in self.only
        else:
            wanted = package != self.suite and self._imported_by_suite()
        return ModuleSpec(name, self, is_package=True) if wanted else None  # type: ignore[arg-type]

    def _imported_by_suite(self) -> bool:
        """Whether the suite is the importer. Real libraries must not get stand-ins."""
        frame = sys._getframe(2)
        while frame.f_back and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        return bool(frame.f_globals.get("__name__", "").partition(".")[0] == self.suite)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def form(benchmark: Any) -> str:
    """The kind of benchmark: `Time`, `PeakMem` and so on. Not `type`, which a `track_` may set."""
    return type(benchmark).__name__.removesuffix("Benchmark")


def is_workload(owner: object) -> bool:
    """Whether it is of the suite's base classes, whose repeated set-up does nothing."""
    return hasattr(owner, "call") and hasattr(owner, "renew")


def has_base_class(benchmark: Any) -> bool:
    """Whether it uses the built-in suite's base classes, which compute their own figures."""
    return hasattr(getattr(benchmark.func, "__self__", None), "own_peak")


def revision(benchmark: Any) -> str:
    """A version suffix for a benchmark whose figure meant something else in earlier releases."""
    if has_base_class(benchmark):
        return ""
    if form(benchmark) == "Time":
        renewed = benchmark._setups and benchmark.number != 1
        return REVISED * bool(renewed or is_own_timer(benchmark.timer))
    return REVISED * (form(benchmark) == "Mem")


def is_own_timer(timer: object) -> bool:
    """Whether it is not a wall clock. The tool's stopwatch replaces a wall clock."""
    return timer not in (time.perf_counter, time.monotonic, time.time)


def judged_by_default(benchmark: Any) -> str:
    """A `track_` figure gets a verdict only if its unit says which way is worse."""
    return "sampled" if _COST.fullmatch(str(benchmark.unit).strip()) else "evidence"


def _throughput(benchmark: Any) -> dict[str, Any]:
    """From `throughput = "frames", 100`, or a function of the parameters in place of the number."""
    stated = _base._get_first_attr(benchmark._attr_sources, "throughput", None)
    if not (isinstance(stated, tuple) and len(stated) == 2 and benchmark.type == "time"):
        return {}
    unit, amount = stated
    points = itertools.product(*benchmark._params)
    amounts = (amount(*point) if callable(amount) else amount for point in points)
    return {"throughput": [str(unit), *map(float, amounts)]}


def declared_sizes(benchmark: Any) -> dict[str, list[int]]:
    """For each axis: the size that users reach, then the own size at each point of the grid.

    `sizes = {"length": 4096}` names a numeric parameter, or an attribute that the set-up reads.
    `(4096, {"mode": ["sequence"]})` gives the axis to some points only. The others have size 0.
    """
    stated = _base._get_first_attr(benchmark._attr_sources, "sizes", None)
    # A user's suite may have a list of that name, which means something else.
    if not isinstance(stated, dict):
        return {}
    points = list(itertools.product(*benchmark._params))
    axes = {}
    for axis, declared in stated.items():
        real, where = declared if isinstance(declared, tuple) else (declared, {})
        if axis in benchmark.param_names:
            own = [point[benchmark.param_names.index(axis)] for point in points]
        else:
            own = [_base._get_first_attr(benchmark._attr_sources, str(axis), None)] * len(points)
        if not all(type(size) is int and size > 0 for size in (real, *own)):
            raise ValueError(
                f"`sizes` of {benchmark.name} has {axis!r}: {real!r}. Each key must name a "
                "parameter or an attribute, and both it and the size must be positive integers."
            )
        grid = dict(zip(benchmark.param_names, benchmark._params, strict=True))
        for name, values in where.items():
            if name not in grid or not isinstance(values, list):
                raise ValueError(
                    f"`sizes` of {benchmark.name} limits {axis!r} to {name!r}: {values!r}. "
                    "Give the name of a parameter, and a list of its values."
                )
            at = benchmark.param_names.index(name)
            own = [size * (point[at] in values) for size, point in zip(own, points, strict=True)]
        axes[axis] = [real, *own]
    return axes


def public_fields(benchmark: Any) -> dict[str, Any]:
    """What asv stores of a benchmark."""
    return _throughput(benchmark) | {
        name: value
        for name, value in vars(benchmark).items()
        if isinstance(value, str | int | float | list | dict) and not name.startswith("_")
    }


def describe(benchmark: Any) -> dict[str, Any]:
    def attribute(name: str, default: Any) -> Any:
        return _base._get_first_attr(benchmark._attr_sources, name, default)

    def points(name: str, default: Any) -> list[dict[str, list[str]]]:
        return [
            {
                axis: [repr(v) for v in (value if isinstance(value, list) else [value])]
                for axis, value in point.items()
            }
            for point in attribute(name, default)
        ]

    is_count = attribute("follows_timing", False)
    if STAND_IN in str(benchmark.params):
        raise ValueError(f"The params of {benchmark.name} must be plain strings, numbers or bools")
    return {
        "asv": public_fields(benchmark) | {"version": benchmark.version + revision(benchmark)},
        "gating": {
            "judged": attribute("judged", "evidence" if is_count else judged_by_default(benchmark)),
            "floor": attribute("floor", 0),
            "follows_timing": is_count,
            "sizes": declared_sizes(benchmark),
        },
        "points": {
            "quick": points("quick", []),
            "gate": points("gate", [{}]),
            "invalid": points("invalid", []),
            "multiprocess": points("multiprocess", []),
        },
    }


def tokenise_each_method_once() -> None:
    """Caches asv_runner's tokenising, which it repeats for each class that inherits a method."""
    source: Any = functools.cache(inspect.getsourcelines)
    inspect.getsourcelines = lambda object: source(getattr(object, "__func__", object))
    _base.code_fingerprint = functools.cache(_base.code_fingerprint)


def watch_reads() -> dict[str, int]:
    """Returns a dict that collects each file and folder read from now on, with its ctime."""
    read: dict[str, int] = {}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            path = Path(os.fsdecode(arguments[0] or ".")).absolute()
        elif event == "exec" and (source := getattr(arguments[0], "co_filename", "")):
            # A module may come from its bytecode, and then its source is not opened.
            path = Path(source)
        else:
            return
        with suppress(OSError):
            read.setdefault(str(path), path.stat().st_ctime_ns)

    sys.addaudithook(note)
    return read


def watch_variables() -> set[str]:
    """Returns a set that collects each environment variable read from now on. "=" means all."""
    names = set[str]()

    class Watched(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: Any) -> Any:
            names.add(os.fsdecode(name))
            return super().__getitem__(name)

        def __iter__(self) -> Any:
            names.add("=")
            return super().__iter__()

    os.environ.__class__ = os.environb.__class__ = Watched
    return names


if __name__ == "__main__":
    read, variables = watch_reads(), watch_variables()
    tokenise_each_method_once()
    root = sys.argv[1]
    finders: list[Any] = sys.meta_path
    finders.insert(0, StandInFinder(Path(root).name, LIBRARIES))
    finders.append(StandInFinder(Path(root).name, None))
    update_sys_path(root)
    with redirect_stdout(sys.stderr):
        found = [describe(benchmark) for benchmark in disc_benchmarks(root)]
    json.dump([found, dict(read), sorted(variables)], sys.stdout)
