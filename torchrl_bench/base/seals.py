"""Lists of what cache folders held when they were made, by which damage is noticed."""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

_BY_SIZE = ("runtimes", "layers")
"""Too large to read at each command."""
_REPOSITORIES = ("releases", "bundles")
"""git changes all but their objects."""


def _files(folder: Path, kind: str) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        inside = os.path.relpath(parent, folder)
        if kind not in _REPOSITORIES or inside.endswith("objects/pack"):
            yield from (f"{inside}/{name}" for name in names)


def _mark(file: str, kind: str) -> int:
    if kind in _BY_SIZE or os.path.islink(file):  # noqa: PTH114
        return os.lstat(file).st_size
    mark = 0
    with Path(file).open("rb") as stream:
        while piece := stream.read(2**20):
            mark = zlib.crc32(piece, mark)
    return mark


def of(folder: Path, kind: str) -> str:
    return json.dumps({name: _mark(f"{folder}/{name}", kind) for name in _files(folder, kind)})


def holds(seal: bytes, folder: Path, kind: str) -> bool:
    """In a build, a new module counts as damage too."""
    try:
        marks = dict(json.loads(seal))
        if kind == "builds" and any(
            n.endswith(".py") and n not in marks for n in _files(folder, kind)
        ):
            return False
        return all(_mark(f"{folder}/{name}", kind) == mark for name, mark in marks.items())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, TypeError, ValueError):
        return False
