"""Times an import, or each module of it, in a process that has imported torch and no TorchRL."""

import gc
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from asv_runner.discovery import get_benchmark_from_name

from .instruments import allocator
from .instruments.clock import Stopwatch
from .places import relative, source_line
from .profiling.rows import Row, Stacks
from .running import loading
from .standalone import overlay
from .tracing import recording

_BY_MODULE = ("torchrl", "tensordict")
"""Any other package is timed as a whole, with all that it imports."""


def modules_of(suite: str, asv_id: str) -> list[str]:
    """What an import case imports, if its class says so in a method `imported`."""
    benchmark = get_benchmark_from_name(suite, asv_id)
    imported = getattr(getattr(benchmark.func, "__self__", None), "imported", None)
    return list(imported(*benchmark._current_params)) if imported else []


def renew_bytecode() -> None:
    """Recompiles the build's loaded modules where their bytecode is stale, as in a copied cache."""
    import compileall

    build = Path(sys.modules["torchrl"].__file__ or "").parents[1]
    for module in list(sys.modules.values()):
        file = type(module) is ModuleType and vars(module).get("__file__")
        if isinstance(file, str) and file.startswith(f"{build}/"):
            compileall.compile_file(file, quiet=2)


def _importing(build: str, modules: Sequence[str]) -> Callable[[], None]:
    def call() -> None:
        loading.import_from(build, "torchrl")
        for module in modules:
            importlib.import_module(module)

    overlay.activate(build)
    return call


def seconds(imports: Mapping[int, tuple[str, Sequence[str]]]) -> float:
    """Times this process's import. Both sides get one request, so `imports` is keyed by pid."""
    allocator.shuffle()
    return Stopwatch(True).time(lambda: _importing(*imports[os.getpid()]), 1).seconds


def trace(modules: Sequence[str], request: recording.Request) -> recording.Trace | None:
    # Collections would take a third of the time.
    gc.disable()
    return recording.of_call(_importing(request.build, modules), request)


def _importing_line(name: str) -> Row:
    """A row for another package, at the line that imports it."""
    frame = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    return Row(name, "", relative(file), line, source=source_line(file, line))


def record(build: str, modules: Sequence[str]) -> Stacks:
    """Each chain of imports, with the own time of its last module."""
    overlay.activate(build)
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
