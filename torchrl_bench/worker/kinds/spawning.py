"""Spares the workers that a user's set-up spawns the seconds that importing torch takes.

asv repeats a set-up before each call. Its workers come from a fork server: a copy of this process
from before the user's code, which holds what a spawned worker would import. They get their
arguments by pickle, as ever. A worker whose start or end may be part of a timing is
really spawned.
"""

import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from multiprocessing import connection, context, forkserver, popen_forkserver
from typing import Any, cast
from unittest.mock import patch

wanted = False
"""Whether this process times its case. A trace or a profile hooks into really spawned workers."""


class ForkServer:
    def __init__(self) -> None:
        self._used = self._unheard = False
        self._variables, self._owner = _variables(), os.getpid()
        self._served: list[popen_forkserver.Popen] = []
        self._server = cast(Any, forkserver.ForkServer())
        self._server._forkserver_address = address = tempfile.mktemp()
        alive, self._server._forkserver_alive_fd = os.pipe()
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            if (pid := os.fork()) == 0:
                try:
                    os.close(self._server._forkserver_alive_fd)
                    os.register_at_fork(after_in_child=_seed_once())
                    forkserver.main(listener.detach(), alive, [])
                finally:
                    os._exit(0)
        os.close(alive)
        self._server._forkserver_pid = self._pid = pid

    @property
    def pids(self) -> set[int]:
        return {self._pid}

    def first(
        self,
        set_up: Callable[[], object],
        tear_down: Callable[[], object],
        time: Callable[[Callable[[], object]], float],
    ) -> float:
        """The seconds of the first set-up, which also shows whether the server is of use."""
        seconds = time(lambda: self.during(set_up))
        # The set-up did not wait for its last worker, so a call may wait for that one's imports.
        if too_soon := self._unheard:
            tear_down()
        if too_soon or not self._used:
            self._stop()
        return time(set_up) if too_soon else seconds

    def during(self, set_up: Callable[[], object]) -> None:
        # A call has ended a worker, and the server's workers skip Python's own shutdown.
        if self._pid and any(worker.poll() is not None for worker in self._served):
            self._stop()
        if not self._pid:
            set_up()
            return
        spawn = context.SpawnProcess._Popen
        receive = connection.Connection._recv_bytes  # type: ignore[attr-defined]

        def start(process: Any) -> object:
            # Libraries read variables as they are imported.
            if _variables() != self._variables or os.getpid() != self._owner:
                return spawn(process)
            self._used = self._unheard = True
            with patch.object(forkserver, "connect_to_new_process", connect):
                self._served.append(worker := popen_forkserver.Popen(process))
            return worker

        def hear(*arguments: Any) -> object:
            message = receive(*arguments)
            self._unheard = False
            return message

        connect = self._server.connect_to_new_process
        with (
            patch.object(context.SpawnProcess, "_Popen", staticmethod(start)),
            patch.object(connection.Connection, "_recv_bytes", hear),
        ):
            set_up()
        self._served = [worker for worker in self._served if worker.poll() is None]

    def _stop(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        os.close(self._server._forkserver_alive_fd)
        self._pid = 0


def _variables() -> set[tuple[str, str]]:
    """Without one that TorchRL sets for each worker, and that only silences it."""
    return set(os.environ.items()) - {("PYTHONWARNINGS", "ignore")}


def server() -> ForkServer | None:
    """Call it before any code of the user's. CUDA may not survive the server's forks."""
    return ForkServer() if wanted and not sys.modules["torch"].cuda.is_available() else None


def _seed_once() -> Callable[[], None]:
    """Each spawned worker has random numbers of its own. What it forks in turn inherits them."""
    server = os.getpid()

    def seed() -> None:
        if os.getppid() == server:
            sys.modules["numpy"].random.seed()
            sys.modules["torch"].manual_seed(int.from_bytes(os.urandom(7), "big"))

    return seed
