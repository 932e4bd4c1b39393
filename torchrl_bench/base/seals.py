"""Detects damage to a cache folder by its seal: the checksum or size of each file when made."""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

_BY_SIZE = ("runtimes", "layers")
"""Kinds of folder that are too large to checksum at each command, so only sizes are compared."""
_REPOSITORIES = ("releases", "bundles")
"""Kinds of folder that are git repositories. Only their packs are sealed: git changes the rest."""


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
    """Whether the folder still matches its seal. In a build, an added module is damage too."""
    try:
        marks = dict(json.loads(seal))
        if kind == "builds" and any(
            n.endswith(".py") and n not in marks for n in _files(folder, kind)
        ):
            return False
        return all(_mark(f"{folder}/{name}", kind) == mark for name, mark in marks.items())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, TypeError, ValueError):
        return False
