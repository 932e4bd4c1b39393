"""Matches each edited or moved line in head's profile with its row in base's.

Rows are keyed by their function and their text, so such a line would otherwise look new.
"""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ...worker.profiling.rows import Profile, Row

_ALIKE = 0.6
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__"}
_AMOUNTS = ("own", "calls", "bytes")


def aligned(blocks: Sequence[tuple[Profile, Profile]]) -> list[tuple[Profile, Profile]]:
    """The blocks, with base's amounts under the keys that their lines have on head."""
    before, after = ({k: r for pair in blocks for k, r in pair[side].items()} for side in (0, 1))
    moved = moves(before, after)
    found = []
    for base, head in blocks:
        base = dict(base)
        for old, new, share in moved:
            if row := base.pop(old, None):
                base[new] = _part(row, share)
                base |= {old: _part(row, 1 - share)} if share < 1 else {}
        found.append((base, head))
    return found


def _part(row: Row, share: float) -> Row:
    own, calls, size = (round(getattr(row, name) * share, 12) for name in _AMOUNTS)
    return replace(row, own=own, calls=calls, bytes=size)


def moves(before: Profile, after: Profile) -> list[tuple[str, str, float]]:
    """Base's key, head's key, and the share of base's row that moved. Best matches come first."""
    lost, near = {}, defaultdict[str, set[str]](set)
    for key, row in before.items():
        # Of two lines with the same text, one may have been edited.
        if row.source and (key not in after or after[key].calls < row.calls):
            lost[key] = 1 - after[key].calls / row.calls if key in after else 1
            for mark in row.name, row.function, row.source:
                near[mark].add(key)
    pairs = [
        (likeness, old, new)
        for new, row in after.items()
        if row.source and new not in before
        for old in near[row.name] | near[row.function] | near[row.source]
        if (likeness := _likeness(before[old], row))
    ]
    found, taken = [], set[str]()
    for _, old, new in sorted(pairs, reverse=True):
        if taken.isdisjoint((old, new)):
            taken |= {old, new}
            found.append((old, new, lost[old]))
    return found


def _likeness(old: Row, new: Row) -> float:
    """A match's score: 0 unless the rows do the same work, with similar text or in one function."""
    same_function = old.function == new.function
    if old.name == old.function and not same_function:
        # A line that moved to another function must have exactly the same text.
        return float(old.source == new.source)
    text = difflib.SequenceMatcher(None, old.source, new.source).ratio()
    if old.name == old.function:
        # A line's row has no operator to compare, so its text must be similar.
        return text + 1 if text >= _ALIKE else 0
    # Another operator is other work, unless both only read a value for the host.
    same_work = old.name == new.name or {old.name, new.name} <= _READS
    return text + same_function if same_work and (same_function or text >= _ALIKE) else 0
