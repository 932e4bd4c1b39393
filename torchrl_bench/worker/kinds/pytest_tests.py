"""Lists and runs pytest-benchmark tests, under real pytest.

Where a test calls `benchmark`, the process stays in that call and takes its turns from there. A
test that only has the mark `benchmark`, which is CodSpeed's form, is timed as a whole.
"""

import functools
import glob
import inspect
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from .. import handover, server, surroundings
from ..isolation import View
from . import lazy_results, manifest, newer_names
from .benchmark import Benchmark, Host, Ready
from .manifest import Entry, Manifest
from .newer_names import AbsentAPI
from .usage import Meter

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
    def _getobj(self) -> Any:
        surroundings.seed()
        return newer_names.tolerated(super()._getobj)


class _Collection:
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
        """pytest-timeout would count the other side's turns."""
        return True

    @pytest.fixture
    def codspeed_benchmark(self, benchmark: BenchmarkFixture) -> BenchmarkFixture:
        return benchmark

    def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> pytest.Module:
        return _Module.from_parent(parent, path=module_path)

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
        pytest.main([*_OPTIONS, *places, *arguments], [self])
        if not self.session:
            raise server.Failure(server.end_of_output(scratch / "output")[-3000:])
        return self.session


def _reason(report: pytest.CollectReport | pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    return report.longreprtext


def _local_id(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2]


def _has_fixture(item: Any) -> bool:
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


def listing(suite: Manifest) -> list[Entry]:
    collection = _Collection(suite.files)
    session = collection.run("--collect-only", suite.path)
    config, entries, seen = session.config, dict[str, Entry](), set[str]()
    # A single file alone might get another root, and so other conftest.py files.
    root = [
        "--rootdir",
        str(config.rootpath),
        *(["-c", str(config.inipath)] * bool(config.inipath)),
    ]
    for item in session.items:
        if not (_has_fixture(item) or item.get_closest_marker("benchmark")):
            continue
        function, _, point = _local_id(item).partition("[")
        path = function.split("::")
        name = ".".join(manifest.dotted(suite, item.path) + path)
        axes = {"params": [[]], "param_names": ["id"]} if point else {}
        entry = entries.setdefault(name, manifest.entry(name, item.path, path[0], **axes))
        entry["where"]["path"] = path
        if item.nodeid not in seen:
            seen.add(item.nodeid)
            entry["where"].setdefault("ids", []).append(_local_id(item))
            for axis in entry["asv"]["params"]:
                axis.append(repr(point.removesuffix("]")))
    found = list(entries.values())
    for file, report in collection.problems.items():
        found.append(manifest.unimportable(suite, file, _reason(report)))
    for entry in found:
        entry["where"]["options"] = root
    return found


def check_import(entry: Entry) -> None:
    collection = _Collection()
    collection.run("--collect-only", *entry["where"]["options"], entry["where"]["file"])
    for report in collection.problems.values():
        raise (NotImplementedError if report.skipped else server.Failure)(_reason(report))


def find(suite: Manifest, entry: Entry, index: int, view: View) -> Benchmark:
    return _Test(entry, index, view)


class _Test(_Collection, Benchmark):
    """One test at one point of its parametrisation, and the plugin that runs it."""

    def __init__(self, entry: Entry, index: int, view: View) -> None:
        super().__init__()
        self._view, self._in_turns = view, False
        self._where, self._id = entry["where"], entry["where"]["ids"][index]
        self._finishing = lazy_results.Finisher()
        self._host: Host | None = None
        self._began, self._called, self._counts_rounds = 0.0, False, False
        self._problem: Exception | None = None
        self._next_round: Callable[[], Callable[[], Any]]

    def set_up(self, host: Host) -> Ready:
        self._host = host if host.timing else None
        self._run_test()
        return host.ready(0, True)

    def _run_test(self) -> None:
        self._take_over_fixture()
        try:
            words = *self._where["options"], self._where["file"]
            session = self.run(*(str(self._view.of(word)) for word in words))
        except server.Failure as failure:
            raise AbsentAPI(f"pytest does not start:\n{failure}") from None
        for report in self.problems.values():
            raise AbsentAPI(f"Its file does not import:\n{_reason(report)}")
        if not session.items:
            raise AbsentAPI("Its file has no such test on this commit.")
        # After `pedantic`, a test may assert that exactly its own number of rounds ran.
        harmless = self._counts_rounds or isinstance(self._problem, NotImplementedError)
        if self._problem and not (self._called and harmless):
            raise self._problem
        if not self._called:
            raise NotImplementedError("The test does not call `benchmark`.")

    def next_call(self) -> Callable[[], object]:
        # Without a timing, the set-up has run the whole test.
        if not self._host:
            return lambda: None
        return surroundings.synchronised(self._finishing(self._next_round()))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if _local_id(item) == self._id][:1]

    def pytest_runtest_logstart(self) -> None:
        surroundings.seed()
        self._began, self.meter = time.thread_time(), Meter()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Any:
        if not _has_fixture(item):
            test = item.obj

            def in_turns(*args: Any, **kwargs: Any) -> None:
                call = functools.partial(test, *args, **kwargs)
                self._take_turns(lambda: call, number=0, warm_ups=0)

            item.obj = in_turns
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Any:
        report = (yield).get_result()
        if report.passed or self._problem:
            return
        error = call.excinfo and call.excinfo.value
        if isinstance(error, AbsentAPI) or newer_names.missing(error):
            self._problem = AbsentAPI(str(error))
        elif hasattr(report, "wasxfail"):
            self._problem = NotImplementedError(f"It is expected to fail. {report.wasxfail}")
        else:
            kind = NotImplementedError if report.skipped else server.Failure
            self._problem = kind(_reason(report))

    def _take_over_fixture(self) -> None:
        fixture_class: Any = BenchmarkFixture
        original = fixture_class.pedantic

        def once(fixture: Any, target: Any, args: Any, kwargs: Any, **steps: Any) -> Any:
            """Gives the test its result, and fills `benchmark.stats`."""
            # --benchmark-disable, or a pytest-xdist worker above us, would leave them empty.
            fixture.disabled = False
            given = {name: step for name, step in steps.items() if step}
            awaiting = lazy_results.awaited(target)
            return original(fixture, awaiting, args, kwargs, **given)

        def plain(fixture: Any, /, function_to_benchmark: Any, *args: Any, **kwargs: Any) -> Any:
            call = functools.partial(function_to_benchmark, *args, **kwargs)
            self._take_turns(lambda: call, number=0, warm_ups=0)
            return once(fixture, call, (), {})

        def pedantic(
            fixture: Any,
            target: Any,
            args: Any = (),
            kwargs: Any = None,
            setup: Any = None,
            teardown: Any = None,
            rounds: int = 1,
            warmup_rounds: int = 0,
            iterations: int = 1,
        ) -> Any:
            self._counts_rounds = True
            each = _Rounds(target, args, kwargs or {}, setup, teardown)
            self._take_turns(each.begin, iterations if setup or teardown else 0, warmup_rounds)
            each.end()
            return once(fixture, target, args, kwargs, setup=setup, teardown=teardown)

        fixture_class.__call__, fixture_class.pedantic = plain, pedantic

    def _take_turns(
        self, next_round: Callable[[], Callable[[], Any]], number: int, warm_ups: int
    ) -> None:
        if self._called:
            return
        if self._in_turns:
            raise server.Failure(
                "It calls `benchmark` within what is timed. Make that a parameter of the test."
            )
        if self._host:
            for _ in range(warm_ups):
                self._finishing(next_round())()
            self._next_round, self.number = next_round, number
            ready = self._host.ready(time.thread_time() - self._began, warm_ups > 0)
            self._in_turns = True
            handover.serve_here(ready, until=self._host.tear_down)
            self._in_turns = False
        else:
            # pytest-benchmark suspends a trace during its own calls.
            self._finishing(next_round())()
        self._called = True


class _Rounds:
    """The rounds of `benchmark.pedantic`. Each begins with `setup` and ends with `teardown`."""

    def __init__(self, target: Any, args: Any, kwargs: Any, setup: Any, teardown: Any) -> None:
        self._target, self._arguments = target, (args, kwargs)
        self._setup, self._teardown = setup, teardown
        self._open: tuple[Any, Any] | None = None

    def begin(self) -> Callable[[], Any]:
        self.end()
        args, kwargs = self._open = (self._setup and self._setup()) or self._arguments
        return functools.partial(self._target, *args, **kwargs)

    def end(self) -> None:
        if self._open and self._teardown:
            self._teardown(*self._open[0], **self._open[1])
        self._open = None
