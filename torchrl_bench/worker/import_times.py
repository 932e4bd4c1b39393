"""Times each module of an import, in a process that has imported torch and no TorchRL."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

from asv_runner.discovery import get_benchmark_from_name

from . import overlay
from .clock import Stopwatch
from .places import relative, source_line
from .rows import Row, Stacks

_BY_MODULE = ("torchrl", "tensordict")
"""Any other package is timed as a whole, with all that it imports."""


def modules_of(suite: str, asv_id: str) -> list[str]:
    """What an import case imports, if its class says so in a method `imported`."""
    benchmark = get_benchmark_from_name(suite, asv_id)
    imported = getattr(getattr(benchmark.func, "__self__", None), "imported", None)
    return list(imported(*benchmark._current_params)) if imported else []


def prepare(build: str) -> None:
    overlay.activate(build)
    importlib.import_module("torch")


def _importing_line(name: str) -> Row:
    """A row for another package, at the line that imports it."""
    frame = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    return Row(name, "", relative(file), line, source=source_line(file, line))


def record(modules: Sequence[str]) -> Stacks:
    """Each chain of imports, with the own time of its last module."""
    # Both the import statement and importlib look this function up for each new module.
    machinery: Any = sys.modules["_frozen_importlib"]
    load, stopwatch = machinery._find_and_load, Stopwatch(discount_waiting=True)
    found: Stacks = {(): Row()}
    chain: list[str] = []

    def timed(name: str, *arguments: Any) -> Any:
        if name in sys.modules or (chain and chain[-1].partition(".")[0] not in _BY_MODULE):
            return load(name, *arguments)
        package, loaded = name.partition(".")[0], list[Any]()
        new = Row(name) if package in _BY_MODULE else _importing_line(package)
        importer = found[tuple(chain)]
        chain.append(new.name)
        row = found.setdefault(tuple(chain), new)
        try:
            reading = stopwatch.time(lambda: lambda: loaded.append(load(name, *arguments)), 1)
        finally:
            chain.pop()
        row.own, row.calls = row.own + reading.seconds, 1
        importer.own -= reading.seconds
        if not row.file:
            row.file, row.line = relative(getattr(loaded[0], "__file__", None) or name), 1
        return loaded[0]

    machinery._find_and_load = timed
    for module in modules:
        importlib.import_module(module)
    del found[()]
    return found
