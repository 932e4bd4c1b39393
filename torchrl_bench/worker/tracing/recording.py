"""Runs a case once, and records the code that it runs and the work that it does."""

import contextlib
import json
import math
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..graph_hash import short
from ..instruments import allocator, surroundings
from ..kinds import manifest
from ..places import name_at
from ..running import paired_case, saved_outputs
from ..serving import hooks, server
from . import trace_hook, uncompiled
from .trace_hook import CALLS, COUNTS

_LOG = "trace.jsonl"


class Awaited(NamedTuple):
    """A changed statement that may be on a rare branch."""

    file: str
    lines: range
    function: range | None
    """The lines of its function, or None if the calls are known to enter the function."""

    def is_missing(self, timed: Mapping[str, Set[int]]) -> bool:
        """Whether the timed calls enter its function, and have not run it yet."""
        ran = timed.get(self.file, frozenset())
        is_entered = self.function is None or not ran.isdisjoint(self.function)
        return is_entered and ran.isdisjoint(self.lines)


class Request(NamedTuple):
    build: str
    suite: str
    asv_id: str
    is_timing: bool
    count_ids: list[str]
    """The workload's counts, which are taken on the way."""
    changed: dict[str, list[int]]
    """The lines to time, by file from `torchrl/` on."""
    calls: int
    seconds: float
    """Calls go on until either `calls` or `seconds` is reached, to catch work that is rare."""
    awaited: Sequence[Awaited] = ()
    patience: float = 0
    """The limit that replaces `seconds` while an `awaited` statement has not run."""


@dataclass
class Trace:
    functions: set[tuple[str, str]] = field(default_factory=set)
    """The file and qualified name of each piece of TorchRL that ran."""
    inspected: set[tuple[str, str]] = field(default_factory=set)
    """The same for the functions whose defaults were read."""
    lines: dict[int, dict[str, set[int]]] = field(default_factory=dict)
    """The lines that ran, by phase (see trace_hook.py) and then by file."""
    files: dict[int, set[str]] = field(default_factory=dict)
    """The other files of TorchRL that were opened, by phase."""
    reads_prose: bool = False
    """Whether it may have read a docstring or an annotation."""
    variables: set[str] = field(default_factory=set)
    """The environment variables that were read."""
    classes: set[str] = field(default_factory=set)
    """Each `module:name` of which a method was called on an instance, with its bases."""
    reads: set[str] = field(default_factory=set)
    """Each `module:name` that the code which ran reads. The name `*` stands for any."""
    mentions: set[str] = field(default_factory=set)
    """The names in TorchRL's code that ran, whichever branch they are on."""
    own_mentions: set[str] = field(default_factory=set)
    """The names in the benchmark's own method, even if it never started."""
    first_calls: str = ""
    """A digest of the functions, of any library, that ran up to the end of the first call."""
    operators: dict[str, int] | None = None
    """How often one call runs each operator on the same shapes."""
    counts: list[float | None] = field(default_factory=list)
    outputs: str = ""
    """A digest of what a call returns."""
    calls: int = 1
    seconds: tuple[float, float] = (0, 0)
    """The durations of the set-up and of one call, both slowed by the trace."""
    changed_seconds: tuple[float, float] = (0, math.inf)
    """How much of each duration the changed lines and their callees took, in any process."""
    skip: paired_case.Skip | None = None
    failure: str = ""


def record(request: Request) -> Trace | None:
    """Traces a case, up to any skip or failure. Returns None if the case cannot be traced."""
    surroundings.backward_on_this_thread()
    if request.is_timing:
        # Page faults can be half the time of a call on large tensors.
        allocator.steady()
    log, trace, marks = Path(_LOG).resolve(), Trace(), list[float]()
    hook = _hook(log, request)
    uncompiled.install(hook)
    hook.start()
    try:
        _run(request, hook, log, trace, marks)
    except BaseException as error:
        trace.failure = server.describe(error).strip()
        if skip := paired_case.skip_in(trace.failure):
            trace.skip, trace.failure = skip, ""
    hook.stop()
    # A user's benchmark that is newer than the commit must be reported, not left out.
    if trace.skip and trace.skip.absent_api and manifest.is_manifest(request.suite):
        return None
    if not _read(log, request.build, trace, marks):
        return None
    if request.is_timing and not (trace.skip or trace.failure):
        # Last, because some code cannot run under a dispatch mode.
        with contextlib.suppress(Exception):
            from ..profiling.operators import by_shape

            trace.operators = by_shape(paired_case.next_call())
    return trace


def of_call(call: Callable[[], object], request: Request) -> Trace | None:
    """The trace of one call, in a process that is set up already."""
    log, began = Path(tempfile.mkdtemp(), _LOG), time.monotonic()
    hook = _hook(log, request)
    hook.start()
    try:
        with hook.in_phase(CALLS):
            call()
    finally:
        hook.stop()
    trace = Trace(seconds=(0, time.monotonic() - began))
    return trace if _read(log, request.build, trace, []) else None


def up_to_its_end(scratch: Path, build: str, failure: str) -> Trace | None:
    """The trace of a process that died or hung."""
    trace, log = Trace(failure=failure), scratch / _LOG
    return trace if log.exists() and _read(log, build, trace, []) else None


