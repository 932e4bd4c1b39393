"""Starts the first root process before the tool has finished its imports and read its settings.

The root's runtime and suite are a guess. It is used only if the tool then asks for the same ones.
"""

import atexit
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..base import paths, shell, usage
from ..base.errors import BenchError
from ..environments.runtime import Runtime
from ..worker.serving import server
from . import processes
from .processes import Process

_FIRST_CALL = "torchrl_bench.worker.running.loading.torch_alone"
"""Given by name, because importing that module would cost the tool a tenth of a second."""


class _Guess(NamedTuple):
    inputs: object
    root: Process
    stack: ExitStack


_guesses: list[_Guess] = []


def guess() -> None:
    """Starts a root for the built-in suite, in the default runtime that was used last."""
    # The command meets the same error again, and reports it.
    with suppress(BenchError, OSError), ExitStack() as stack:
        if not _guesses and (folder := usage.last_used("runtimes")):
            wanted = Runtime(folder), paths.SUITE, dict[str, str]()
            inputs, process = _inputs(*wanted), stack.enter_context(_start(*wanted))
            _guesses.append(_Guess(inputs, process, stack.pop_all()))


@atexit.register
def discard() -> None:
    if unused := _take():
        _end(unused)


@contextmanager
def root(runtime: Runtime, suite: Path, variables: Mapping[str, str]) -> Iterator[Process]:
    """A root process that is still importing torch. The caller must `receive` that call's reply."""
    if guessed := _take():
        if guessed.inputs == _inputs(runtime, suite, variables):
            with guessed.stack:
                yield guessed.root
            return
        _end(guessed)
    with _start(runtime, suite, variables) as process:
        yield process


def _take() -> _Guess | None:
    """Removes and returns the guess, if there is one. Several threads may call this at once."""
    with suppress(IndexError):
        return _guesses.pop()
    return None


def _end(unused: _Guess) -> None:
    unused.root.kill()
    unused.stack.close()


def _inputs(runtime: Runtime, suite: Path, variables: Mapping[str, str]) -> object:
    # A runtime that was found damaged is installed again, under the same name.
    installed = runtime.path.stat().st_ctime_ns
    inherited = shell.clean_environment(), os.sched_getaffinity(0)
    return runtime, installed, suite, dict(variables), inherited


@contextmanager
def _start(runtime: Runtime, suite: Path, variables: Mapping[str, str]) -> Iterator[Process]:
    with processes.start(runtime, variables) as process:
        process.send(server.call_named, _FIRST_CALL, str(suite))
        yield process
