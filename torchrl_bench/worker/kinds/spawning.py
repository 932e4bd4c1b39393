"""Saves the workers that a user's set-up spawns from importing torch, which takes seconds.

asv repeats a set-up before each call, so its workers come from a fork server instead. The server
is a copy of this process from before the user's code ran, with the imports that a spawned worker
needs. Workers still get their arguments by pickle. A worker whose start or end may be timed is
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
"""Whether to use the server, as a timing does. A trace or profile needs really spawned workers."""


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
        self._server._forkserver_pid = self.pid = pid

    def first(
        self,
        set_up: Callable[[], object],
        tear_down: Callable[[], object],
        time: Callable[[Callable[[], object]], float],
    ) -> float:
        """Runs the first set-up and returns its seconds. Stops the server if it is of no use."""
        seconds = time(lambda: self.during(set_up))
        # The set-up did not wait for its last worker, so a call may wait for that one's imports.
        if too_soon := self._unheard:
            tear_down()
        if too_soon or not self._used:
            self._stop()
        return time(set_up) if too_soon else seconds

    def during(self, set_up: Callable[[], object]) -> None:
        # If a call ended a worker, its exit is timed. The server's workers skip Python's shutdown.
        if self.pid and any(worker.poll() is not None for worker in self._served):
            self._stop()
        if not self.pid:
            set_up()
            return
        spawn = context.SpawnProcess._Popen
        receive = connection.Connection._recv_bytes  # type: ignore[attr-defined]

        def start(process: Any) -> object:
            # Libraries read environment variables on import, so a change needs a real spawn.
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
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self._server._forkserver_alive_fd)
        self.pid = 0


def _variables() -> set[tuple[str, str]]:
    """The environment, without a variable that TorchRL sets only to silence its workers."""
    return set(os.environ.items()) - {("PYTHONWARNINGS", "ignore")}


def server() -> ForkServer | None:
    """A fork server, or None if unwanted or if CUDA is available, which may not survive a fork.

    Call it before any of the user's code runs.
    """
    return ForkServer() if wanted and not sys.modules["torch"].cuda.is_available() else None


def _seed_once() -> Callable[[], None]:
    """A fork hook that seeds each worker afresh, as a spawn would, but not a worker's forks."""
    server = os.getpid()

    def seed() -> None:
        if os.getppid() == server:
            sys.modules["numpy"].random.seed()
            sys.modules["torch"].manual_seed(int.from_bytes(os.urandom(7), "big"))

    return seed
