"""One side of a pair: sets a case up, then runs it in blocks when its turn comes."""

import functools
import gc
import re
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from asv_runner.discovery import get_benchmark_from_name

from . import allocator, asv_forms
from .clock import Reading, Stopwatch
from .own import cases, manifest
from .own.hosted import Host, Hosted

_benchmark: Any = None
_stopwatch: Stopwatch


class Options(NamedTuple):
    timing: bool = False
    discount_waiting: bool = False
    reused: bool = False
    """Whether this process goes on to other cases, so that the case's objects must be freed."""
    default_allocator: bool = False
    """Whether a timing includes the page faults of glibc's allocator, which are noisy."""


class Skip(NamedTuple):
    reason: str
    absent_api: bool = False
    """True if the commit is too old for the case. Any other reason is the machine's."""


def skip_in(error: str) -> Skip | None:
    """The skip that a traceback ends with. A user's benchmark may raise one in its call."""
    found = re.fullmatch(r"[\w.]+\.(SkipNotImplemented|AbsentAPI):? ?(.*)", error.split("\n")[-1])
    return Skip(found[2] or "no reason given", found[1] == "AbsentAPI") if found else None


class Ready(NamedTuple):
    seconds: float
    """The duration of the set-up."""
    number: int
    """The number of calls that the case wants in a row, or 0 for any."""
    warm: bool
    """Whether the set-up has made the first calls."""
    has_call: bool
    """Whether the case is of the suite's base classes."""
    discounts_waiting: bool


def setup(suite: str, asv_id: str, options: Options) -> Ready | Skip:
    global _benchmark, _stopwatch
    if options.timing:
        if not options.default_allocator:
            allocator.steady()
        allocator.shuffle()
        # A leak of descriptors is to be counted, and must not end the process first.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    _stopwatch = Stopwatch(options.discount_waiting)
    try:
        _benchmark = _find(suite, asv_id)
        if isinstance(_benchmark, Hosted):
            return _host(_benchmark, options)
        seconds = _stopwatch.time(
            lambda: functools.partial(asv_forms.set_up, _benchmark), 1
        ).seconds
    except NotImplementedError as skip:
        return Skip(str(skip) or "no reason given", type(skip).__name__ == "AbsentAPI")
    if not options.reused:
        gc.freeze()
    number, warm = getattr(_benchmark, "number", 1), getattr(workload(), "warmup_calls", 0) > 0
    return Ready(seconds, number, warm, workload() is not None, _stopwatch.discounts_waiting)


def _find(suite: str, asv_id: str) -> Any:
    if manifest.is_manifest(suite):
        return cases.find(suite, asv_id)
    return asv_forms.adapt(get_benchmark_from_name(suite, asv_id))


def _host(hosted: Hosted, options: Options) -> Ready:
    """For a timing, this returns only when the case is torn down: see `handover.serve_here`."""

    def ready(seconds: float, warm: bool) -> Ready:
        global _stopwatch
        # A stopwatch belongs to one process, and a script's runs are forks.
        _stopwatch = Stopwatch(options.discount_waiting)
        gc.freeze()
        return Ready(seconds, hosted.number, warm, False, _stopwatch.discounts_waiting)

    if options.timing:
        hosted.serve(Host(ready, tear_down))
    else:
        hosted.run_through()
    return ready(0, True)


def start_cuda() -> None:
    import torch

    torch.cuda.synchronize()


def tear_down() -> None:
    """Frees what the case holds, so that the process can take another."""
    global _benchmark
    _benchmark.do_teardown()
    if workload():
        workload().cleanup.close()
    _benchmark = None
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def workload() -> Any:
    """The case's object, if it is of the suite's base classes."""
    owner = getattr(_benchmark.func, "__self__", None)
    return owner if hasattr(owner, "call") and hasattr(owner, "renew") else None


def names_in_method() -> set[str]:
    """The names that the case's method mentions, and its `build` if it has one."""
    method = getattr(_benchmark, "func", None)
    methods = method, getattr(getattr(method, "__self__", None), "build", None)
    codes = [getattr(method, "__code__", None) for method in methods]
    return {name for code in codes if code for name in code.co_names}


def next_call() -> Callable[[], object]:
    """Repeats the set-up, as asv does before each sample, and returns the call to time."""
    _benchmark.redo_setup()
    if _benchmark.type in ("track", "peakmemory") and workload():
        # The profile of a figure is that of the work which the figure describes.
        workload().renew()
        return functools.partial(workload().call)
    return functools.partial(_benchmark.func, *_benchmark._build_params())


def block(number: int, lead_in: int = 0, collect_garbage: bool = False) -> Reading:
    """Times `number` calls, after `lead_in` untimed ones. By default the collector is off."""
    collecting = 0.0

    def on_collection(phase: str, _: object) -> None:
        nonlocal collecting
        collecting += time.thread_time() * (1 if phase == "stop" else -1)

    def prepare() -> Callable[[], object]:
        call = next_call()
        for _ in range(lead_in):
            call()
        if collect_garbage:
            gc.callbacks.append(on_collection)
            gc.enable()
        else:
            gc.disable()
        return call

    try:
        reading = _stopwatch.time(prepare, number)
    finally:
        if on_collection in gc.callbacks:
            gc.callbacks.remove(on_collection)
        # In a long run, a collection between two blocks would escape the timing.
        (gc.disable if collect_garbage else gc.enable)()
    return reading._replace(collecting=collecting / number)


def _number(figure: Any) -> float | None:
    """A plain number, or None for anything else. NaN is asv's way to say that there is none."""
    if type(figure) is int:
        return figure
    return float(figure) if hasattr(figure, "__float__") and figure == figure else None


def value() -> float | None:
    """The figure of a case that is not a timing."""
    return _number(_benchmark.do_run())


def run_once(suite: str, asv_id: str) -> None:
    if isinstance(setup(suite, asv_id, Options()), Ready) and not isinstance(_benchmark, Hosted):
        next_call()()


def figures(suite: str, asv_ids: list[str]) -> list[float | None]:
    """Several figures of one workload. The first id is that of the case which is set up."""
    return [value(), *other_figures(suite, asv_ids[1:])]


def other_figures(suite: str, asv_ids: list[str]) -> list[float | None]:
    """Figures of the same workload as the case which is set up."""

    def figure(asv_id: str) -> float | None:
        if workload():
            method = asv_id.rpartition(".")[2].partition("-")[0]
            return _number(getattr(workload(), method)(*_benchmark._current_params))
        other = _find(suite, asv_id)
        other.do_setup()
        return _number(other.do_run())

    return list(map(figure, asv_ids))
