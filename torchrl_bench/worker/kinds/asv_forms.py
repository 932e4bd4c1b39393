"""Runs a benchmark of asv_runner's, in any of its forms: `setup_cache`, `timeraw_`, skips."""

import fcntl
import functools
import hashlib
import inspect
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..instruments import surroundings
from ..instruments.clock import workers
from ..isolation import View
from ..serving import handover, server
from ..standalone import list_cases
from . import lazy_results, object_size, sizes  # noqa: F401
from .benchmark import Benchmark, Host, Ready
from .spawning import ForkServer

_SHARED = Path.cwd()
"""The root process's scratch folder, which is current while this module is first imported."""
_QUICK_SET_UP = 0.0005

# It imports only what is built in, since the code may time the import of any other module.
_TIMERAW = """
import sys, time
def now():
    try:
        with open("/proc/thread-self/schedstat") as file:
            waited = int(file.read().split()[1])
    except OSError:
        waited = 0
    return time.perf_counter_ns() - waited
code, setup, number, result = sys.argv[1:]
del sys.argv[1:]
scope, code = {}, compile(code, "<timeraw>", "exec")
exec(setup, scope)
start = now()
for _ in range(int(number)):
    exec(code, scope)
seconds = (now() - start) / int(number) / 1e9
with open(result, "w") as file:
    file.write(repr(seconds))
"""


class AsvBenchmark(Benchmark):
    fork_server: ForkServer | None = None

    def __init__(self, benchmark: Any, is_users: bool = True, view: View | None = None) -> None:
        """Takes asv_runner's object, at one point of its grid."""
        if tuple(benchmark._current_params) in benchmark._skip_tuples:
            raise NotImplementedError("its skip_params name this point")
        if list_cases.form(benchmark) not in ("Time", "Timeraw", "Mem", "PeakMem", "Track"):
            raise NotImplementedError(
                f"{type(benchmark).__name__} is not one of asv's five benchmark types"
            )
        if benchmark.setup_cache_key is not None:
            _load_cache(benchmark, view)
        if list_cases.form(benchmark) == "Timeraw":
            benchmark.run = lambda *params: _time_raw(benchmark, params)
        self._benchmark, self.is_users = benchmark, is_users
        self._owner = getattr(benchmark.func, "__self__", None)

    def resize(self, size: dict[str, int]) -> None:
        sizes.apply(self._benchmark, size)
        self.throughput = functools.partial(sizes.throughput, self._benchmark, self._owner, size)

    def set_up(self, host: Host) -> Ready:
        if self.fork_server:
            seconds = self.fork_server.first(self._set_up, self._benchmark.do_teardown, host.time)
        else:
            seconds = host.time(self._set_up)
        if list_cases.is_workload(self._owner):
            self.workload = self._owner
            self.number = getattr(self._benchmark, "number", 1)
            return host.ready(seconds, getattr(self.workload, "warmup_calls", 0) > 0)
        if list_cases.form(self._benchmark) != "Time":
            return host.ready(seconds, False)
        if list_cases.is_own_timer(self._benchmark.timer):
            self.timer = self._benchmark.timer
        self.renews = bool(self._benchmark._setups)
        self.number = 1 if self.renews or self.timer else self._benchmark.number
        if warms_up := host.timing and self._benchmark.warmup_time > 0:
            end = time.monotonic() + self._benchmark.warmup_time
            seconds += host.time(self.next_call())
            while time.monotonic() < end:
                self.next_call()()
        return host.ready(seconds, warms_up)

    def _set_up(self) -> None:
        """As asv_runner's `do_setup`, but a skip raises NotImplementedError, with its reason."""
        params = self._benchmark._build_params()
        for step in self._benchmark._setups:
            step(*params)
        if list_cases.form(self._benchmark) in ("Time", "Timeraw"):
            # A set-up may choose `number`.
            self._benchmark._load_vars()

    def next_call(self) -> Callable[[], object]:
        """Repeats the set-up, as asv does before each call."""
        if self.fork_server:
            self.fork_server.during(self._benchmark.redo_setup)
        else:
            self._benchmark.redo_setup()
        if self._benchmark.type in ("track", "peakmemory") and self.workload:
            # The profile of a figure is that of the work which the figure describes.
            self.workload.renew()
            return functools.partial(self.workload.call)
        return functools.partial(self._benchmark.func, *self._benchmark._build_params())

    def renews_quickly(self) -> bool:
        if not self.renews or (self._benchmark._teardowns and workers()):
            return False
        self._benchmark._redo_setup_next, start = True, time.thread_time()
        self.next_call()
        # The next call can use this set-up.
        self._benchmark._redo_setup_next = False
        return time.thread_time() - start < _QUICK_SET_UP

    def value(self, method: str = "") -> object:
        if method:
            return getattr(self.workload, method)(*self._benchmark._current_params)
        return self._benchmark.do_run()

    def tear_down(self) -> None:
        self._benchmark.do_teardown()
        if self.workload:
            self.workload.cleanup.close()

    def names(self) -> set[str]:
        methods = inspect.unwrap(self._benchmark.func), getattr(self._owner, "build", None)
        codes = [getattr(method, "__code__", None) for method in methods]
        return {name for code in codes if code for name in code.co_names}


