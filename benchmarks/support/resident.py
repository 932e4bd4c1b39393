"""The memory of this process and its workers, without what they inherited. Linux and glibc."""

import ctypes
import gc
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .probes import descendants, heap_reader
from .skips import Skip

_MMAP_THRESHOLD, _TRIM_THRESHOLD = -3, -1
_DEFAULT_THRESHOLD = 128 << 10


def _libc() -> Any:
    return ctypes.CDLL(None)


def _read(pid: int, file: str) -> dict[str, int]:
    text = Path(f"/proc/{pid}/{file}").read_text()
    return {name: 1024 * int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", text)}


def require_support(*_: Any) -> None:
    """Skips on a C library or a kernel, such as gVisor, that lacks what the meter reads."""
    if not all(hasattr(_libc(), name) for name in ("mallinfo", "mallopt", "malloc_trim")):
        raise Skip("measuring memory needs glibc")
    pid = os.getpid()
    try:
        Path(f"/proc/{pid}/clear_refs").write_text("5")
        Path(f"/proc/{pid}/task/{pid}/children").read_text()
        known = _read(pid, "status") | _read(pid, "smaps_rollup")
    except OSError as error:
        raise Skip(f"this kernel cannot measure memory: {error}") from None
    if missing := {"RssAnon", "VmHWM", "VmRSS", "Pss_Shmem"} - known.keys():
        raise Skip(f"this kernel cannot measure memory: /proc lacks {', '.join(sorted(missing))}")


def _return_blocks_above(size: int) -> None:
    _libc().mallopt(_MMAP_THRESHOLD, size)
    _libc().mallopt(_TRIM_THRESHOLD, size)


@contextmanager
def metering(device: str) -> Iterator["Meter"]:
    require_support()
    # Large blocks then go back to the kernel when freed, whatever the process did before.
    _return_blocks_above(64 << 10)
    try:
        with tempfile.TemporaryDirectory() as notes:
            yield Meter(Path(notes), device)
    finally:
        _return_blocks_above(_DEFAULT_THRESHOLD)


def note_start(notes: Path) -> None:
    """Records this process's memory as its baseline. A forked worker does so by itself."""
    if notes.exists():
        (notes / str(os.getpid())).write_text(str(_read(os.getpid(), "status")["RssAnon"]))


def note_gpu_memory(notes: Path) -> None:
    """Records a worker's CUDA allocator for the meter, which cannot read it from outside."""
    sizes = torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
    (notes / f"{os.getpid()}.gpu").write_text(json.dumps(sizes))


class Meter:
    """Measures memory from the moment it is made. `notes` is an empty folder."""

    def __init__(self, notes: Path, device: str) -> None:
        self.notes, self._cuda, self._pid = notes, device == "cuda", os.getpid()
        self._libc, self._heap = _libc(), heap_reader()
        self._tidy()
        self._on_gpu_before = torch.cuda.memory_allocated() if self._cuda else 0
        note_start(notes)
        os.register_at_fork(after_in_child=partial(note_start, notes))

    def _tidy(self) -> None:
        gc.collect()
        self._libc.malloc_trim(0)

    def _on_gpu(self) -> tuple[int, int]:
        """What the CUDA allocators of this process and its workers hold, and the most they held."""
        if not self._cuda:
            return 0, 0
        own = torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
        files = [self.notes / f"{pid}.gpu" for pid in descendants(self._pid)]
        workers = [json.loads(file.read_text()) for file in files if file.exists()]
        now, most = (sum(sizes) - self._on_gpu_before for sizes in zip(own, *workers, strict=True))
        return now, most

    def _processes(self) -> list[int]:
        return [self._pid, *descendants(self._pid)]

    def _held(self, pid: int) -> int:
        note = self.notes / str(pid)
        inherited = int(note.read_text()) if note.exists() else 0
        return _read(pid, "status").get("RssAnon", 0) - inherited + self._shared(pid)

    def _shared(self, pid: int) -> int:
        """A process's part of the shared memory, in bytes, so that a sum counts it once."""
        return _read(pid, "smaps_rollup").get("Pss_Shmem", 0)

    def forget_peaks(self) -> None:
        self._tidy()
        for pid in self._processes():
            Path(f"/proc/{pid}/clear_refs").write_text("5")
        if self._cuda:
            torch.cuda.reset_peak_memory_stats()

    def peak(self) -> int:
        """The sum of each process's peak, host and GPU, in bytes."""
        total = self._on_gpu()[1]
        for pid in self._processes():
            status = _read(pid, "status")
            total += self._held(pid) + status.get("VmHWM", 0) - status.get("VmRSS", 0)
        return max(0, int(total))

    def in_use(self) -> int:
        """Bytes in use: exact for this process's heap and GPU, and to the page for workers."""
        own = self._heap()
        workers = sum(map(self._held, descendants(self._pid)))
        return int(own + self._shared(self._pid) + self._on_gpu()[0] + workers)
