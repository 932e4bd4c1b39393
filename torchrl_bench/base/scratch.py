"""Temporary folders that the next command removes if a kill has left them behind.

Beside each lies a lock file, which its process holds for as long as it lives.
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
        # A file system without locks still serves: there, nothing is found to be abandoned.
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
    """The lock goes last, so that a removal that was cut short is tried again."""
    shutil.rmtree(path := lock.with_suffix(""), ignore_errors=True)
    if not path.exists():
        lock.unlink(missing_ok=True)
