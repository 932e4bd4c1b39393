"""Per-call profiles of the case that paired_case has set up."""

import cProfile
import gc
import linecache
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import paired_case
from .places import qualified_name, relative


@dataclass
class Row:
    """One function, or one operator in one function. The amounts are per call of the case."""

    name: str = ""
    function: str = ""
    file: str = ""
    line: int = 0
    own: float = 0
    """Seconds, without callees."""
    total: float = 0
    """Seconds, with callees."""
    calls: float = 0
    bytes: float = 0
    """The size of the tensors that an operator allocates."""
    large_bytes: float = 0
    """The part of `bytes` in tensors so large that the allocator asks the kernel for them."""


Profile = dict[str, Row]


def _run(call: Callable[[], object], number: int, observer: AbstractContextManager[Any]) -> None:
    gc.disable()
    try:
        with observer:
            for _ in range(number):
                call()
    finally:
        gc.enable()


def functions(number: int) -> Profile:
    # Without builtins, time in C counts for the Python function that called it, which has a line.
    profiler = cProfile.Profile(builtins=False)
    _run(paired_case.next_call(), number, profiler)
    rows: Profile = {}
    for entry in profiler.getstats():
        code: Any = entry.code
        if code.co_filename == cProfile.__file__:
            continue
        file, name = relative(code.co_filename), qualified_name(code)
        # By package, not file: a function that only moved has not grown.
        package = "/".join(Path(file).parts[:-1][:2])
        key = f"{package if '.' in name else file}:{name}"
        row = rows.setdefault(key, Row(name, name, file, code.co_firstlineno))
        row.own += entry.inlinetime / number
        row.total += entry.totaltime / number
        row.calls += entry.callcount / number
    return rows


def operators(number: int, device: str | None = None) -> Profile:
    """A profile by operator and calling function. Compiled code runs eagerly under it.

    With a `device`, an operator's time is what torch's profiler saw it take there: on CUDA that
    of its kernels, not of their launch.
    """
    from .operators import OperatorProfiler

    profiler = OperatorProfiler(number, device)
    _run(paired_case.next_call(), number, profiler.watching())
    return profiler.rows


def host_syncs() -> Profile:
    """The lines that would stall a GPU. Keyed by their text, which survives edits above them."""
    rows: Profile = {}
    for site in paired_case.workload().host_sync_sites():
        text, file = linecache.getline(site["file"], site["line"]).strip(), relative(site["file"])
        new = Row(site["name"], site["function"], file, site["line"])
        rows.setdefault(f"{new.function}:{new.name}:{text}", new).calls += site["calls"]
    return rows
