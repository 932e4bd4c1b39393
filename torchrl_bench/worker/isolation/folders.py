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
    """These folders and those that their links lead to, without any that lies in another."""
    found = {*starts, *_linked(starts)}
    return sorted(str(folder) for folder in found if found.isdisjoint(folder.parents))


def _linked(starts: Sequence[Path]) -> Iterator[Path]:
    """From the top down, and only so far, since a data set may have millions of files."""
    pending, seen, room = deque(starts), set(starts), _MOST_ENTRIES
    while pending and room > 0:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in itertools.islice(entries, _MOST_OF_A_FOLDER):
                room, path = room - 1, Path(entry)
                if entry.is_symlink():
                    path = Path(os.path.realpath(entry))
                    if not path.exists() or any(map(path.is_relative_to, _SYSTEM)):
                        continue
                    if (folder := path if path.is_dir() else path.parent) != Path("/"):
                        yield folder
                if entry.is_dir() and path not in seen and not holds_tools(path):
                    seen.add(path)
                    pending.append(path)
