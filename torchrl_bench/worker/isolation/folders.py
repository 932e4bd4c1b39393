"""Which folders hold the files that a user's code can reach by a relative path."""

import itertools
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from .copying import holds_tools

_MOST_ENTRIES, _MOST_OF_A_FOLDER = 100_000, 5000
_SYSTEM = ("/dev", "/proc", "/sys", "/run")


def outermost(starts: Sequence[Path]) -> list[str]:
    """These folders, their repositories and their links' targets, less any that lies in another."""
    above = (folder for start in starts for folder in start.parents if folder != Path.home())
    found = {*starts, *_linked(starts), *(f for f in above if (f / ".git").exists())}
    return sorted(str(folder) for folder in found if found.isdisjoint(folder.parents))


def has_foreign_entries(starts: Sequence[Path]) -> bool:
    """Whether the user may write to an entry of another owner or group.

    An overlay in a user namespace cannot, since the namespace maps only one user and one group.
    """
    own = os.geteuid(), os.getegid()
    for path in *starts, *_entries(starts):
        with suppress(OSError):
            if ((found := path.stat()).st_uid, found.st_gid) != own and os.access(path, os.W_OK):
                return True
    return False


def _linked(starts: Sequence[Path]) -> Iterator[Path]:
    for path in (Path(os.path.realpath(entry)) for entry in _entries(starts) if entry.is_symlink()):
        if (folder := path if path.is_dir() else path.parent) != Path("/"):
            yield folder


def _entries(starts: Sequence[Path]) -> Iterator[Path]:
    """Lists entries top down, up to a limit, since a data set may have millions of files."""
    pending, seen, room = deque(starts), set(starts), _MOST_ENTRIES
    while pending and room > 0:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in itertools.islice(entries, _MOST_OF_A_FOLDER):
                room, path = room - 1, Path(entry)
                if entry.is_symlink():
                    path = Path(os.path.realpath(entry))
                    if not path.exists() or any(map(path.is_relative_to, _SYSTEM)):
                        continue
                yield Path(entry)
                if entry.is_dir() and path not in seen and not holds_tools(path):
                    seen.add(path)
                    pending.append(path)
