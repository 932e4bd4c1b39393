"""The memory of this process and its workers, without what they inherited.

The tool's worker/support/ has a link to this file, so that users' cases are measured alike.
"""

import ctypes
import gc
import json
import os
import re
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from . import gpus
from .probes import children, descendants, heap_reader

_MMAP_THRESHOLD, _TRIM_THRESHOLD = -3, -1
_DEFAULT_THRESHOLD = 128 << 10
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER
_FORKED_WITHOUT_EXEC = 0x40
_SHORTEST_PAUSE = 0.001
USUAL_SHARE = 0.25
"""Of a core, for the watch over the workers."""


def _read(pid: int, file: str) -> dict[str, int]:
    """Empty for a process that has ended."""
    try:
        text = Path(f"/proc/{pid}/{file}").read_text(errors="replace")
    except OSError:
        return {}
    return {name: 1024 * int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", text)}


def _private(status: dict[str, int]) -> int:
    """gVisor has only the total."""
    return status.get("RssAnon", status.get("VmRSS", 0))


def lack() -> str:
    """What the C library or the kernel, such as gVisor, lacks for an exact figure."""
    if not all(hasattr(ctypes.CDLL(None), name) for name in ("mallinfo", "mallopt", "malloc_trim")):
        return "measuring memory needs glibc"
    pid = os.getpid()
    try:
        Path(f"/proc/{pid}/clear_refs").write_text("5")
        Path(f"/proc/{pid}/task/{pid}/children").read_text()
    except OSError as error:
        return f"this kernel cannot measure memory: {error}"
    known = _read(pid, "status") | _read(pid, "smaps_rollup")
    missing = sorted({"RssAnon", "VmHWM", "VmRSS", "Pss_Shmem"} - known.keys())
    return f"this kernel cannot measure memory: /proc lacks {', '.join(missing)}" if missing else ""


@contextmanager
def returning_freed_blocks() -> Iterator[None]:
    """Large blocks go back to the kernel when freed, whatever the process did before."""

    def above(size: int) -> None:
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, size)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, size)

    above(64 << 10)
    try:
        yield
    finally:
        above(_DEFAULT_THRESHOLD)


def note_start(notes: Path) -> None:
    """Records this process's memory as its baseline. A forked worker does so by itself."""
    with suppress(FileNotFoundError):
        baseline = _private(_read(os.getpid(), "status")), _is_fork(os.getpid())
        (notes / str(os.getpid())).write_text(json.dumps(baseline))


def note_gpu_memory(notes: Path) -> None:
    """Records a worker's CUDA allocator for the meter, which cannot read it from outside."""
    (notes / f"{os.getpid()}.gpu").write_text(json.dumps([gpus.held(), gpus.most_held()]))


def _is_fork(pid: int) -> bool:
    flags = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[6]
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


