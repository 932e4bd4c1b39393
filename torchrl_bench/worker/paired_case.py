"""One side of a pair: sets a case up, then runs it in blocks when its turn comes."""

import functools
import gc
import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from asv_runner.discovery import get_benchmark_from_name

from . import allocator
from .clock import Stopwatch

_benchmark: Any
_stopwatch: Stopwatch


def setup(suite: str, asv_id: str, timing: bool, discount_waiting: bool) -> str | None:
    """Returns the reason if the case skips."""
    global _benchmark, _stopwatch
    if timing:
        allocator.steady()
        allocator.shuffle()
    _stopwatch = Stopwatch(discount_waiting)
    _benchmark = get_benchmark_from_name(suite, asv_id)
    # asv_runner prints the reason and returns only a flag.
    with redirect_stdout(io.StringIO()) as printed:
        skipped = _benchmark.do_setup()
    if skipped:
        reason = re.search(r"^asv: skipped: \w+\((.*)\)", printed.getvalue(), re.MULTILINE)
        return (reason[1].strip("'\"") if reason else "") or "no reason given"
    gc.freeze()
    return None


def workload() -> Any:
    """The case's object, if it is of the suite's base classes."""
    owner = getattr(_benchmark.func, "__self__", None)
    return owner if hasattr(owner, "call") else None


def has_call() -> bool:
    return workload() is not None


def habits() -> dict[str, int]:
    """The number of calls that the case wants in a row (0 for any), and whether it is warm."""
    warm = getattr(workload(), "warmup_calls", 0) > 0
    return {"number": getattr(_benchmark, "number", 1), "warm": warm}


def next_call() -> Callable[[], object]:
    """Repeats the set-up, as asv does before each sample."""
    _benchmark.redo_setup()
    if _benchmark.type == "track" and workload():
        # To profile a figure is to profile the work that it is about.
        workload().renew()
        return functools.partial(workload().call)
    return functools.partial(_benchmark.func, *_benchmark._current_params)


def block(number: int) -> float:
    """Seconds per call, with the garbage collector off as under asv."""
    call = next_call()
    gc.disable()
    try:
        return _stopwatch.time(call, number)
    finally:
        gc.enable()


def value() -> Any:
    """The figure of a case that is no timing."""
    return _benchmark.do_run()


def figures(suite: str, asv_ids: list[str]) -> list[Any]:
    """Several figures of the workload that is set up, which the first of them names."""

    def figure(asv_id: str) -> Any:
        if workload():
            method = asv_id.rpartition(".")[2].partition("-")[0]
            return getattr(workload(), method)(*_benchmark._current_params)
        other = get_benchmark_from_name(suite, asv_id)
        other.do_setup()
        return other.do_run()

    return [value(), *map(figure, asv_ids[1:])]


def sliceable() -> bool:
    return _stopwatch.discounts_waiting
