"""A pytest session that a template holds open, so that its forks need not collect again."""

import contextlib
import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import pytest
from _pytest.skipping import evaluate_skip_marks

from ..serving import handover, server
from .newer_names import AbsentAPI
from .pytest_collection import Collection, reason
from .pytest_tests import Test

__tracebackhide__ = True
_POINTS = 8
"""The most parametrisations kept for a test. Collecting thousands would take most of the time."""
_TOO_LONG = "Importing it takes too long"


class Listing(NamedTuple):
    ids: list[str]
    problems: dict[str, str]
    """Why a file has no tests, by its name."""
    late: set[str]
    """The files whose import, or that of a conftest.py above them, ran out of time."""
    error: str
    """Why pytest did not start."""
    skips: Mapping[str, str] = {}
    """The reason, for each of the ids that a mark skips."""


class OwnWork(NamedTuple):
    """The work of a test's own code. Its parameters and steps may both depend on the commit."""

    parameters: str
    steps: int = 0
    """The lines that it and its helpers run, without those that the library calls back."""
    own_steps: int = 0
    """The lines of the test function itself."""


class _OutOfTime(BaseException):
    """Not an Exception, because a retry loop would swallow that."""


class _Held(Collection):
    def __init__(self, tree: Path, functions: Sequence[str], seconds_for_a_file: float) -> None:
        super().__init__()
        self._tree, self._wanted = tree, {f"{name}::" for name in functions}
        self._seconds_for_a_file = seconds_for_a_file
        self.items: dict[str, pytest.Item] = {}
        self.error = ""
        self._failed: dict[Path, str] = {}

    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str) -> list[Any] | None:
        own = f"{collector.nodeid}::{name}::"
        return None if any(wanted.startswith(own) for wanted in self._wanted) else []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_generate_tests(self, metafunc: Any) -> Any:
        yield
        if len(points := metafunc._calls) > _POINTS:
            # Steps of the golden ratio vary every axis of a grid.
            chosen = dict.fromkeys(int(n * 0.618034 % 1 * len(points)) for n in range(_POINTS))
            points[:] = [points[index] for index in chosen]

    def imported(self, load: Callable[[], ModuleType]) -> ModuleType:
        """Imports with a time limit. A file that hangs or exits must not stop the other files."""
        signal.signal(signal.SIGALRM, _out_of_time)
        signal.setitimer(signal.ITIMER_REAL, self._seconds_for_a_file)
        try:
            return super().imported(load)
        except _OutOfTime:
            raise TimeoutError(_TOO_LONG) from None
        except SystemExit as error:
            raise RuntimeError(f"Importing it exits with {error.code!r}") from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def conftest(self, path: Path, **options: Any) -> ModuleType:
        """Imports a conftest.py. If that fails, only the tests under its folder are lost."""
        try:
            return super().conftest(path, **options)
        except (Exception, pytest.skip.Exception) as error:
            self._failed[path.parent] = f"Its conftest.py fails: {error!r}"
            return ModuleType("conftest")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        self.items = {item.nodeid: item for item in session.items if not self._failure(item.path)}
        # A garbage collection in a fork would copy every page that pytest and the tests filled.
        gc.freeze()
        gc.enable()
        handover.serve_here(None, until=None)

    def _failure(self, file: Path) -> str:
        return self.error or next(filter(None, map(self._failed.get, file.parents)), "")

    def listing(self) -> Listing:
        problems = {
            os.path.relpath(file, self._tree): reason(report)
            for file, report in self.problems.items()
        }
        files = (name.partition("::")[0] for name in self._wanted)
        failed = {file: why for file in files if (why := self._failure(self._tree / file))}
        problems |= failed
        late = {file for file, why in problems.items() if _TOO_LONG in why}
        return Listing(list(self.items), problems, late, self.error)


def _out_of_time(*_: object) -> None:
    raise _OutOfTime


_held: _Held


def hold(tree: Path, functions: Sequence[str], seconds_for_a_file: float) -> None:
    """Collects the tests, then serves requests inside pytest. Returns only if pytest stops."""
    global _held
    _held = _Held(tree, functions, seconds_for_a_file)
    files = dict.fromkeys(str(tree / name.partition("::")[0]) for name in functions)
    gc.disable()
    try:
        _held.run("--assert=plain", "--rootdir", str(tree), *files)
        _held.error = "" if _held.items else "pytest ended while it collected the tests."
    except server.Failure as failure:
        _held.error = str(failure)
    gc.enable()


def listing() -> Listing:
    skips = {}
    for name, item in _held.items.items():
        # A condition that fails is reported when the test runs.
        with contextlib.suppress(Exception, pytest.fail.Exception):
            if skip := evaluate_skip_marks(item):
                skips[name] = skip.reason
    return _held.listing()._replace(skips=skips)


class _Importing(Collection):
    def imported(self, load: Callable[[], ModuleType]) -> ModuleType:
        """Uses no stand-ins for missing names: with them, base would import less than head does."""
        return load()

    def pytest_pycollect_makeitem(self) -> list[Any]:
        return []


def import_file(tree: Path, file: str) -> None:
    collection = _Importing()
    collection.run("--collect-only", "--assert=plain", "--rootdir", str(tree), str(tree / file))
    for report in collection.problems.values():
        raise server.Failure(reason(report))


class Collected(Test):
    def __init__(self, node_id: str) -> None:
        super().__init__()
        if node_id not in _held.items:
            missing = _held.listing().problems.get(node_id.partition("::")[0])
            raise AbsentAPI(missing or "This commit has no such test.")
        self._item = _held.items[node_id]

    def _run_pytest(self) -> None:
        self._item.config.pluginmanager.register(self)
        self._item.ihook.pytest_runtest_protocol(item=self._item, nextitem=None)


class _Followed(Collected):
    steps = own_steps = 0

    def _take_turns(self, next_round: Callable[[], Callable[[], Any]], *_: int, **__: int) -> None:
        def count(frame: FrameType, event: str, _: object) -> Any:
            self.steps += event == "line"
            return count

        def count_own(frame: FrameType, event: str, _: object) -> Any:
            self.steps += event == "line"
            self.own_steps += event == "line"
            return count_own

        def enter(frame: FrameType, *_: object) -> Any:
            # A function that sleeps may be polling, which takes more steps if head is slower.
            if not _is_of_tests(frame) or "sleep" in frame.f_code.co_names:
                return None
            callers, caller = [], frame.f_back
            while caller and caller is not here:
                callers.append(caller)
                caller = caller.f_back
            if any(c.f_globals.get("__name__", "").split(".")[0] == "torchrl" for c in callers):
                return None
            return count if any(map(_is_of_tests, callers)) else count_own

        call, here = self._finishing(next_round()), sys._getframe()
        sys.settrace(enter)
        try:
            call()
        finally:
            sys.settrace(None)
        self._called = True


def _is_of_tests(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(str(_held._tree))


def own_work(node_id: str, like: OwnWork | None, follow: bool) -> OwnWork:
    """Counts steps only with `follow`, and only if the parameters are those of `like`."""
    test = _Followed(node_id)
    given = getattr(getattr(test._item, "callspec", None), "params", {})
    parameters = re.sub(r"0x[0-9a-f]+", "", repr(given))
    if follow and (not like or like.parameters == parameters):
        test._run_test()
    return OwnWork(parameters, test.steps, test.own_steps)
