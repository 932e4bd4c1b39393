"""Copies a folder, with links in place of large entries, and forbids writing to the original."""

import contextlib
import itertools
import os
import shutil
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..serving import hooks
from . import libc, renaming

MOST_ENTRIES, MOST_COPIES, MOST_BYTES = 30_000, 5000, 200_000_000
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 0x2, 0x1FF0, 0x2000, 0x4000


def holds_tools(folder: Path) -> bool:
    """Whether it is `.git` or a virtual environment, which are large and get no output of a run."""
    return folder.name == ".git" or os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110


def mirror(folder: Path, copy: Path, spared: Sequence[Path]) -> Path | None:
    """Copies top down, small files first, and links what does not fit. Returns one such entry."""
    pending, files, linked = deque([(folder, copy)]), list[tuple[int, Path, Path]](), None
    room = MOST_ENTRIES
    while pending:
        source, target = pending.popleft()
        try:
            with os.scandir(source) as found:
                entries = [Path(entry) for entry in itertools.islice(found, room + 1)]
        except OSError:
            target.symlink_to(source)
            continue
        if len(entries) > room and source == folder:
            entries = list(source.iterdir())
        elif len(entries) > room:
            target.symlink_to(linked := source)
            continue
        room = max(0, room - len(entries))
        target.mkdir(parents=True)
        for entry in entries:
            new = target / entry.name
            if entry.is_symlink() and (real := Path(os.path.realpath(entry))).is_relative_to(
                folder
            ):
                new.symlink_to(copy / real.relative_to(folder))
            elif entry.is_file():
                files.append((entry.stat().st_size, entry, new))
            elif entry.is_dir() and not (holds_tools(entry) or entry in spared):
                pending.append((entry, new))
            else:
                new.symlink_to(entry)
    total = 0
    for count, (size, source, target) in enumerate(sorted(files)):
        total += size
        if count < MOST_COPIES and total <= MOST_BYTES and os.access(source, os.R_OK):
            shutil.copy2(source, target)
        else:
            target.symlink_to(linked := source)
    return linked


def link_the_rest(top: Path, start: Path, copy: Path) -> None:
    """Lets a run read what lies beside `start` and above it, up to `top`."""
    for folder in (folder for folder in start.parents if folder.is_relative_to(top)):
        for entry in folder.iterdir():
            with contextlib.suppress(FileExistsError):
                (copy / entry.relative_to(top)).symlink_to(entry)


def forbid_writing(folders: Sequence[Path], spared: Sequence[Path]) -> bool:
    """Forbids this process and its children to write in `folders`. False if Landlock is missing."""
    try:
        version = _landlock_version()
    except OSError:
        return False
    of_files = _WRITE_FILE | _TRUNCATE * (version >= 3)
    of_folders = of_files | _REMOVE_AND_MAKE | _REFER * (version >= 2)
    rules = libc.call("syscall", _CREATE_RULESET, struct.pack("Q", of_folders), 8, 0)
    # Landlock's rules can only allow, so every path outside `folders` is allowed.
    for path in *_beside(folders), *spared, Path("/dev"), Path("/proc"):
        with contextlib.suppress(OSError):
            handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            try:
                rule = struct.pack("=Qi", of_folders if path.is_dir() else of_files, handle)
                libc.call("syscall", _ADD_RULE, rules, 1, rule, 0)
            finally:
                os.close(handle)
    libc.call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    libc.call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)
    if version < 2:
        renaming.install()
        hooks.start_in_children(renaming, "install()")
    return True


def _landlock_version() -> int:
    return libc.call("syscall", _CREATE_RULESET, None, 0, 1)


def _beside(folders: Sequence[Path]) -> Iterator[Path]:
    above = {parent for folder in folders for parent in folder.parents}
    for parent in above:
        with contextlib.suppress(OSError):
            yield from set(parent.iterdir()) - above - set(folders)
