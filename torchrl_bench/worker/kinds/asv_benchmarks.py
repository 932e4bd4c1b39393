"""Lists and finds plain asv benchmarks, in a package, a folder or a single file."""

import importlib
import inspect
import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from asv_runner import discovery
from asv_runner._aux import update_sys_path
from asv_runner.benchmarks._base import _get_first_attr

from ..instruments import surroundings
from ..isolation import View
from ..serving import server
from ..standalone import list_cases
from ..support import meter
from . import lazy_results, manifest, newer_names, points, spawning, usage
from .asv_forms import AsvBenchmark
from .benchmark import Benchmark
from .manifest import Entry, Manifest
from .newer_names import AbsentAPI

_RATE = re.compile(r".*(/|(\b|_)per[ _-])\s*(s|secs?|seconds?)|[fis]ps|k?hz", re.IGNORECASE)
_LEAST_PEAK = 10_000_000
"""In bytes. A process's peak moves by a few MB with the pages of libraries that it touches."""
_for_this_process = ExitStack()


def import_file(file: Path) -> ModuleType:
    """Imports a file as part of the outermost package that holds it, if any does."""
    top = file.with_suffix("")
    while (top.parent / "__init__.py").is_file():
        top = top.parent
    parts = file.with_suffix("").relative_to(top.parent).parts
    if top.name not in sys.modules:
        update_sys_path(str(top))
        sys.path.insert(0, str(top.parent))
    surroundings.seed()
    name = ".".join(parts).removesuffix(".__init__")
    module = newer_names.tolerated(lambda: importlib.import_module(name))
    if Path(module.__file__ or "").resolve() != file.resolve():
        raise ImportError(f"{module.__file__} has the name {name} too. Rename {file}.")
    return module


def _members(module: ModuleType) -> Iterator[tuple[list[str], Any]]:
    """Each benchmark that asv would find in the module, with its attribute path."""
    for name, value in list(vars(module).items()):
        if name.startswith("_"):
            continue
        found: list[tuple[list[str], Any, Any]] = []
        if inspect.isfunction(value):
            found = [([name], None, value)]
        elif inspect.isclass(value) and not inspect.isabstract(value):
            methods = inspect.getmembers(
                value, lambda m: inspect.isfunction(m) or inspect.ismethod(m)
            )
            found = [([name, method], value, function) for method, function in methods]
        for path, owner, function in found:
            if benchmark := discovery._get_benchmark(path[-1], module, owner, function):
                benchmark.params = list(map(_distinct, benchmark.params))
                yield path, benchmark


def _distinct(axis: list[str]) -> list[str]:
    """Names an axis's values without addresses, which differ by process, and numbers duplicates."""
    seen, names = Counter[str](), []
    for name in map(points.without_addresses, axis):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names


def _axes(benchmark: Any) -> list[list[points.Point]]:
    axes = zip(benchmark.params, benchmark._params, strict=True)
    return [list(map(points.point, names, values)) for names, values in axes]


def _index(listed: list[list[points.Point]], index: int, here: list[list[points.Point]]) -> int:
    """The index of a listed point in this process's grid, whose names or order may differ."""
    wanted = next(itertools.islice(itertools.product(*listed), index, None))
    if len(listed) != len(here):
        raise AbsentAPI("Its params have other axes on this commit.")
    found = 0
    for point, then, now in zip(wanted, listed, here, strict=True):
        if (position := points.position(point, now)) is None:
            if len(then) != len(now):
                raise AbsentAPI("Its params lack this point on this commit.")
            position = then.index(point)
        found = found * len(now) + position
    return found


def _meters(benchmark: Any) -> bool:
    return list_cases.form(benchmark) == "PeakMem" and not list_cases.has_base_class(benchmark)


def _is_rate(benchmark: Any) -> bool:
    unit = str(benchmark.unit).strip()
    return list_cases.form(benchmark) == "Track" and bool(_RATE.fullmatch(unit))


