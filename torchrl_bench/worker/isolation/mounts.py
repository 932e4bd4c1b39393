"""Overlays on folders, in a mount namespace of this process's own. No data is copied for it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from . import libc

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000


def cover(folders: Sequence[str], scratch: Path, spared: Sequence[Path]) -> list[Path]:
    """Mounts an overlay on each folder, or raises OSError. Returns where changes are written."""
    options = _unshare()
    # Outside mounts, such as an automounter's, still appear here. Ours do not propagate out.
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
        # The kernel creates this folder without permissions, so only root could remove it.
        Path(handles[2], "work").chmod(0o700)
        if os.statvfs(folder).f_flag & os.ST_RDONLY:
            raise OSError(f"The overlay on {folder} is read-only")
    for path, handle in kept.items():
        libc.call("mount", handle.encode(), os.fsencode(path), None, _BIND, None)
    for handle in *kept.values(), *(each for handles in layers.values() for each in handles):
        os.close(int(Path(handle).name))
    return uppers


def _unshare() -> str:
    """Enters a new mount namespace, and returns the mount options for its overlays.

    Only with `redirect_dir`, which needs privileges, can a run rename an existing folder.
    """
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
    """A path to a folder that still works after a mount hides it, and has no comma or colon."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _check_for_mounts_below(folders: Sequence[str]) -> None:
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        name = re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), line.split()[1])
        if set(map(str, Path(os.fsdecode(name)).parents)).intersection(folders):
            raise OSError(f"An overlay would hide the mount {os.fsdecode(name)}")
