"""Reading and writing asv's result files."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv import util
from asv.results import Results

from ..base import store
from ..base.errors import BenchError
from ..suite import catalog
from .patching import wrap

_IMPORT_FAILED = "asv: benchmark suite import failed"


def figure(results: Any, benchmarks: Any, case: catalog.Case) -> tuple[float | None, bool]:
    """The stored figure (NaN if there is none, None if it failed), and whether it is rough."""
    if case.benchmark not in results.get_result_keys(benchmarks):
        return math.nan, False
    params = benchmarks[case.benchmark]["params"]
    if case.params not in itertools.product(*results.get_result_params(case.benchmark)):
        return math.nan, False
    stats = results.get_result_stats(case.benchmark, params)[case.index]
    rough = bool(stats) and stats.get("repeat") == 1
    return results.get_result_value(case.benchmark, params)[case.index], rough


def _load_data(self: Any, result_dir: str, original: Any = Results.load_data) -> None:
    original(self, result_dir)
    path = Path(result_dir, self._filename)
    if path.is_file():
        self._requirements = Results.load(str(path))._requirements


def _add_result(
    self: Any, benchmark: Any, result: Any, original: Any = Results.add_result, **options: Any
) -> None:
    """Stores only what was measured or failed. Skipped and unselected points stay as they were."""
    name, params = benchmark["name"], benchmark["params"]
    selected = options.get("selected_idx")
    values = [
        value if selected is None or index in selected else math.nan
        for index, value in enumerate(result.result)
    ]
    if result.stderr == _IMPORT_FAILED and name in self.get_result_keys({name: benchmark}):
        # A commit that has figures did import once, so the fault is not its own.
        before = self.get_result_value(name, params)
        values = [
            new if util.is_na(old) else math.nan for old, new in zip(before, values, strict=True)
        ]
    known = set(itertools.product(*self.get_result_params(name))) if name in self._results else ()
    options["selected_idx"] = [
        index
        for index, point in enumerate(itertools.product(*params))
        if point not in known or not util.is_nan(values[index])
    ]
    original(self, benchmark, result._replace(result=values), **options)


def record_versions(results: Any, versions: dict[str, str]) -> None:
    """`requirements` holds the versions really loaded. asv keeps it, and splits no graph by it."""
    before = results._requirements
    if "torchrl" in before and (
        changed := [name for name in versions if before.get(name, versions[name]) != versions[name]]
    ):
        name = changed[0]
        raise BenchError(
            f"{results._filename} was measured with {name} {before[name]}, and this run loads "
            f"{versions[name]}. Remove that file to measure the commit again, or start another "
            "series with TORCHRL_BENCH_MACHINE."
        )
    results._requirements = {**before, **versions}


def _write_json(original: Callable[..., Any], path: str, *args: Any, **options: Any) -> None:
    with store.replacing(Path(path)) as partial:
        original(str(partial), *args, **options)


def install() -> None:
    wrap(util, "write_json", _write_json)
    Results.load_data = _load_data
    Results.add_result = _add_result
