"""Files that the user names for output. They are written in place, as any Unix command does."""

import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path


def write(name: str | Path, text: str) -> None:
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    path.parent.mkdir(parents=True, exist_ok=True)
    sys.stdout.flush()
    with open(_descriptor(path) or path, "w", encoding="utf-8", errors="replace") as stream:  # noqa: PTH123
        stream.write(text)


def _descriptor(path: Path) -> int | None:
    """A copy of the one that the shell opened. Opening /dev/stdout again would empty its file."""
    named = re.findall(r"^/(?:dev|proc/self)/fd/(\d+)$", str(path))
    for descriptor in *map(int, named), 1, 2:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return os.dup(descriptor)
    return None


def clear(file: Path) -> None:
    """Leaves nothing of an earlier run's output, and raises OSError if it cannot be written."""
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
            # Its mode, its owner and its links stay.
            os.truncate(file, 0)
