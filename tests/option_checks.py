"""Runs inside the benchmark environment: builds a case with and without its option."""

import contextlib
import mmap
import os
import sys
import tempfile
import threading
from unittest import mock

from asv_runner.discovery import get_benchmark_from_name
from workload_checks import check_of

from benchmarks.support import options
from torchrl_bench.worker.tracing import trace_hook, uncompiled

PLAIN = {"memmap": "tensor", "compiled": "eager", "stale": "hot", "cold": "hot", True: False}
"""For an option that is a value of its axis: the value that stands for its absence."""
DEFAULTS = ("end_key",)
"""These name what TorchRL does by itself."""
LIBRARIES = ("/torchrl/", "/tensordict/", uncompiled.__file__)
"""The last holds the stand-in for compiled code."""


def _tables(workload):
    scopes = vars(sys.modules[type(workload).__module__]), vars(type(workload))
    return [table for scope in scopes for table in scope.values() if type(table) is dict]


def _arguments(entry):
    return entry[1] if isinstance(entry, tuple) and len(entry) == 2 else entry


def _without(workload, axis, value):
    """A patch and a value that drop the option, or None if this parameter is no option."""
    if value in DEFAULTS:
        return None
    listed = [table for table in _tables(workload) if value in table and axis[0] in table]
    with_arguments = [t for t in listed if isinstance(_arguments(t[value]), dict)]
    if any(_arguments(table[value]) for table in with_arguments):
        patches = contextlib.ExitStack()
        for table in with_arguments:
            empty = (table[value][0], {}) if isinstance(table[value], tuple) else {}
            patches.enter_context(mock.patch.dict(table, {value: empty}))
        return patches, value
    if isinstance(value, str | bool) and PLAIN.get(value) in axis:
        return contextlib.ExitStack(), PLAIN[value]
    if any(isinstance(table[value], tuple) for table in with_arguments) and value != axis[0]:
        # `build` knows the option by its name.
        patches = contextlib.ExitStack()
        patches.enter_context(mock.patch.object(options, "keywords", lambda *_: {}))
        return patches, "plain"
    return None


def _case(suite, asv_id):
    benchmark = get_benchmark_from_name(suite, asv_id)
    return benchmark.func.__self__, list(benchmark._current_params), benchmark._params


def options_of(suite, asv_id):
    """The positions of the parameters that turn an option on."""
    workload, params, axes = _case(suite, asv_id)
    found = []
    for position, (axis, value) in enumerate(zip(axes, params, strict=True)):
        if dropping := _without(workload, axis, value):
            dropping[0].close()
            found.append(position)
    return found


def _follow(log, recording):
    """Logs the libraries' lines, in threads and forked workers too."""
    seen = set()

    def on_event(frame, *_):
        place = frame.f_code.co_filename, frame.f_lineno
        if not any(part in place[0] for part in LIBRARIES):
            return None
        if recording[0] and place not in seen:
            seen.add(place)
            os.write(log.fileno(), f"{place}\n".encode())
        return on_event

    threading.settrace(on_event)
    sys.settrace(on_event)


def lines_of_calls(suite, asv_id, dropped=None):
    """The lines that its calls run. None if the build or the check fails without the option."""
    workload, params, axes = _case(suite, asv_id)
    named = [value for value in params if value not in ("cpu", "cuda")]
    if dropped is not None:
        _, params[dropped] = _without(workload, axes[dropped], params[dropped])
    uncompiled.install(trace_hook.Hook("unused-trace", "", "", {}))
    recording = mmap.mmap(-1, 1)
    with tempfile.TemporaryFile("a+") as log:
        _follow(log, recording)
        try:
            workload.setup(*params)
            for _ in range(3):
                workload.renew()
                recording[0] = 1
                result = workload.call()
                recording[0] = 0
            sys.settrace(None)
            check_of(asv_id)(result, workload, *named)
        except Exception:
            if dropped is None:
                raise
            return None
        finally:
            sys.settrace(None)
        log.seek(0)
        return set(log)
