"""A process that calls functions on request, and forks copies of itself that do the same.

A request is a pickled function with its arguments, and the answer a pickled `Reply`. Forking from
a process that has already imported torch turns seconds of start-up into milliseconds.
"""

import contextlib
import ctypes
import functools
import os
import pickle
import pkgutil
import shutil
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ..places import WORKER, with_short_paths
from ..support.probes import children, descendants

PICKLE_PROTOCOL = 5
"""Fixed, because the two ends may be different versions of Python."""
ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER
_MOST_OUTPUT = 20_000

_connection: Connection
_own_children: set[int] = set()
"""The pids that this process forked. Any other child is an adopted orphan."""


class Reply(NamedTuple):
    value: Any = None
    error: str | None = None


class Failure(Exception):
    """An error that is reported by its text alone, without a traceback."""


def serve(connection: Connection) -> None:
    global _connection
    _connection = connection
    # A benchmark's own workers must not hold the socket open after their parent has crashed.
    os.register_at_fork(after_in_child=connection.close)
    os.set_inheritable(connection.fileno(), False)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            answer(receive())


def receive() -> "functools.partial[Any]":
    request = _connection.recv_bytes()
    try:
        function, arguments = pickle.loads(request)
    except Exception:
        # Its module does not import here. Calling this raises that error again, for the reply.
        return functools.partial(pickle.loads, request)
    return functools.partial(function, *arguments)


def pickled_reply(request: Callable[[], object]) -> bytes:
    """Runs a request and pickles its reply. A fork made by the request exits without replying."""
    asked = os.getpid()
    try:
        value = request()
        if os.getpid() != asked:
            _exit_as_python(SystemExit())
        return pickle.dumps(Reply(value), PICKLE_PROTOCOL)
    except BaseException as error:
        if os.getpid() != asked:
            _exit_as_python(error)
        return pickle.dumps(Reply(error=describe(error)), PICKLE_PROTOCOL)


def _exit_as_python(error: BaseException) -> NoReturn:
    code = (error.code or 0) if isinstance(error, SystemExit) else describe(error)
    try:
        if not isinstance(code, int):
            print(code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code if isinstance(code, int) else 1)


def end_of_output(file: Path) -> str:
    """The end of an output file. Only the end is read, since a program may print gigabytes."""
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - _MOST_OUTPUT))
        return stream.read(_MOST_OUTPUT).decode(errors="replace")


def answer(request: Callable[[], object]) -> None:
    reply = pickled_reply(request)
    sys.stdout.flush()
    sys.stderr.flush()
    _connection.send_bytes(reply)


def describe(error: BaseException) -> str:
    """The error's traceback without the harness's outer frames, or the text of a `Failure`."""
    if isinstance(error, Failure):
        return str(error)
    harness = (WORKER, "/asv_runner/", "importlib", "/timeit.py", "<timeit")
    trace = error.__traceback__
    while trace and any(part in trace.tb_frame.f_code.co_filename for part in harness):
        trace = trace.tb_next
    return with_short_paths("".join(traceback.format_exception(type(error), error, trace)))


def call_named(name: str, *arguments: Any) -> Any:
    return pkgutil.resolve_name(name)(*arguments)


def fork(scratch: str) -> int:
    """Forks a server on the socket whose descriptor follows the request. Returns its pid."""
    with socket.fromfd(_connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as channel:
        _, (descriptor,), _, _ = socket.recv_fds(channel, 1, 1)
    ctypes.CDLL(None).prctl(ADOPT_ORPHANS, 1, 0, 0, 0)
    _own_children.update(children(os.getpid()))
    if (pid := os.fork()) == 0:
        become_child(descriptor, Path(scratch))
    _own_children.add(pid)
    os.close(descriptor)
    os.setpgid(pid, pid)
    return pid


def reap(leader: int) -> int:
    """Waits for a child that was told to end, then for its group. Returns its exit code."""
    code = os.waitstatus_to_exitcode(os.waitpid(leader, 0)[1])
    _own_children.discard(leader)
    deadline = time.monotonic() + 0.5
    with contextlib.suppress(ChildProcessError, ProcessLookupError):
        while True:
            if time.monotonic() > deadline:
                os.killpg(leader, signal.SIGKILL)
            if not os.waitpid(-leader, os.WNOHANG)[0]:
                time.sleep(0.002)
    # A daemon leaves the process group, so the group's signal missed it.
    # An orphan in the group of a child that still runs, such as its meter's watcher, stays.
    while orphans := [p for p in children(os.getpid()) if _is_stray(p)]:
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    return code


def _is_stray(pid: int) -> bool:
    return _own_children.isdisjoint((pid, os.getpgid(pid)))


def become_child(descriptor: int, scratch: Path) -> NoReturn:
    try:
        output = os.open(scratch / "output", os.O_WRONLY | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.chdir(scratch)
        _own_children.clear()
        # When memory runs out, the kernel then kills a case and not the run.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
        serve(Connection(descriptor))
    finally:
        os._exit(0)


def end_session() -> None:
    """Kills every descendant, whatever its state. Called when the tool is gone or done."""

    def signal_all(*signals: int) -> bool:
        found, below = False, descendants(os.getpid())
        for entry in Path("/proc").glob("[0-9]*/stat"):
            pid = int(entry.parent.name)
            with contextlib.suppress(OSError):
                state, _, _, session = entry.read_text().rpartition(")")[2].split()[:4]
                if (int(session) == os.getpid() != pid or pid in below) and state != "Z":
                    found = True
                    for number in signals:
                        os.kill(pid, number)
        return found

    # SIGTERM first: multiprocessing's tracker survives it and removes shared memory.
    deadline = time.monotonic() + 1
    while signal_all(signal.SIGTERM, signal.SIGCONT) and time.monotonic() < deadline:
        time.sleep(0.01)
    signal_all(signal.SIGKILL)


def main(descriptor: int, scratch: str) -> NoReturn:
    try:
        serve(Connection(descriptor))
    finally:
        end_session()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)
