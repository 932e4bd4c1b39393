"""Times a script, or its marked block. Each run has a process of its own."""

import atexit
import gc
import multiprocessing.util
import os
import shlex
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import isolation
from ..instruments import leaks, surroundings
from ..serving import handover, server
from ..support import gpus
from . import manifest, marked_block, usage
from .benchmark import Benchmark, Host, Ready
from .manifest import Entry, Manifest
from .usage import KEPT, Usage

_TIMEOUT = 3600


def listing(suite: Manifest) -> list[Entry]:
    file = Path(suite.path)
    try:
        _, block = marked_block.compiled(file)
    except (marked_block.MarkerError, SyntaxError) as error:
        raise server.Failure(str(error)) from None
    typed = repr(shlex.join(suite.arguments))
    axes: dict[str, Any] = (
        {"params": [[typed]], "param_names": ["arguments"]} if suite.arguments else {}
    )
    timeout = suite.timeout or _TIMEOUT
    return [manifest.entry(f"{file.stem}.py", file, timeout=timeout, code=block, **axes)]


def find(suite: Manifest, entry: Entry, index: int, view: isolation.View) -> Benchmark:
    return _Script(suite)


class _Script(Benchmark):
    def __init__(self, suite: Manifest) -> None:
        self._call: Callable[[], object]
        self._suite, self._last_run = suite, Usage({}, cuda=False)
        self._code, self._block = marked_block.compiled(Path(suite.path))

    def set_up(self, host: Host) -> Ready:
        if not host.timing:
            raise RuntimeError("A script can only be timed")

        def run(request: handover.Request) -> Any:
            if getattr(request, "func", None) is host.usage:
                return self._last_run
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                answer, self._last_run = handover.in_fork(
                    lambda finish: self._answer(host, request, finish, Path(scratch))
                )
            return answer

        handover.serve_here(host.ready(0, True), host.tear_down, run)
        return host.ready(0, True)

    def next_call(self) -> Callable[[], object]:
        return self._call

    def _answer(
        self, host: Host, request: handover.Request, finish: handover.Finish, scratch: Path
    ) -> None:
        """Runs the script up to what is timed, which the request then calls."""

        def answer_and_usage() -> tuple[Any, Usage]:
            before = leaks.levels()
            answer, used = request(), usage.read(meter)
            for name, start, end in zip(leaks.LEAKS, before, leaks.levels(), strict=True):
                used.figures[KEPT + name] = max(0, end - start)
            return answer, used

        def at_block(block: Callable[[], object]) -> None:
            if os.getpid() != pid:
                # A fork that the script made runs the block untimed.
                block()
                return
            self._call = _once(block)
            gpus.wait()
            host.ready(0, True)
            finish(answer_and_usage)

        def whole() -> None:
            _until_exit(lambda: exec(self._code, scope))
            _as_python_exits()

        view = isolation.enter(self._suite.shielded, self._suite.folder, scratch)
        os.chdir(view.of(self._suite.folder))
        pid, scope = os.getpid(), self._become_main(view.of(self._suite.path))
        meter = usage.start_meter(share=usage.SHARE_WHILE_TIMED)
        if not self._block:
            at_block(whole)
        scope[marked_block.HOOK] = at_block
        _until_exit(lambda: exec(self._code, scope))
        if os.getpid() == pid:
            raise server.Failure(f"The script ended before `{marked_block.START}`.")

    def _become_main(self, file: Path) -> dict[str, Any]:
        """Prepares for `python script.py arguments`, untimed. Returns the script's globals."""
        main = sys.modules["__main__"] = ModuleType("__main__")
        main.__file__ = str(file)
        sys.argv = [str(file), *self._suite.arguments]
        sys.path.insert(0, str(file.parent))
        atexit._clear()
        surroundings.seed()
        return vars(main)


def _as_python_exits() -> None:
    """Waits for the threads and processes that are no daemons, and calls the exit handlers."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    multiprocessing.util._exit_function()  # type: ignore[attr-defined]


def _until_exit(code: Callable[[], object]) -> None:
    pid = os.getpid()
    try:
        code()
    except SystemExit as stop:
        if os.getpid() != pid:
            raise
        if stop.code not in (0, None):
            raise server.Failure(f"The script called sys.exit({stop.code!r}).") from None


def _once(block: Callable[[], object]) -> Callable[[], None]:
    pending = [block]

    def call() -> None:
        if not pending:
            raise server.Failure("A script runs only once in a process.")
        # A whole program pays for its garbage.
        gc.enable()
        _until_exit(pending.pop())
        gpus.wait()

    return call
