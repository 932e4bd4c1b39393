"""Replaces a published site, so that a kill at any moment leaves the old one or the new one."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..base import store
from ..base.errors import BenchError

_SCRATCH = ".partial"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing(site: Path) -> Iterator[Path]:
    """Yields a path for the new site, and then moves it into `site`. CNAME and dot files stay."""
    site.mkdir(parents=True, exist_ok=True)
    # Inside the site, which may be a mount point, so that moving in only renames.
    scratch = site / _SCRATCH
    with store.locked(f"site-{store.key(str(site))}", f"publishing {site}"):
        if _generated(site) and not (site / "asv.js").exists() and not scratch.exists():
            raise BenchError(
                f"{site} holds files that are not an asv site. Empty it, or choose another."
            )
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            yield scratch / "new"
            with _stand_in(site, scratch / "new") as folder:
                _move_in(folder / _SCRATCH / "new", folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _is_users(name: str) -> bool:
    return name.startswith(".") or name == "CNAME"


def _generated(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir() if not _is_users(entry.name)}


@contextmanager
def _stand_in(site: Path, new: Path) -> Iterator[Path]:
    """Puts a hard-linked copy of the finished site at `site`, and yields where the real folder is.

    The real folder returns afterwards, since a running `asv preview` holds it open. A mount point
    cannot move, and NFS cannot exchange: there, the folder stays in its place.
    """
    copy = site.with_name(f".{site.name}{_SCRATCH}")
    shutil.rmtree(copy, ignore_errors=True)

    def left_out(parent: str, names: list[str]) -> set[str]:
        return {*_generated(site), _SCRATCH} if Path(parent) == site else set()

    try:
        try:
            for source in new, site:
                shutil.copytree(source, copy, True, left_out, os.link, dirs_exist_ok=True)
            _exchange(copy, site)
        except OSError:
            folder = site
        else:
            folder = copy
        yield folder
        if folder != site:
            _exchange(copy, site)
    finally:
        shutil.rmtree(copy, ignore_errors=True)


def _move_in(new: Path, site: Path) -> None:
    """Moves the new site in, entry by entry. An error puts the old entries back."""
    with ExitStack() as undo:
        for name in sorted(_generated(new) | _generated(site)):
            _trade_places(new / name, site / name)
            undo.callback(_trade_places, new / name, site / name)
        undo.pop_all()


def _trade_places(aside: Path, shown: Path) -> None:
    """Swaps two paths, either of which may be absent."""
    if not os.path.lexists(shown):
        aside.rename(shown)
    elif not os.path.lexists(aside):
        shown.rename(aside)
    else:
        try:
            _exchange(aside, shown)
        except OSError:
            old = shown.rename(aside.with_name(".old"))
            aside.rename(shown)
            old.rename(aside)


def _exchange(first: Path, second: Path) -> None:
    """Swaps two paths atomically. Python has no wrapper for renameat2(2)."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        raise OSError("renameat2 needs glibc 2.28")
    if renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE):
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), str(second))
