"""Keeps the cache within its size limit, without removing a folder that some process is using.

Each folder has a note file in `usage/`. The note holds the folder's size and when that was counted.
Its modification time is the last use, and a shared lock on it marks the folder as in use. Folders
without a note are not ours, and are never removed.
"""

import fcntl
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from . import paths

_HELD_OF_A_KIND = 16
"""A process locks only its latest folders of a kind, so a long run's old builds can be removed."""
GROWING = ("compiled", "mirrors", "traces")
_held: dict[str, dict[Path, IO[str]]] = {}


def staging(folder: Path) -> Path:
    return folder.with_name(f".partial-{folder.name}")


def hold(kind: str, name: str) -> None:
    """Marks a folder as in use by this process."""
    note, held = paths.cache("usage", kind, name), _held.setdefault(kind, {})
    note.parent.mkdir(parents=True, exist_ok=True)
    # Opened for reading too, because a shared lock on NFS requires that.
    stream = note.open("a+")
    fcntl.flock(stream, fcntl.LOCK_SH)
    note.touch()
    if earlier := held.pop(note, None):
        earlier.close()
    held[note] = stream
    if len(held) > _HELD_OF_A_KIND:
        held.pop(next(iter(held))).close()


def _folder(note: Path) -> Path:
    return note.parents[2] / note.parent.name / note.name


def last_used(kind: str) -> Path | None:
    notes = (note for note in paths.cache("usage", kind).glob("*") if _folder(note).is_dir())
    newest = max(notes, key=lambda note: note.stat().st_mtime, default=None)
    return newest and _folder(newest)


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_size
    return total


def _size(note: Path, oldest_count: float) -> int:
    folder = _folder(note)
    if not folder.is_dir():
        return _bytes_in(staging(folder))
    known, _, counted = note.read_bytes().partition(b" ")
    is_recent = counted.isdigit() and 0 <= time.time() - int(counted) < oldest_count
    if known.isdigit() and (note.parent.name not in GROWING or is_recent):
        return int(known)
    size, used = _bytes_in(folder), note.stat().st_mtime
    # A full disk must not stop the cleaning.
    with suppress(OSError):
        note.write_text(f"{size} {int(time.time())}")
        os.utime(note, (used, used))
    return size


def _remove(note: Path) -> bool:
    folder = _folder(note)
    with note.open("a") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        shutil.rmtree(staging(folder), ignore_errors=True)
        # Rename first, so that a kill leaves no half-deleted folder under the real name.
        with suppress(FileNotFoundError):
            folder.rename(staging(folder))
        shutil.rmtree(staging(folder), ignore_errors=True)
        paths.cache("seals", note.parent.name, note.name).unlink(missing_ok=True)
        stream.truncate(0)
    return True


def remove_old_files(kind: str, seconds: float) -> None:
    """Removes the cache files of a kind that were not written or touched in the last `seconds`."""
    for parent, _, names in os.walk(paths.cache(kind), topdown=False):
        for file in (Path(parent, name) for name in names):
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > seconds:
                    file.unlink()
                    # rmdir fails until the folder's last file is gone.
                    file.parent.rmdir()


def trim(bound: float, oldest_count: float = 0) -> tuple[int, int]:
    """Removes the least recently used folders. Returns the bytes freed and the bytes left.

    A growing folder is not counted again for `oldest_count` seconds.
    """
    notes = sorted(paths.cache("usage").glob("*/*"), key=lambda note: note.stat().st_mtime)
    sizes = {note: _size(note, oldest_count) for note in notes}
    left = before = sum(sizes.values())
    for note, size in sizes.items():
        exists = _folder(note).exists() or staging(_folder(note)).exists()
        if exists and (left > bound or not bound) and _remove(note):
            left -= size
    return before - left, left