def _hook(log: Path, request: Request) -> trace_hook.Hook:
    """The hook for this process. Each Python that it starts gets a hook of its own."""
    changed = {f"{request.build}/{file}": lines for file, lines in request.changed.items()}
    arguments = str(log), f"{request.build}/torchrl/", f"{request.suite}/", changed
    hooks.start_in_children(trace_hook, f"Hook(*{arguments!a}).start_in_new_python()")
    return trace_hook.Hook(*arguments)


def _run(
    request: Request, hook: trace_hook.Hook, log: Path, trace: Trace, marks: list[float]
) -> None:
    """`marks` gets the times at which the set-up, and then the calls, began and ended."""
    marks.append(time.monotonic())
    try:
        ready = paired_case.setup(request.suite, request.asv_id, paired_case.Options())
    finally:
        hook.write("own mentions", *paired_case.names_in_method())
    marks.append(time.monotonic())
    if isinstance(ready, paired_case.Skip):
        trace.skip = ready
        return
    if request.count_ids:
        # Straight after the set-up, as in any other process that counts.
        for mode in _dispatch_modes_of(request.suite):
            hook.leave_out(mode)
        hook.unobtrusive = True
        hook.watch_modules(False)
        with hook.in_phase(COUNTS):
            trace.counts = paired_case.other_figures(request.suite, request.count_ids)
            trace.outputs = saved_outputs.digest()
        # asv does not repeat the set-up before a first call, and the counts have used it up.
        paired_case.next_call()
        hook.unobtrusive = False
        hook.watch_modules(True)

    def call(phase: int) -> None:
        renewed = paired_case.next_call()
        with hook.in_phase(phase):
            renewed()

    if not request.is_timing:
        with hook.in_phase(CALLS):
            paired_case.value()
        if paired_case.workload():
            call(COUNTS)
        hook.write("first calls")
        return
    marks.append(began := time.monotonic())
    call(CALLS)
    hook.write("first calls")

    def go_on(seconds: float) -> None:
        while trace.calls < request.calls and time.monotonic() < began + seconds:
            call(CALLS)
            trace.calls += 1

    go_on(request.seconds)
    ended = time.monotonic()
    if trace.calls < request.calls and ended < began + request.patience:
        with hook.paused():
            is_missing = _misses_a_line(log, request)
        if is_missing:
            go_on(request.patience)
            ended = time.monotonic()
    marks.append(ended)


def _misses_a_line(log: Path, request: Request) -> bool:
    so_far = Trace()
    if request.awaited:
        _read(log, request.build, so_far, [])
    return any(line.is_missing(so_far.lines.get(CALLS, {})) for line in request.awaited)


def _dispatch_modes_of(suite: str) -> list[type]:
    """The dispatch modes with which the suite counts. They make many calls for each operator."""
    modes = sys.modules.get("torch.utils._python_dispatch")
    known = modes.TorchDispatchMode.__subclasses__() if modes else []
    return [mode for mode in known if mode.__module__.startswith(f"{Path(suite).name}.support.")]


def _read(log: Path, build: str, trace: Trace, marks: list[float]) -> bool:
    """Adds the log to the trace. False if the case started a Python that it could not follow."""
    called, costs, costly = set(), [], math.inf
    # The last line is empty, or one that a worker is still writing.
    for kind, *row in map(json.loads, log.read_text().split("\n")[:-1]):
        if kind == "unseen":
            return False
        if kind == "code":
            file, line, name, qualified, module, read, mentions = row
            called.add((module.partition(".")[0], name))
            trace.reads.update(f"{module}:{name}" for name in read)
            trace.mentions.update(mentions)
            if file.startswith(f"{build}/torchrl/"):
                place = file[len(build) + 1 :], qualified or name_at(file, line, name)
                trace.functions.add(place)
        elif kind == "line":
            file, line, phase = row
            trace.lines.setdefault(phase, {}).setdefault(file[len(build) + 1 :], set()).add(line)
        elif kind == "inspected":
            file, line, name, qualified = row
            trace.inspected.add((file[len(build) + 1 :], qualified or name_at(file, line, name)))
        elif kind == "file":
            trace.files.setdefault(row[1], set()).add(row[0][len(build) + 1 :])
        elif kind == "prose":
            trace.reads_prose = True
        elif kind == "variable":
            trace.variables.add(row[0])
        elif kind == "classes":
            trace.classes.update(row[0])
        elif kind == "read":
            trace.reads.add(":".join(row))
        elif kind == "own mentions":
            trace.own_mentions.update(row)
        elif kind == "cost":
            costs.append(row)
        elif kind == "costly":
            costly = min(costly, costs[-1][0])
        elif kind == "first calls":
            trace.first_calls = short(sorted(called))

    def spent(start: float, end: float) -> float:
        return sum(seconds for at, seconds in costs if start <= at <= end)

    if len(marks) == 4:
        trace.seconds = marks[1] - marks[0], (marks[3] - marks[2]) / trace.calls
        in_a_call = spent(*marks[2:]) / trace.calls if marks[3] < costly else math.inf
        trace.changed_seconds = spent(*marks[:2]), in_a_call
    return True
