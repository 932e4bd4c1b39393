"""One side of a pair: sets a case up, then runs it in blocks when its turn comes."""

import gc
import math
import re
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ..instruments import allocator, cpu_times, moved_imports, spinning, surroundings
from ..instruments.clock import Reading, Stopwatch
from ..kinds import sizes, spawning, suites
from ..kinds import usage as used
from ..kinds.benchmark import Benchmark, Host, Ready

_TICK = 1e-9
_benchmark: Benchmark | None = None
_stopwatch: Stopwatch


class Options(NamedTuple):
    timing: bool = False
    discount_waiting: bool = False
    reused: bool = False
    """Whether this process goes on to other cases, so that the case's objects must be freed."""
    default_allocator: bool = False
    """Whether a timing includes the page faults of glibc's allocator, which are noisy."""
    fork_server: bool = False
    moved_modules: frozenset[str] = frozenset()
    """The modules that only one side has imported so far. Importing them is not timed."""


class Skip(NamedTuple):
    reason: str
    absent_api: bool = False
    """True if the commit is too old for the case. Any other reason is the machine's."""


def skip_in(error: str) -> Skip | None:
    """The skip that a traceback ends with. A user's benchmark may raise one in its call."""
    found = re.fullmatch(r"[\w.]+\.(SkipNotImplemented|AbsentAPI):? ?(.*)", error.split("\n")[-1])
    return Skip(found[2] or "no reason given", found[1] == "AbsentAPI") if found else None


def setup(suite: str, asv_id: str, options: Options) -> Ready | Skip:
    global _benchmark
    spawning.wanted, used.wanted = options.fork_server, options.timing
    if options.timing:
        if not options.default_allocator:
            allocator.steady(returns_large=bool(sizes.split(asv_id)[1]))
        allocator.shuffle()
        # A leak of descriptors is to be counted, and must not end the process first.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        _benchmark = _find(suite, asv_id)
        moved_imports.watch(options.moved_modules, options.discount_waiting)
        return _benchmark.set_up(_host(_benchmark, options))
    except NotImplementedError as skip:
        return Skip(str(skip) or "no reason given", type(skip).__name__ == "AbsentAPI")


def _find(suite: str, asv_id: str) -> Benchmark:
    plain, size = sizes.split(asv_id)
    found = suites.of(suite).find(suite, plain)
    if size:
        found.resize(size)
    return found


def _host(benchmark: Benchmark, options: Options) -> Host:
    resident = allocator.resident()

    def time_it(work: Callable[[], object]) -> float:
        moved_imports.take()
        reading = Stopwatch(options.discount_waiting).time(lambda: work, 1)
        return max(0, reading.seconds - moved_imports.take())

    def ready(seconds: float, warm: bool) -> Ready:
        global _stopwatch
        # Headroom is for built-in cases only, since a user's case is also judged by its peak.
        if options.timing and not (options.default_allocator or benchmark.is_users):
            allocator.add_headroom(allocator.resident() - resident)
        if warm and benchmark.meter:
            benchmark.meter.stop_watching()
        # A stopwatch belongs to one process, and a script's runs are forks.
        _stopwatch = Stopwatch(options.discount_waiting)
        if not options.reused:
            gc.freeze()
        has_call = benchmark.is_users or benchmark.workload is not None
        # The user's own timer may count the other side's time slices.
        discounts = _stopwatch.discounts_waiting and not benchmark.timer
        return Ready(
            *(seconds, benchmark.number, warm, has_call),
            *(benchmark.is_users, discounts, benchmark.once),
        )

    return Host(options.timing, time_it, ready, tear_down, usage)


def _current() -> Benchmark:
    assert _benchmark, "No case is set up"
    return _benchmark


def start_cuda() -> None:
    import torch

    torch.cuda.synchronize()


def tear_down() -> None:
    """Frees what the case holds, so that the process can take another."""
    global _benchmark
    _current().tear_down()
    _benchmark = None
    gc.collect()
    sys.modules["torch"].cuda.empty_cache()


def usage() -> used.Usage:
    return used.read(_current().meter)


def throughput() -> tuple[float, str] | None:
    """The amount and unit of a call's work, for a case that runs at another size than its own."""
    return _current().throughput()


def workload() -> Any:
    """The case's object, if it is of the suite's base classes."""
    return _current().workload


def names_in_method() -> set[str]:
    return _benchmark.names() if _benchmark else set()


def next_call() -> Callable[[], object]:
    return _current().next_call()


def renews_quickly() -> bool:
    return _current().renews_quickly()


def block(number: int, lead_in: int = 0, collect_garbage: bool = False) -> Reading:
    """Times `number` calls, after `lead_in` untimed ones. By default the collector is off."""
    collecting, case = 0.0, _current()
    if case.renews and number + lead_in > 1:
        each = [block(1, 0, collect_garbage) for _ in range(lead_in + number)][lead_in:]
        return Reading(*(sum(column) / number for column in zip(*each, strict=True)))
    own_readings = list[float]()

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
        moved_imports.take()
        return _timed_by(case.timer, call, own_readings) if case.timer else call

    try:
        reading = _stopwatch.time(prepare, number)
    finally:
        if on_collection in gc.callbacks:
            gc.callbacks.remove(on_collection)
        # In a long run, a collection between two blocks would escape the timing.
        (gc.disable if collect_garbage else gc.enable)()
    # The first block is a warm-up. The meter's watcher would disturb the later ones.
    if case.meter:
        case.meter.stop_watching()
    if own_readings:
        reading = reading._replace(seconds=max(sum(own_readings) / number, _TICK))
    seconds = max(reading.seconds - moved_imports.take() / number, _TICK)
    return reading._replace(seconds=seconds, collecting=collecting / number)


def clock_readings() -> int:
    """How often one call reads the wall clock. Later blocks allow for the share that it spins."""
    readings, _stopwatch.spinning = spinning.clock_use(next_call())
    return readings


def _timed_by(
    timer: Callable[[], float], call: Callable[[], object], readings: list[float]
) -> Callable[[], None]:
    def timed() -> None:
        start = timer()
        call()
        readings.append(timer() - start)

    return timed


def cpu_time(number: int, cpu: int) -> cpu_times.Work:
    call = next_call()
    with surroundings.without_collector():
        return cpu_times.of_calls(call, number, cpu)


def _number(figure: Any) -> float | None:
    """A plain number, or None for anything else. NaN is asv's way to say that there is none."""
    if type(figure) is int:
        return figure
    return float(figure) if hasattr(figure, "__float__") and math.isfinite(figure) else None


def value() -> float | None:
    """The figure of a case that is not a timing."""
    return _number(_current().value())


def run_once(suite: str, asv_id: str) -> bool:
    """Sets the case up and makes one call. Returns False if the case skips."""
    if is_ready := isinstance(setup(suite, asv_id, Options()), Ready):
        next_call()()
    return is_ready


def figures(suite: str, asv_ids: list[str]) -> list[float | None]:
    """Several figures of one workload. The first id is that of the case which is set up."""
    return [value(), *other_figures(suite, asv_ids[1:])]


def other_figures(suite: str, asv_ids: list[str]) -> list[float | None]:
    """Figures of the same workload as the case which is set up."""

    def figure(asv_id: str) -> float | None:
        if workload():
            method = sizes.split(asv_id)[0].rpartition(".")[2].partition("-")[0]
            return _number(_current().value(method))
        other = _find(suite, asv_id)
        other.set_up(_host(other, Options()))
        return _number(other.value())

    return list(map(figure, asv_ids))
