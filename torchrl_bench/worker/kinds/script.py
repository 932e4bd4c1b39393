"""Times a script, or its marked block. Each run has a process of its own."""

import gc
import shlex
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from .. import handover, server, surroundings
from . import manifest, marked_block
from .benchmark import Benchmark, Host, Ready
from .manifest import Entry, Manifest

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
    return [manifest.entry(f"{file.stem}.py", file, timeout=_TIMEOUT, code=block, **axes)]


def find(suite: Manifest, entry: Entry, index: int) -> Benchmark:
    return _Script(suite)


class _Script(Benchmark):
    def __init__(self, suite: Manifest) -> None:
        self._call: Callable[[], object]
        self._suite = suite
        self._code, self._block = marked_block.compiled(Path(suite.path))

    def set_up(self, host: Host) -> Ready:
        if not host.timing:
            raise RuntimeError("A script can only be timed")

        def run(request: handover.Request) -> Any:
            mirror = surroundings.enter_mirror(self._suite.folder)
            try:
                return handover.in_fork(lambda finish: self._answer(host, request, finish))
            finally:
                shutil.rmtree(mirror, ignore_errors=True)

        handover.serve_here(host.ready(0, True), host.tear_down, run)
        return host.ready(0, True)

    def next_call(self) -> Callable[[], object]:
        return self._call

    def _answer(self, host: Host, request: handover.Request, finish: handover.Finish) -> NoReturn:
        """Runs the script up to what is timed, which the request then calls."""

        def at_block(block: Callable[[], object]) -> NoReturn:
            self._call = _once(block)
            surroundings.wait_for_gpu()
            host.ready(0, True)
            finish(request)

        def whole() -> None:
            _until_exit(lambda: exec(self._code, scope))
            # What Python does at its exit: it waits for the threads that are no daemons.
            threading._shutdown()  # type: ignore[attr-defined]

        scope = self._become_main()
        if not self._block:
            at_block(whole)
        scope[marked_block.HOOK] = at_block
        _until_exit(lambda: exec(self._code, scope))
        raise server.Failure(f"The script ended before `{marked_block.START}`.")

    def _become_main(self) -> dict[str, Any]:
        """Prepares for `python script.py arguments`, untimed. Returns the script's globals."""
        main = sys.modules["__main__"] = ModuleType("__main__")
        main.__file__ = self._suite.path
        sys.argv = [self._suite.path, *self._suite.arguments]
        sys.path.insert(0, str(Path(self._suite.path).parent))
        surroundings.seed()
        return vars(main)


def _until_exit(code: Callable[[], object]) -> None:
    try:
        code()
    except SystemExit as stop:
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
        surroundings.wait_for_gpu()

    return call
