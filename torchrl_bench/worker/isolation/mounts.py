"""Overlays on folders, in a mount namespace of this process's own. No data is copied for it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from . import libc

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000


def cover(folders: Sequence[str], scratch: Path, spared: Sequence[Path]) -> list[Path]:
    """Returns the folders in `scratch` that receive the changes. Raises OSError if it cannot."""
    options = _unshare()
    # Mounts still arrive from outside, as an automounter's do, and none leaves.
    libc.call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
    _check_for_mounts_below(folders)
    kept = {path: _handle(path) for path in spared if any(map(path.is_relative_to, folders))}
    layers, uppers = {}, []
    for number, folder in enumerate(folders):
        upper, work = scratch / f"upper-{number}", scratch / f"work-{number}"
        upper.mkdir()
        upper.chmod(Path(folder).stat().st_mode | 0o700)
        work.mkdir()
        layers[folder] = _handle(Path(folder)), _handle(upper), _handle(work)
        uppers.append(upper)
    for folder, handles in layers.items():
        text = "lowerdir={},upperdir={},workdir={},".format(*handles) + options
        libc.call("mount", b"overlay", os.fsencode(folder), b"overlay", 0, text.encode())
        # The kernel makes it without permissions, and then only root could remove it.
        Path(handles[2], "work").chmod(0o700)
        if os.statvfs(folder).f_flag & os.ST_RDONLY:
            raise OSError(f"The overlay on {folder} is read-only")
    for path, handle in kept.items():
        libc.call("mount", handle.encode(), os.fsencode(path), None, _BIND, None)
    for handle in *kept.values(), *(each for handles in layers.values() for each in handles):
        os.close(int(Path(handle).name))
    return uppers


def _unshare() -> str:
    """Returns the overlay's options. Only with the first can a run rename an existing folder."""
    try:
        libc.call("unshare", _NEW_MOUNTS)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        libc.call("unshare", _NEW_USERS | _NEW_MOUNTS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        return "userxattr"
    return "redirect_dir=on"


def _handle(path: Path) -> str:
    """A name for a folder that outlasts a mount above it, and has no comma or colon."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _check_for_mounts_below(folders: Sequence[str]) -> None:
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        name = re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), line.split()[1])
        if set(map(str, Path(os.fsdecode(name)).parents)).intersection(folders):
            raise OSError(f"An overlay would hide the mount {os.fsdecode(name)}")
