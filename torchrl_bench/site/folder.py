"""Replaces the generated files of a published site, and no others.

A kill at any moment leaves the old site or the new one.
"""

import ctypes
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path

from ..base import schema, store
from ..base.errors import BenchError
from . import unlisted

LIST = "published-files.json"
"""Lists the files that publishing wrote. It is no dot file, since copies often lose those."""
_SCRATCH = ".partial"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing(site: Path) -> Iterator[Path]:
    """Yields a path for the new site, and then moves its files into `site`."""
    site.mkdir(parents=True, exist_ok=True)
    # Inside the site, which may be a mount point, so that moving in only renames.
    scratch = site / _SCRATCH
    with store.locked(f"site-{store.key(str(site))}", f"publishing {site}"):
        old = _generated(site)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            yield scratch
            new = _files(scratch, os.listdir(scratch))  # noqa: PTH208
            _check_room(site, new - old)
            store.write(scratch / LIST, _listed(new))
            with _stand_in(site, old) as folder:
                _move_in(folder, old, new)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _generated(site: Path) -> set[str]:
    """The files that publishing has written there."""
    if (site / LIST).exists():
        names = set(schema.read_json(site / LIST, list[str], "Remove it, and publish again."))
    elif (site / "asv.js").exists():
        names = unlisted.generated(site)
    elif all(entry.name.startswith(".") or entry.name == "CNAME" for entry in site.iterdir()):
        names = set()
    else:
        raise BenchError(
            f"{site} holds files that are not an asv site. Publish into an empty folder, and add "
            "your own files afterwards."
        )
    # Found by walking, so that no name leads out of the site, or through a link.
    tops = {name.partition("/")[0] for name in names} & {entry.name for entry in site.iterdir()}
    return names & _files(site, tops)


def _files(root: Path, names: Iterable[str]) -> set[str]:
    """The regular files among these entries of `root`, and below them."""
    found = set()
    for name in names:
        if (path := root / name).is_symlink():
            continue
        if path.is_dir():
            found |= _files(root, (f"{name}/{entry.name}" for entry in path.iterdir()))
        elif path.is_file():
            found.add(name)
    return found


def _listed(names: Set[str]) -> str:
    return json.dumps(sorted(names), indent=0)


def _folders(names: Set[str]) -> list[Path]:
    """The folders that contain these files, outermost first."""
    return sorted({folder for name in names for folder in Path(name).parents[:-1]})


def _check_room(site: Path, added: Set[str]) -> None:
    folders = (site / name for name in _folders(added))
    taken = [path for path in folders if path.is_symlink() or path.is_file()]
    taken += [site / name for name in sorted(added) if os.path.lexists(site / name)]
    if taken:
        others = f", and {len(taken) - 1} more" * (len(taken) > 1)
        raise BenchError(
            f"The site needs a name that publishing has not written: {taken[0]}{others}. "
            "Move that away, and publish again."
        )


@contextmanager
def _stand_in(site: Path, old: Set[str]) -> Iterator[Path]:
    """Puts a hard-linked copy of the finished site at `site`, and yields where the real folder is.

    The real folder is swapped back afterwards, since a running `asv preview` holds it open. It
    stays in place if it cannot be swapped: as a mount point, on NFS or on macOS.
    """
    copy = site.with_name(f".{site.name}{_SCRATCH}")
    shutil.rmtree(copy, ignore_errors=True)
    replaced = {site / name for name in (*old, LIST, _SCRATCH)}

    def left_out(parent: str, names: list[str]) -> set[str]:
        return {name for name in names if Path(parent, name) in replaced}

    try:
        folder = site
        with suppress(OSError):
            for source in site / _SCRATCH, site:
                shutil.copytree(source, copy, True, left_out, os.link, dirs_exist_ok=True)
            _exchange(copy, site)
            folder = copy
        yield folder
        if folder != site:
            _exchange(copy, site)
    finally:
        shutil.rmtree(copy, ignore_errors=True)


def _move_in(site: Path, old: Set[str], new: Set[str]) -> None:
    """Moves the new files in. Writes come first, so a full disk stops it before a page changes."""
    store.write(site / LIST, _listed(old | new))
    for folder in _folders(new):
        (site / folder).mkdir(exist_ok=True)
    for name in sorted(new):
        (site / _SCRATCH / name).replace(site / name)
    for name in old - new:
        (site / name).unlink()
    for folder in reversed(_folders(old - new)):
        # This fails for a folder that is not empty.
        with suppress(OSError):
            (site / folder).rmdir()
    (site / _SCRATCH / LIST).replace(site / LIST)


def _exchange(first: Path, second: Path) -> None:
    """Swaps two paths atomically. Python has no wrapper for renameat2(2)."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        raise OSError("renameat2 needs glibc 2.28")
    if renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE):
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), str(second))
