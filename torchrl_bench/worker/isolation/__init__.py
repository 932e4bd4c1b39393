"""Keeps what a user's code writes away from the user's files. Each run sees them as they are.

Where the kernel allows it, their folders get an overlay that only this process and its children
see. Elsewhere, as in a default Docker container, the code starts in a copy, and cannot write to
the originals.
"""

import functools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..serving import handover, server
from . import copying, mounts, network
from .folders import has_foreign_entries

_TOOLS_OWN = [Path(tempfile.gettempdir())]
"""The root process's scratch folder, which holds those of all its forks."""
_TOOLS_OWN += map(Path, filter(None, [os.environ.get("TORCHINDUCTOR_CACHE_DIR")]))


class View(NamedTuple):
    """How this process sees the user's files."""

    folder: Path
    stand_in: Path
    """Where this process finds `folder`: the same path under an overlay, or else a copy."""
    changes: Sequence[Path] = ()
    """The folders that receive the writes: an overlay's upper layers, or the copy."""

    def of(self, path: str | Path) -> Path:
        inside = Path(path).is_relative_to(self.folder)
        return self.stand_in / Path(path).relative_to(self.folder) if inside else Path(path)

    def write_times(self) -> dict[Path, int]:
        """Two readings differ if anything was written between them."""
        entries = (entry for folder in self.changes for entry in folder.rglob("*"))
        return {entry: entry.lstat().st_mtime_ns for entry in entries}


@functools.cache
def has_overlays(*folders: str) -> bool:
    """Whether overlays work on these folders. Later forks inherit the cached answer.

    It tries them in a fork, since a process cannot leave a mount namespace.
    """
    if os.geteuid() and has_foreign_entries(list(map(Path, folders))):
        return False
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            handover.in_fork(lambda _: mounts.cover(folders, Path(scratch), _TOOLS_OWN))
        except server.Failure:
            return False
    return True


def keep_to_scratch() -> None:
    """Confines code that the user did not choose: it gets no network, and a temporary home.

    Where the kernel has Landlock, it can write only to the scratch folders.
    """
    try:
        network.forbid()
    except OSError as error:
        raise server.Failure(f"Their network access cannot be blocked here: {error}") from None
    copying.forbid_writing([Path("/")], _TOOLS_OWN)
    os.environ["HOME"] = tempfile.mkdtemp()
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        del os.environ[name]


def enter(folders: Sequence[str], start: str, scratch: Path) -> View:
    """Shields `folders` from writes for the rest of this process. `scratch` is an empty folder."""
    if has_overlays(*folders):
        return View(Path(start), Path(start), mounts.cover(folders, scratch, _TOOLS_OWN))
    top = next(Path(folder) for folder in folders if Path(start).is_relative_to(folder))
    copy = scratch / (top.name or "root")
    view = View(top, copy, [copy])
    linked = copying.mirror(Path(start), view.of(start), _TOOLS_OWN)
    if copying.forbid_writing(list(map(Path, folders)), _TOOLS_OWN):
        copying.link_the_rest(top, Path(start), view.stand_in)
    elif unprotected := linked or next((f for f in folders if Path(f) != top), None):
        raise server.Failure(
            f"This system has neither mount namespaces nor Landlock, so each run needs a copy of "
            f"your files, and {unprotected} is too large or lies elsewhere. Start in a small "
            "folder that holds your code, and name your data by its full path."
        )
    return view
