"""Starts real pytest, and has it collect a user's tests."""

import argparse
import functools
import glob
import inspect
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from _pytest.pathlib import import_path
from pytest_benchmark.fixture import BenchmarkFixture

from ..instruments import surroundings
from ..serving import server
from . import newer_names

__tracebackhide__ = True
"""Leaves this file out of the tracebacks that pytest prints."""
_OPTIONS = (
    *("--capture=no", "--quiet", "--no-header", "--no-summary", "--tb=short", "--color=no"),
    # A project's defaults may ask for coverage or for parallel workers.
    *("--override-ini=addopts=", "--override-ini=required_plugins="),
    # The same plugin, whether the environment has it or it is lent.
    *("-p", "no:benchmark", "-p", "pytest_benchmark.plugin", "-p", "no:codspeed"),
)
_ASKS_BY_NAME = re.compile(r"""getfixturevalue\(\s*["'](codspeed_)?benchmark["']""")


class _Module(pytest.Module):
    collection: "Collection"

    def _getobj(self) -> Any:
        surroundings.seed()
        return self.collection.imported(super()._getobj)


class Collection:
    """A pytest plugin that notes the files which fail or skip."""

    def __init__(self, files: Sequence[str] = ()) -> None:
        self.problems: dict[Path, pytest.CollectReport] = {}
        self.session: pytest.Session | None = None
        self._files = files

    def pytest_configure(self, config: pytest.Config) -> None:
        """Collects these files whatever their names."""
        for file in self._files:
            config.addinivalue_line("python_files", glob.escape(file))
        config.addinivalue_line("markers", "timeout: torchrl-bench has its own")

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """Turns pytest-timeout's timer off, since it would count the other side's turns."""
        return True

    @pytest.fixture
    def codspeed_benchmark(self, benchmark: BenchmarkFixture) -> BenchmarkFixture:
        return benchmark

    def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> pytest.Module:
        module = _Module.from_parent(parent, path=module_path)
        module.collection = self
        return module

    def imported(self, load: Callable[[], ModuleType]) -> ModuleType:
        return newer_names.tolerated(load)

    def conftest(self, path: Path, **options: Any) -> ModuleType:
        return self.imported(lambda: import_path(path, **options))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        if not (report := (yield).get_result()).passed:
            self.problems[collector.path] = report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.session = session

    def run(self, *arguments: str) -> pytest.Session:
        """Raises Failure if pytest stops before it has collected, as for a broken conftest.py."""
        scratch = Path(tempfile.gettempdir())
        places = f"--override-ini=cache_dir={scratch}/cache", f"--benchmark-storage={scratch}/runs"
        # pytest has no hook for importing conftest.py.
        vars(sys.modules["_pytest.config"])["import_path"] = self.conftest
        try:
            pytest.main([*_OPTIONS, *places, *arguments], [self])
        except (ValueError, argparse.ArgumentError) as error:
            if "option" not in str(error):
                raise
            raise server.Failure(
                f"An option is defined twice: {error}. pytest-benchmark has those that start with "
                "--benchmark-, so rename that of your conftest.py or plugin."
            ) from None
        if not self.session:
            raise server.Failure(server.end_of_output(scratch / "output")[-3000:])
        return self.session


def reason(report: pytest.CollectReport | pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    return report.longreprtext


def local_id(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2]


def has_fixture(item: Any) -> bool:
    if "benchmark" in getattr(item, "fixturenames", ()):
        return True
    if "request" not in getattr(item, "fixturenames", ()):
        return False
    fixtures = (found[-1].func for found in item._fixtureinfo.name2fixturedefs.values())
    return any(map(_asks_by_name, (item.function, *fixtures)))


@functools.cache
def _asks_by_name(function: Callable[..., object]) -> bool:
    try:
        return bool(_ASKS_BY_NAME.search(inspect.getsource(function)))
    except (OSError, TypeError):
        return False


def is_benchmark(item: pytest.Item) -> bool:
    return has_fixture(item) or bool(item.get_closest_marker("benchmark"))
