"""Lists and runs pytest-benchmark tests, under real pytest.

Where a test calls `benchmark`, the process stays in that call and takes its turns from there. A
test that only has the mark `benchmark`, which is CodSpeed's form, is timed as a whole. So is a
plain test, which gets new fixtures before each call.
"""

import ast
import functools
import inspect
import sys
import textwrap
import time
import unittest
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import pytest
from _pytest.runner import call_and_report
from pytest_benchmark.fixture import BenchmarkFixture

from ..instruments import moved_imports, surroundings
from ..isolation import View
from ..serving import handover, server
from ..standalone import list_cases
from . import lazy_results, manifest, newer_names, points, usage
from .benchmark import REFUSAL, Benchmark, Host, Ready
from .manifest import Entry, Manifest
from .newer_names import AbsentAPI
from .pytest_collection import Collection, has_fixture, is_benchmark, local_id, reason

__tracebackhide__ = True
"""Leaves this file out of the tracebacks that pytest prints."""


def listing(suite: Manifest) -> list[Entry]:
    collection = Collection(suite.files)
    session = collection.run("--collect-only", suite.path)
    config, entries, seen = session.config, dict[str, Entry](), set[str]()
    # A single file alone might get another root, and so other conftest.py files.
    root = [
        "--rootdir",
        str(config.rootpath),
        *(["-c", str(config.inipath)] * bool(config.inipath)),
    ]
    for item in session.items:
        if not (_is_named(item, *suite.arguments) if suite.arguments else is_benchmark(item)):
            continue
        function, _, point = local_id(item).partition("[")
        path = function.split("::")
        name = ".".join(manifest.dotted(suite, item.path) + path)
        axes = {"params": [[]], "param_names": ["id"]} if point else {}
        entry = entries.setdefault(name, manifest.entry(name, item.path, path[0], **axes))
        entry["where"]["path"] = path
        entry["asv"]["timeout"] = suite.timeout or entry["asv"]["timeout"]
        if item.nodeid not in seen:
            seen.add(item.nodeid)
            entry["where"].setdefault("points", []).append(_point(item))
            if _has_new_meaning(item):
                entry["where"]["revision"] = list_cases.REVISED
            for axis in entry["asv"]["params"]:
                axis.append(repr(point.removesuffix("]")))
    found = list(entries.values())
    for file, report in collection.problems.items():
        found.append(manifest.unimportable(suite, file, reason(report)))
    for entry in found:
        entry["where"]["options"] = root
    return found


def _point(item: pytest.Item) -> points.Point:
    return points.point(local_id(item), getattr(getattr(item, "callspec", None), "params", {}))


def _has_new_meaning(item: Any) -> bool:
    """Whether it has its own timer or may run a single round. Earlier releases ignored both."""
    mark = item.get_closest_marker("benchmark")
    if mark and list_cases.is_own_timer(mark.kwargs.get("timer", time.time)):
        return True
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(item.function)))
    except (OSError, TypeError, AttributeError, SyntaxError):
        return False
    params = getattr(getattr(item, "callspec", None), "params", {})
    known = inspect.unwrap(item.function).__globals__ | params
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(
        getattr(call.func, "attr", "") == "pedantic" and _may_be_one_round(call, known)
        for call in calls
    )


def _may_be_one_round(call: ast.Call, known: dict[str, Any]) -> bool:
    """Predicts `Test.once` from a `pedantic` call's source. `known` has some names' values."""

    def exceeds(value: ast.expr, default: int) -> bool:
        number = value.value if isinstance(value, ast.Constant) else known.get(ast.unparse(value))
        return isinstance(number, int) and number > default

    given = {word.arg: word.value for word in call.keywords if ast.unparse(word.value) != "None"}
    defaults = {"rounds": 1, "iterations": 1, "warmup_rounds": 0}
    repeats = any(exceeds(given[name], n) for name, n in defaults.items() if name in given)
    return not (repeats or "setup" in given or "teardown" in given)


def _is_named(item: pytest.Item, name: str) -> bool:
    """`name` is a class, a test or one point of it, as in pytest's ids."""
    return f"{local_id(item)}::".startswith((f"{name}::", f"{name}["))


def check_import(entry: Entry, view: View) -> None:
    collection, words = Collection(), [*entry["where"]["options"], entry["where"]["file"]]
    collection.run("--collect-only", *(str(view.of(word)) for word in words))
    for report in collection.problems.values():
        raise (NotImplementedError if report.skipped else server.Failure)(reason(report))


def find(suite: Manifest, entry: Entry, index: int, view: View) -> Benchmark:
    return _InItsOwnSession(entry, index, view)


