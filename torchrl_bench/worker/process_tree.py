"""The processes below this one. psutil would do it, but the user's environment may lack it."""

import contextlib
from pathlib import Path


def children(pid: int) -> list[int]:
    found: list[int] = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, file.read_text().split())
    return found


def descendants(pid: int) -> set[int]:
    with contextlib.suppress(OSError):
        return {below for child in children(pid) for below in (child, *descendants(child))}
    return set()
