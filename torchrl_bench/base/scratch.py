"""Temporary folders. If their process is killed, the next command removes them.

Each folder has a lock file beside it, which its process holds while it uses the folder.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _SUFFIX = "trb-scratch-", ".lock"


@contextmanager
def folder() -> Iterator[Path]:
    remove_abandoned()
    descriptor, name = tempfile.mkstemp(_SUFFIX, _PREFIX)
    path = Path(name).with_suffix("")
    try:
        # A file system without locks works too, but abandoned folders stay there.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        path.mkdir(0o700)
        yield path
    finally:
        _remove(Path(name))
        os.close(descriptor)


def remove_abandoned() -> None:
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):
            if lock.lstat().st_uid == os.geteuid():
                with lock.open("r+") as stream:
                    fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(lock)


def _remove(lock: Path) -> None:
    """Removes the folder and then its lock file, so that an interrupted removal is tried again."""
    shutil.rmtree(path := lock.with_suffix(""), ignore_errors=True)
    if not path.exists():
        lock.unlink(missing_ok=True)