def _entry(suite: Manifest, file: str, path: list[str], benchmark: Any) -> Entry:
    def attribute(name: str, kind: Any) -> Any:
        """None for a value of another type, as after a module's `from math import floor`."""
        value = _get_first_attr(benchmark._attr_sources, name, None)
        return value if isinstance(value, kind) else None

    if _is_rate(benchmark):
        # A rate is judged and stored as seconds per item, so that more is worse in every figure.
        benchmark.rate, benchmark.unit = str(benchmark.unit).strip(), "seconds"
    name = getattr(benchmark.func, "benchmark_name", ".".join(manifest.dotted(suite, file) + path))
    timeout = attribute("timeout", int | float) or suite.timeout or 60
    timeout += benchmark.setup_cache_timeout or 0
    fields = {**list_cases.public_fields(benchmark), "timeout": timeout, "name": name}
    if attribute("version", str | int | float) is None:
        del fields["version"]
    found = manifest.entry(file=file, owner=path[0], **fields)
    is_peak = list_cases.form(benchmark) == "PeakMem"
    revision = list_cases.REVISED if _meters(benchmark) else list_cases.revision(benchmark)
    found["where"] |= {"path": path, "axes": _axes(benchmark), "revision": revision}
    found["gating"] |= {
        "sizes": list_cases.declared_sizes(benchmark),
        "judged": attribute("judged", str) or list_cases.judged_by_default(benchmark),
        "floor": attribute("floor", int | float) or _LEAST_PEAK * is_peak,
    }
    return found


def listing(suite: Manifest) -> list[Entry]:
    entries = []
    for file in suite.files:
        try:
            members = list(_members(import_file(Path(file))))
        except (Exception, SystemExit) as error:
            entries.append(manifest.unimportable(suite, file, server.describe(error)))
        else:
            entries += [_entry(suite, file, path, benchmark) for path, benchmark in members]
    return entries


def check_import(entry: Entry, view: View) -> None:
    list(_members(import_file(view.of(entry["where"]["file"]))))


def find(_: Manifest, entry: Entry, index: int, view: View) -> Benchmark:
    """The benchmark at a point of the listed grid, which this commit may spell differently."""
    fork_server = spawning.server()
    try:
        members = list(_members(import_file(view.of(entry["where"]["file"]))))
    except Exception as error:
        raise AbsentAPI(f"Its file does not import:\n{server.describe(error)}") from None
    benchmark = next((found for path, found in members if path == entry["where"]["path"]), None)
    if not benchmark:
        raise AbsentAPI("Its file does not define it on this commit.")
    benchmark.set_param_idx(_index(entry["where"]["axes"], index, _axes(benchmark)))
    _await_steps(benchmark)
    adapted = AsvBenchmark(benchmark, view=view)
    surroundings.seed()
    adapted.fork_server = fork_server
    if _meters(benchmark):
        if reason := meter.lack():
            raise NotImplementedError(reason)
        _for_this_process.enter_context(meter.returning_freed_blocks())
    if _meters(benchmark) or usage.wanted:
        adapted.meter = usage.start_meter({fork_server.pid} if fork_server else set())
    if not list_cases.has_base_class(benchmark):
        _adapt_figure(benchmark, adapted.meter)
    return adapted


def _await_steps(benchmark: Any) -> None:
    for steps in benchmark._setups, benchmark._teardowns:
        steps[:] = (lazy_results.Finisher()(step) for step in steps)


def _adapt_figure(benchmark: Any, started: meter.Meter | None) -> None:
    run, function, redo_setup = benchmark.run, benchmark.func, benchmark.redo_setup
    finishing, form = lazy_results.Finisher(), list_cases.form(benchmark)
    runs_for_effect = form in ("PeakMem", "Time")
    benchmark.func = (finishing if runs_for_effect else lazy_results.awaited)(function)
    if _is_rate(benchmark):
        benchmark.run = lambda *params: _seconds_for_one(float(run(*params)))
    elif form == "PeakMem" and started:
        # asv's own peak is mostly torch's import, which would hide any change in the workload.
        benchmark.run = lambda *params: (run(*params), started.peak())[1]
    elif form == "Time":

        def redo_and_synchronise() -> None:
            redo_setup()
            benchmark.func = surroundings.synchronised(finishing(function))

        benchmark.redo_setup = redo_and_synchronise


def _seconds_for_one(rate: float) -> float:
    if rate <= 0 or math.isinf(rate):
        raise ValueError(f"A rate must be positive and finite. It returned {rate}.")
    return 1 / rate