class Test(Collection, Benchmark):
    """One test at one point of its parametrisation, and the plugin that runs it."""

    def __init__(self) -> None:
        super().__init__()
        self._in_turns = False
        self._finishing = lazy_results.Finisher()
        self._host: Host | None = None
        self._began, self._called, self._counts_rounds = 0.0, False, False
        self._problem: Exception | None = None
        self._refusal = ""
        self._next_round: Callable[[], Callable[[], Any]]

    def set_up(self, host: Host) -> Ready:
        self._host = host if host.timing else None
        self._run_test()
        return host.ready(0, True)

    @abstractmethod
    def _run_pytest(self) -> None:
        """Has pytest run the test, with this object as a plugin."""

    def _run_test(self) -> None:
        self._take_over_fixture()
        self._run_pytest()
        if self._refusal:
            raise server.Failure(self._refusal)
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

    def pytest_runtest_logstart(self) -> None:
        surroundings.seed()
        moved_imports.take()
        self._began = time.thread_time()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Any:
        if not has_fixture(item):
            test = item.obj

            def in_turns(*args: Any, **kwargs: Any) -> None:
                call = functools.partial(test, *args, **kwargs)
                if is_benchmark(item):
                    self._take_turns(lambda: call, number=0, warm_ups=0)
                else:
                    self._take_turns(lambda: self._renewed(item, call), number=1, warm_ups=0)

            item.obj = in_turns
        yield

    def _renewed(self, item: Any, call: "functools.partial[Any]") -> Callable[[], Any]:
        """The call with new fixtures. A plain test may use them up, as by filling `tmp_path`."""
        if isinstance(case := item.instance, unittest.TestCase):
            case.tearDown()
            case.setUp()
        else:
            call_and_report(item, "teardown", log=False, nextitem=item.parent)
            item._initrequest()
            call_and_report(item, "setup", log=False)
        if self._problem:
            raise self._problem
        surroundings.seed()
        return functools.partial(call, **{name: item.funcargs[name] for name in call.keywords})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: pytest.CallInfo[None]) -> Any:
        self._check_fixture(item)
        report = (yield).get_result()
        if report.passed or self._problem:
            return
        error = call.excinfo and call.excinfo.value
        if isinstance(error, AbsentAPI):
            self._problem = AbsentAPI(str(error))
        elif name := newer_names.missing(error):
            self._problem = AbsentAPI(f"{'.'.join(filter(None, name))} is not in this commit.")
        elif hasattr(report, "wasxfail"):
            self._problem = NotImplementedError(f"It is expected to fail. {report.wasxfail}")
        else:
            kind = NotImplementedError if report.skipped else server.Failure
            self._problem = kind(reason(report))

    def _check_fixture(self, item: Any) -> None:
        given = item.funcargs or {}
        if "benchmark" in given and not isinstance(given["benchmark"], BenchmarkFixture):
            # pytest-benchmark would stop pytest, with a traceback of its own.
            del given["benchmark"]
            own = item._request._fixture_defs["benchmark"].func
            self._refusal = (
                f"{REFUSAL} The `benchmark` fixture of {inspect.getfile(own)} hides that of "
                "pytest-benchmark, which marks what to time. Remove or rename it."
            )

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._refusal = self._refusal or f"pytest stopped: {excinfo.exconly()}"

    def _begin(self, fixture: Any) -> None:
        """Takes the fixture's timer. Refuses a second timing, since a test is only one case."""
        if self._called:
            caller = sys._getframe(2)
            self._refusal = (
                f"{REFUSAL} It starts a second timing, at "
                f"{caller.f_code.co_filename}:{caller.f_lineno}. "
                "Give each timing a test of its own, or make it a parameter."
            )
            raise server.Failure(self._refusal)
        if list_cases.is_own_timer(fixture._timer):
            self.timer = fixture._timer

    def _take_over_fixture(self) -> None:
        fixture_class: Any = BenchmarkFixture
        original = fixture_class.pedantic

        def once(fixture: Any, target: Any, args: Any, kwargs: Any, **steps: Any) -> Any:
            """Runs the real `pedantic` once, to give the test its result and `benchmark.stats`."""
            # With --benchmark-disable, or under a pytest-xdist worker, the stats would stay empty.
            fixture.disabled = False
            given = {name: step for name, step in steps.items() if step}
            awaiting = lazy_results.awaited(target)
            return original(fixture, awaiting, args, kwargs, **given)

        def plain(fixture: Any, /, function_to_benchmark: Any, *args: Any, **kwargs: Any) -> Any:
            self._begin(fixture)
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
            self._begin(fixture)
            self._counts_rounds = True
            # A single round without a set-up may consume its input, so it cannot be repeated.
            self.once = rounds == iterations == 1 and not (setup or teardown or warmup_rounds)
            is_fixed = setup or teardown or self.once
            each = _Rounds(target, args, kwargs or {}, setup, teardown)
            self._take_turns(each.begin, iterations if is_fixed else 0, warmup_rounds)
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
            self._next_round, self.number = next_round, number or int(bool(self.timer))
            if self.once and self.meter:
                self.meter.watch(usage.SHARE_WHILE_TIMED)
            seconds = time.thread_time() - self._began - moved_imports.take()
            ready = self._host.ready(max(0, seconds), warm_ups > 0)
            self._in_turns = True
            handover.serve_here(ready, until=self._host.tear_down)
            self._in_turns = False
        else:
            # pytest-benchmark suspends a trace during its own calls.
            self._finishing(next_round())()
        self._called = True


class _InItsOwnSession(Test):
    def __init__(self, entry: Entry, index: int, view: View) -> None:
        super().__init__()
        self._view, self._where = view, entry["where"]
        self._point = entry["where"]["points"][index]

    def pytest_runtest_logstart(self) -> None:
        self.meter = usage.start_meter() if usage.wanted else None
        super().pytest_runtest_logstart()

    def _run_pytest(self) -> None:
        try:
            words = *self._where["options"], self._where["file"]
            session = self.run(*(str(self._view.of(word)) for word in words))
        except server.Failure as failure:
            raise AbsentAPI(f"pytest does not start:\n{failure}") from None
        for report in self.problems.values():
            raise AbsentAPI(f"Its file does not import:\n{reason(report)}")
        if not session.items:
            raise AbsentAPI("Its file has no such test on this commit.")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        function = "::".join(self._where["path"])
        own = [item for item in items if local_id(item).partition("[")[0] == function]
        found = points.position(self._point, list(map(_point, own)))
        items[:] = [] if found is None else [own[found]]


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
