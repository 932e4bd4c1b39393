"""Writes the output files that the user names. A failed write keeps the old content."""

import errno
import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path

from . import store

_FIXED_IN_PLACE = (errno.EACCES, errno.EBUSY, errno.EPERM, errno.EROFS)
"""Errors from replacing a file that is in a read-only folder, or is mounted into a container."""


def write(name: str | Path, text: str) -> None:
    """Writes text to a file, a pipe or a device."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    content = text.encode(errors="replace")
    sys.stdout.flush()
    if (descriptor := _descriptor(path)) or (path.exists() and not path.is_file()):
        # A reader such as `head` may leave early, which must not change the exit code.
        with suppress(BrokenPipeError), open(descriptor or path, "wb") as stream:  # noqa: PTH123
            stream.write(content)
    elif path.exists() and not _is_ordinary(path):
        _overwrite(path, content)
    else:
        try:
            store.write(path, text)
        except OSError as error:
            if error.errno not in _FIXED_IN_PLACE or not path.exists():
                raise
            _overwrite(path, content)


def _is_ordinary(file: Path) -> bool:
    """Whether the file can be replaced without losing an owner, hard link or write protection."""
    found = file.stat()
    return (found.st_nlink, found.st_uid) == (1, os.geteuid()) and os.access(file, os.W_OK)


def _overwrite(file: Path, content: bytes) -> None:
    """Writes in place and truncates last, so a full disk still has room for the old content."""

    def put(data: bytes) -> None:
        with file.open("r+b") as stream:
            stream.write(data)
            stream.truncate()

    old = file.read_bytes()
    try:
        put(content)
    except BaseException as error:
        with suppress(OSError):
            put(old)
        if isinstance(error, OSError):
            error.filename = str(file)
        raise


def _descriptor(path: Path) -> int | None:
    """A duplicate of the descriptor that the shell opened for `path`, if there is one.

    Opening /dev/stdout again would empty the file that it is redirected to.
    """
    named = re.findall(r"^/(?:dev|proc/self)/fd/(\d+)$", str(path))
    for descriptor in *map(int, named), 1, 2:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return os.dup(descriptor)
    return None


def clear(file: Path) -> None:
    """Removes or empties an earlier run's output. Raises OSError if the file cannot be written."""
    probe = file.with_name(f".{file.name}.{os.getpid()}")
    probe.touch()
    usual = probe.stat()
    probe.unlink()
    with suppress(FileNotFoundError):
        found = file.lstat()
        if (found.st_mode, found.st_nlink, found.st_uid) == (usual.st_mode, 1, usual.st_uid):
            file.unlink()
        elif descriptor := _descriptor(file):
            os.close(descriptor)
        elif stat.S_ISREG(mode := file.stat().st_mode) or stat.S_ISDIR(mode):
            # Emptying the file keeps its mode, its owner and its links.
            os.truncate(file, 0)
