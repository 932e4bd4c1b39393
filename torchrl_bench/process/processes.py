"""Starts, forks, calls, pauses and ends benchmark processes. worker/serving/ answers in them."""

import contextlib
import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from typing_extensions import TypeVarTuple, Unpack

from ..base import paths, shell, store
from ..base.errors import DISK_FULL, OUT_OF_SPACE, BenchError
from ..environments.runtime import Runtime
from ..worker.serving import server
from ..worker.standalone import stand_in

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

START_TIMEOUT = 300
NO_ANSWER = "No answer within"
"""How the message of a timeout begins."""
_SECONDS_TO_END = 10
_NEARLY_FULL = 5_000_000
_SHARED_FULL = "Shared memory is full. Enlarge /dev/shm: in Docker, with --shm-size=1g."


class ProcessFailure(Exception):
    """A call raised, or its process died."""


class ProcessTimeout(ProcessFailure):
    pass


class ExtensionNeeded(Exception):
    """A process used the stand-in for the native extension, so its answer means nothing."""


class Process:
    """A process, and the process group that it leads."""

    def __init__(
        self,
        pid: int,
        channel: socket.socket,
        scratch: Path,
        parent: "Process | subprocess.Popen[bytes]",
    ):
        """A root has no parent of this class, so `parent` is then the root's own handle."""
        self.pid, self.scratch = pid, scratch
        self._channel, self._parent = channel, parent
        self._connection = Connection(os.dup(channel.fileno()))
        self.scratch_of_forks = scratch
        self._exit_code: int | None = None
        self._as_parent = threading.RLock()
        """A lock, because several threads may fork this process and end its children."""

    @property
    def has_ended(self) -> bool:
        return self._exit_code is not None

    def call(
        self,
        function: Callable[[Unpack[Arguments]], Result],
        *arguments: Unpack[Arguments],
        timeout: float = START_TIMEOUT,
    ) -> Result:
        """Runs a function of `worker/` in this process. Raises ProcessFailure."""
        self.send(function, *arguments)
        result: Result = self.receive(timeout)
        return result

    def call_named(self, name: str, *arguments: Any, timeout: float = START_TIMEOUT) -> Any:
        """Runs `module.function`, for a module that the tool itself cannot import."""
        return self.call(server.call_named, name, *arguments, timeout=timeout)

    def send(
        self, function: Callable[[Unpack[Arguments]], object], *arguments: Unpack[Arguments]
    ) -> None:
        request = pickle.dumps((function, arguments), server.PICKLE_PROTOCOL)
        # If the process is dead, `receive` says how it died.
        with contextlib.suppress(OSError):
            self._connection.send_bytes(request)

    def receive(self, timeout: float) -> Any:
        try:
            if not self._connection.poll(timeout):
                raise ProcessTimeout(f"{NO_ANSWER} {timeout:.0f} s: it hangs.")
            reply: server.Reply = pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            self._check_disk_space("")
            code = self._end()
            how = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
            message = f"{shell.tail(self.output(), 15)}\nThe process died ({how})."
            message += " It probably ran out of memory." * (code == -signal.SIGKILL)
            raise ProcessFailure(message.strip()) from None
        finally:
            if (self.scratch / stand_in.NOTE).exists():
                raise ExtensionNeeded
        if reply.error is not None:
            self._check_disk_space(reply.error)
            raise ProcessFailure(reply.error.strip())
        return reply.value

    def _check_disk_space(self, error: str) -> None:
        """Raises BenchError on a full disk, which kills a memmap and is not the commit's fault."""
        for disk, remedy in (self.scratch.parent, DISK_FULL), (Path("/dev/shm"), _SHARED_FULL):
            if disk.exists() and shutil.disk_usage(disk).free < _NEARLY_FULL:
                raise BenchError(f"{remedy}\nIt holds {disk}.")
        if re.search(OUT_OF_SPACE, error):
            remedy = _SHARED_FULL if re.search(r"shm|shared memory", error) else DISK_FULL
            raise BenchError(f"{remedy}\n{shell.tail(error, 1)}")

    def output(self) -> str:
        try:
            return server.end_of_output(self.scratch / "output")
        except FileNotFoundError:
            return ""

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    @contextmanager
    def fork(self) -> Iterator["Process"]:
        """Yields a fork with its own scratch folder. On exit, kills the fork and all it started."""
        scratch = _scratch(self.scratch_of_forks)
        ours, theirs = socket.socketpair()
        with self._as_parent:
            with theirs, contextlib.suppress(OSError):
                self.send(server.fork, str(scratch))
                socket.send_fds(self._channel, [b"."], [theirs.fileno()])
            child = Process(self.receive(START_TIMEOUT), ours, scratch, self)
        try:
            yield child
        finally:
            child._end()
            child._disconnect()
            shutil.rmtree(scratch, ignore_errors=True)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def _end(self) -> int:
        if isinstance(self._parent, subprocess.Popen):
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self._parent.wait(_SECONDS_TO_END)
            return 1
        if self._exit_code is None:
            self._exit_code = 1
            # SIGTERM spares multiprocessing's tracker, which then removes shared memory.
            self._signal(signal.SIGTERM)
            self.resume()
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            with contextlib.suppress(ProcessFailure, BenchError), self._parent._as_parent:
                self._exit_code = self._parent.call(server.reap, self.pid)
            self.kill()
        return self._exit_code or 0

    def _disconnect(self) -> None:
        self._connection.close()
        self._channel.close()


def _scratch(parent: Path | None) -> Path:
    # Names are short because multiprocessing puts sockets here, and their paths hold 107 bytes.
    scratch = Path(tempfile.mkdtemp(prefix="" if parent else "trb-", dir=parent))
    (scratch / "output").touch()
    return scratch


@contextmanager
def start(runtime: Runtime, extra_variables: Mapping[str, str]) -> Iterator[Process]:
    """Starts a root in a session of its own. If the tool dies, the root kills that session."""
    scratch = _scratch(None)
    variables = {
        "TORCHINDUCTOR_CACHE_DIR": str(store.folder("compiled", runtime.path.name, Path.touch)),
        **shell.clean_environment(),
        **runtime.variables(),
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": str(scratch),
        **extra_variables,
    }
    # The runtime's own path holds the packages that replace the environment's, so it must stay.
    search_paths = (found.get("PYTHONPATH") for found in (runtime.variables(), extra_variables))
    if search_path := os.pathsep.join(dict.fromkeys(filter(None, search_paths))):
        variables["PYTHONPATH"] = search_path
    bytecode = store.folder("compiled", "bytecode", Path.touch)
    ours, theirs = socket.socketpair()
    with theirs, (scratch / "output").open("ab") as output:
        process = subprocess.Popen(
            [runtime.python, paths.WORKER / "start.py", str(theirs.fileno()), scratch, bytecode],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[theirs.fileno()],
            cwd=scratch,
            env=variables,
            start_new_session=True,
        )
    root = Process(process.pid, ours, scratch, process)
    try:
        yield root
    finally:
        root._disconnect()
        try:
            process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        shutil.rmtree(scratch, ignore_errors=True)