class _Watcher:
    """A process that keeps the highest of its readings, since a worker's peak ends with the worker.

    It is no descendant, so nothing takes it for a worker. It uses at most `share` of a core.
    """

    def __init__(self, read: Callable[[], int], share: float) -> None:
        self._channel, theirs = socket.socketpair()
        if (middle := os.fork()) == 0:
            try:
                # No handler of the case's, or of a profiler's, may run there.
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGTERM})
                if os.fork() == 0:
                    self._watch(theirs, read, share)
            finally:
                os._exit(0)
        theirs.close()
        os.waitpid(middle, 0)
        self._channel.recv(1)

    @staticmethod
    def _watch(channel: socket.socket, read: Callable[[], int], share: float) -> None:
        sys.settrace(None)
        sys.setprofile(None)
        gc.disable()
        # A worker may wait for the end of a pipe that this process would hold open.
        os.closerange(0, channel.fileno())
        os.closerange(channel.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        stop = select.poll()
        stop.register(channel, select.POLLIN)
        most, pause, used = read(), _SHORTEST_PAUSE, time.thread_time()
        channel.send(b".")
        while not stop.poll(1000 * pause):
            most = max(most, read())
            before, used = used, time.thread_time()
            pause = max(_SHORTEST_PAUSE, (used - before) / share)
        channel.recv(1)
        channel.send(str(most).encode())

    def stop(self) -> int:
        """Returns once the process is gone, so that its end disturbs nothing."""
        with self._channel, self._channel.makefile("rb") as answer:
            self._channel.send(b".")
            return int(answer.read())


class Meter:
    """Measures memory from the moment it is made. `notes` is an empty folder.

    The processes in `starters` only start workers: they do not count, and those count in full.
    """

    def __init__(self, notes: Path, starters: Set[int] = frozenset()) -> None:
        self.notes, self._starters, self._pid = notes, starters, os.getpid()
        self._libc, self._heap = ctypes.CDLL(None), heap_reader()
        self._watcher: _Watcher | None = None
        self._watched, self._has_marks = 0, True
        self._tidy()
        self._on_gpu_before = gpus.held()
        note_start(notes)
        os.register_at_fork(after_in_child=partial(note_start, notes))

    def _tidy(self) -> None:
        gc.collect()
        if hasattr(self._libc, "malloc_trim"):
            self._libc.malloc_trim(0)

    def _on_gpu(self) -> tuple[int, int]:
        """What the CUDA allocators of this process and its workers hold, and the most they held."""
        own = gpus.held(), gpus.most_held()
        files = [self.notes / f"{pid}.gpu" for pid in descendants(self._pid)]
        workers = [json.loads(file.read_text()) for file in files if file.exists()]
        now, most = (sum(sizes) - self._on_gpu_before for sizes in zip(own, *workers, strict=True))
        return now, most

    def _each(self, pid: int, of_parent: int = 0) -> Iterator[tuple[int, int, int]]:
        """For this process and each below it: the pid, the private bytes, and their peak."""
        private = 0
        # A worker may end meanwhile, or be writing its note.
        with suppress(OSError, ValueError):
            if pid not in self._starters and "VmRSS" in (status := _read(pid, "status")):
                private = _private(status)
                held = private - self._inherited(pid, of_parent)
                # A mark that was not reset may be from before the meter.
                fallen = status.get("VmHWM", 0) - status["VmRSS"] if self._has_marks else 0
                yield pid, held, held + max(0, fallen)
        with suppress(OSError):
            for child in children(pid):
                yield from self._each(child, private)

    def _inherited(self, pid: int, of_parent: int) -> int:
        is_fork, note = _is_fork(pid), self.notes / str(pid)
        if not note.exists():
            return of_parent * is_fork
        size, was_fork = json.loads(note.read_text())
        # A fork that has since become another program has kept nothing.
        return int(size) if is_fork == was_fork else 0

    def _shared(self, pid: int) -> int:
        """A process's part of the shared memory, in bytes, so that a sum counts it once."""
        return _read(pid, "smaps_rollup").get("Pss_Shmem", 0)

    def forget_peaks(self, share: float = USUAL_SHARE) -> None:
        self.stop_watching()
        self._tidy()
        try:
            for pid, _, _ in self._each(self._pid):
                Path(f"/proc/{pid}/clear_refs").write_text("5")
        except OSError:
            self._has_marks = False
        gpus.forget_peaks()
        self._watched = 0
        self.watch(share)

    def watch(self, share: float) -> None:
        """Follows the workers, with up to this share of a core."""
        self.stop_watching()
        self._watcher = _Watcher(lambda: sum(most for *_, most in self._each(self._pid)), share)
        # A worker whose parent ends would otherwise be lost from sight.
        self._libc.prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)

    def stop_watching(self) -> None:
        """From now on, a worker counts only if it lives until `peak`."""
        if self._watcher:
            self._libc.prctl(_ADOPT_ORPHANS, 0, 0, 0, 0)
            self._watched, self._watcher = max(self._watched, self._watcher.stop()), None

    def peak(self) -> int:
        """The sum of the peaks of the processes that lived together, host and GPU, in bytes."""
        self.stop_watching()
        living = sum(most + self._shared(pid) for pid, _, most in self._each(self._pid))
        return max(0, max(living, self._watched) + self._on_gpu()[1])

    def in_use(self) -> int:
        """Bytes in use: exact for this process's heap and GPU, and to the page for workers."""
        own = self._heap() + self._shared(self._pid) + self._on_gpu()[0]
        workers = (found for child in children(self._pid) for found in self._each(child))
        return own + sum(held + self._shared(pid) for pid, held, _ in workers)
