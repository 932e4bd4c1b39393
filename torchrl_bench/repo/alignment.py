"""Finds where two sequences differ, in roughly linear time."""

import difflib
import re
from collections.abc import Hashable, Sequence

from ..base import scratch, shell
from ..base.errors import BenchError

_SHORT = 200
"""Up to this length difflib beats starting git. On similar items it is quadratic or worse."""
_DIFF = (
    *("git", "diff", "--no-index", "--no-color", "--no-ext-diff", "--no-textconv", "--text"),
    *("--diff-algorithm=myers", "--unified=0", "--inter-hunk-context=0", "old", "new"),
)


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[range, range]]:
    """Each differing range of `old`, with its replacement in `new`. Either may be empty."""
    if old == new:
        return []
    if max(len(old), len(new)) <= _SHORT:
        opcodes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        return [(range(a, b), range(c, d)) for kind, a, b, c, d in opcodes if kind != "equal"]
    numbers = {item: number for number, item in enumerate([*old, *new])}
    with scratch.folder() as folder:
        for name, items in ("old", old), ("new", new):
            (folder / name).write_text("".join(f"{numbers[item]}\n" for item in items))
        env = shell.clean_environment() | {"GIT_DIFF_OPTS": "--unified=0"}
        done = shell.tethered(_DIFF, env=env, cwd=folder)
    hunks = re.findall(rb"(?m)^@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@", done.stdout)
    if done.returncode != 1 or not hunks:
        raise BenchError(f"git diff failed.\n{shell.tail(done.stderr.decode(errors='replace'))}")
    return [(_stretch(*hunk[:2]), _stretch(*hunk[2:])) for hunk in hunks]


def _stretch(line: bytes, count: bytes) -> range:
    """git counts lines from 1, and gives an empty stretch the number of the line before it."""
    length = int(count or 1)
    start = int(line) - bool(length)
    return range(start, start + length)
