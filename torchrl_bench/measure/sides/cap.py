"""The cap on time and memory for a case that runs at another size than its own.

`process_pair.worker_for` holds every such process to it, so a size can never exhaust the machine.
"""

import functools
import os
import re
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...base import limits
from ...base.errors import BenchError
from ...process.processes import NO_ANSWER, Process
from ...worker.support.probes import descendants
from .cores import divide

CALL_SECONDS, SET_UP_SECONDS = 0.5, 3
"""The longest call and set-up of a size that fits. The case's timeout ends a hang."""
_MOST_BYTES = 3e9
_SHARE_OF_FREE = 0.6
_PLANNED_SHARE = 0.4
"""The share of the cap that a size may plan to use. A heap keeps freed memory, beyond its peak."""
_UNTOUCHED = 256 << 20
"""Address space for the heap's padding and for threads' stacks, most of which is never used."""
_LEAST_FREE = 2e8
_POLL_SECONDS = 0.1
_OVER = "It went over the cap"
_EXCEEDED = re.compile(
    rf"{_OVER}|{NO_ANSWER}|MemoryError|(can't|Cannot) allocate memory|bad_alloc|out of memory"
)
_free = functools.cache(limits.read)
_jobs = 0


def share_among(jobs: int) -> None:
    """Lowers the cap if --jobs runs more pairs at once than the default does."""
    global _jobs
    _jobs = jobs


def memory() -> float:
    """The bytes that one case may add, with its workers and files, while all lanes run pairs."""
    processes = 2 * max(_jobs, len(divide(_free()).single))
    return min(_MOST_BYTES, _SHARE_OF_FREE * _free().memory / processes)


def load(call: float, set_up: float, peak: float) -> float:
    """The call's, set-up's or peak's share of its limit, whichever is most. A size fits up to 1."""
    return max(call / CALL_SECONDS, set_up / SET_UP_SECONDS, peak / (_PLANNED_SHARE * memory()))


def exceeded(error: str) -> bool:
    """Whether a process failed for lack of time or memory."""
    return bool(_EXCEEDED.search(error))


@contextmanager
def holding(worker: Process, cuda: bool = False) -> Iterator[None]:
    """Keeps a new process within the cap. Raises BenchError if the machine itself runs short.

    The kernel refuses a sudden allocation. A thread watches what that limit does not cover: the
    sum over workers, shared memory, and files such as a memmap's.
    """
    start, done, is_short = _held(worker.pid), threading.Event(), threading.Event()
    # CUDA maps far more than it uses.
    if not cuda:
        with suppress(OSError, ValueError):
            most = int(_status(worker.pid, "VmData") + memory() + _UNTOUCHED)
            resource.prlimit(worker.pid, resource.RLIMIT_DATA, (most, most))

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            # Each fork begins with the pages of its template.
            added = sum(max(0, _held(p) - start) for p in (worker.pid, *descendants(worker.pid)))
            if added + _on_disk(worker.scratch) > memory():
                with suppress(OSError), (worker.scratch / "output").open("a") as output:
                    output.write(f"\n{_OVER} of {memory() / 1e6:,.0f} MB, in memory and files.\n")
            elif limits.read().memory < _LEAST_FREE:
                is_short.set()
            else:
                continue
            return worker.kill()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    if is_short.is_set():
        raise BenchError(
            "The machine ran short of memory while a case ran at a large size. Close other "
            "programs, or give fewer --jobs."
        )


def _status(pid: int, field: str) -> int:
    with suppress(OSError):
        found = re.findall(rf"(?:{field}):\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        return 1024 * sum(map(int, found))
    return 0


def _held(pid: int) -> int:
    return _status(pid, "RssAnon|RssShmem")


def _on_disk(folder: Path) -> int:
    """Counts blocks, since a memmap's file is sparse until it is written."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += 512 * Path(parent, name).lstat().st_blocks
    return total