def _load_cache(benchmark: Any, view: View | None) -> None:
    """Runs `setup_cache` once for each build, in a fork so that its memory does not count."""
    owner = getattr(benchmark._setup_cache, "__self__", None)
    key = sys.modules["torchrl"].__file__, benchmark.setup_cache_key, repr(type(owner))
    # Each case's trace must see what `setup_cache` runs, so a traced process shares nothing.
    parent = Path.cwd() if sys.gettrace() else _SHARED
    folder = parent / hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    stored = folder.with_suffix(".pickle")

    def fill(_: object) -> bytes:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.chdir(folder)
        surroundings.seed()
        try:
            return pickle.dumps(_set_up_cache(benchmark))
        except NotImplementedError as skip:
            return pickle.dumps(NotImplementedError(str(skip)))

    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = view and view.write_times()
        content = stored.read_bytes() if stored.exists() else handover.in_fork(fill)
        # The result is not shared if it wrote among the user's files: no other process sees those.
        if before == (view and view.write_times()) and not stored.exists():
            stored.write_bytes(content)
        # A copy, since a benchmark may change its files.
        shutil.copytree(folder, Path.cwd(), symlinks=True, dirs_exist_ok=True)
    cache = pickle.loads(content)
    if isinstance(cache, NotImplementedError):
        raise cache
    benchmark.set_cache(cache)


def _set_up_cache(benchmark: Any) -> object:
    """Runs `setup_cache`. As in asv_runner 0.3, only argumentless set-up functions precede it."""
    for step in benchmark._setups:
        is_method = inspect.ismethod(inspect.unwrap(step, stop=inspect.ismethod))
        if not is_method and benchmark._is_parameter_free_setup(step):
            step()
    return lazy_results.awaited(benchmark._setup_cache)()


def _time_raw(benchmark: Any, params: tuple[Any, ...]) -> float:
    """The seconds that the returned code takes in a new interpreter, less waits for a core."""
    returned = benchmark.func(*params)
    code, setup = map(textwrap.dedent, returned if isinstance(returned, tuple) else (returned, ""))
    result = Path("timeraw-seconds").resolve()
    result.unlink(missing_ok=True)
    with (errors := Path("timeraw-errors")).open("wb") as stream:
        done = subprocess.run(
            [sys.executable, "-c", _TIMERAW, code, setup, str(benchmark.number or 1), result],
            env=os.environ | (benchmark._timeraw_env or {}),
            stderr=stream,
        )
    if done.returncode or not result.exists():
        said = server.end_of_output(errors)
        raise RuntimeError(f"Its code ended with exit code {done.returncode}:\n{said}")
    return float(result.read_text())
