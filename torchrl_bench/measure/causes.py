"""Compares the two sides' profiles to find why a case changed."""

import difflib
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..repo.edits import Edits
from ..repo.outline import Function, owner
from ..worker.rows import Profile, Row
from . import matching
from .flame import Frame

_LIBRARIES = ("torchrl/", "tensordict/")
_DEPENDENCIES = ("tensordict/", "torch/")
_SHOWN = 5
_LEAST_SHARE = 0.02
"""A growth under this share of the largest one is left out as noise."""
_EDITED_WEIGHT = 4
"""An edited line is named unless another grew this many times more: a costly one is noisy."""

Blocks = Sequence[tuple[Profile, Profile]]
"""Base's and head's profile, for each block of calls."""


@dataclass(frozen=True)
class Growth:
    """How much one function, operator or module grew from base to head, per call of the case."""

    name: str
    file: str
    line: int
    seconds: float
    """Growth of its own time."""
    base_calls: float
    head_calls: float
    touched: bool
    """Whether the function, or the one that calls the operator, differs between the sides."""
    bytes: float = 0
    """Growth of the bytes that an operator allocates, or that a line holds."""
    function: str = ""
    """The function that holds the line."""
    source: str = ""
    """The text of the line."""

    def mirrored(self) -> "Growth":
        calls = replace(self, base_calls=self.head_calls, head_calls=self.base_calls)
        return replace(calls, seconds=-self.seconds, bytes=-self.bytes)


@dataclass(frozen=True)
class Causes:
    functions: tuple[Growth, ...] = ()
    operators: tuple[Growth, ...] = ()
    """Their time is part of the functions' time."""
    note: str = ""
    set_up: tuple[Growth, ...] = ()
    """The edited functions that the set-up ran, and the call did not."""
    modules: tuple[Growth, ...] = ()
    """Of an import."""
    compiler: tuple[Growth, ...] = ()
    """Graph breaks or recompilations, each named by torch's reason."""
    flame: tuple[Frame, ...] = ()

    def mirrored(self) -> "Causes":
        """The causes with their signs reversed, for profiles compared from head to base."""
        flame = tuple(replace(frame, change=-frame.change) for frame in self.flame)
        return replace(self._with(lambda kind: map(Growth.mirrored, kind)), flame=flame)

    def within(self, seconds: float) -> "Causes":
        """Scales down each kind's times until they sum to no more than the measured change.

        A profiler makes every call slower, so the growth that it sees is too large.
        """

        def scaled(kind: Sequence[Growth]) -> Iterable[Growth]:
            total = sum(abs(growth.seconds) for growth in kind)
            scale = min(1, abs(seconds) / total) if total else 1
            return (replace(growth, seconds=scale * growth.seconds) for growth in kind)

        return self._with(scaled)

    def _with(self, change: Callable[[Sequence[Growth]], Iterable[Growth]]) -> "Causes":
        return replace(
            self,
            functions=tuple(change(self.functions)),
            operators=tuple(change(self.operators)),
            modules=tuple(change(self.modules)),
            compiler=tuple(change(self.compiler)),
        )


def _differs(base: Row, head: Row, edits: Edits) -> bool:
    where = head if head.name else base
    if where.file.startswith(_DEPENDENCIES):
        return bool(base.checksum and head.checksum) and base.checksum != head.checksum
    return edits.hold(where.file, where.function)


def _growths(blocks: Blocks, edits: Edits) -> dict[Growth, float]:
    """Each growth, with the growth of its time including callees."""
    growths, absent = {}, Row()
    blocks = matching.aligned(blocks)
    before, after = ({k: r for pair in blocks for k, r in pair[side].items()} for side in (0, 1))
    for key, where in (before | after).items():
        rows = [(base.get(key, absent), head.get(key, absent)) for base, head in blocks]
        own, total, allocated = (
            statistics.median(getattr(head, field) - getattr(base, field) for base, head in rows)
            for field in ("own", "total", "bytes")
        )
        base, head = (statistics.median(row[side].calls for row in rows) for side in (0, 1))
        touched = _differs(before.get(key, absent), after.get(key, absent), edits)
        if touched or own > 0 or total > 0 or allocated > 0 or head > base:
            figures = float(own), base, head, touched, float(allocated)
            growth = Growth(where.name, where.file, where.line, *figures)
            growths[replace(growth, function=where.function, source=where.source)] = total
    return growths


def summed(rows: Iterable[Row]) -> Profile:
    """One row for each name in each function, whatever its lines or its callers."""
    found: Profile = {}
    for row in rows:
        total = found.setdefault(
            f"{row.function}:{row.name}", replace(row, own=0, calls=0, bytes=0)
        )
        total.own += row.own
        total.calls += row.calls
        total.bytes += row.bytes
    return found


def holding_more(blocks: Blocks, edits: Edits) -> tuple[Growth, ...]:
    """The lines or operators whose bytes grew most."""
    return tuple(replace(g, seconds=0) for g in _largest(_growths(blocks, edits), by_bytes=True))


def edited(edits: Edits, ran: Iterable[Function], called: Iterable[Row] = ()) -> tuple[Growth, ...]:
    """The functions of the diff that a trace saw, without those in a profile of the call.

    Those of a class that the call uses come first, then those of its files.
    """
    known = {(row.file, row.function) for row in called}
    classes, files = {(f, name.partition(".")[0]) for f, name in known}, {f for f, _ in known}

    def rank(function: Function) -> tuple[object, ...]:
        file, name = function
        return (file, name.partition(".")[0]) not in classes, file not in files, function

    ran, seen = ({(file, owner(name)) for file, name in side} for side in (ran, known))
    lines = edits.functions
    found = sorted(ran & lines.keys() - seen, key=rank)[:_SHOWN]
    return tuple(Growth(n, file, lines[file, n], 0, 0, 0, True, function=n) for file, n in found)


def more_frequent(blocks: Blocks, edits: Edits) -> tuple[Growth, ...]:
    """What is called more often, the functions of the diff first."""
    risen = [g for g in _growths(blocks, edits) if g.head_calls > g.base_calls]
    return tuple(sorted(risen, key=lambda g: (not g.touched, g.base_calls - g.head_calls))[:_SHOWN])


def _largest(growths: Iterable[Growth], by_bytes: bool = False) -> list[Growth]:
    def size(growth: Growth) -> float:
        return growth.bytes if by_bytes else growth.seconds

    ranked = sorted((growth for growth in growths if size(growth) > 0), key=size, reverse=True)
    return [g for g in ranked[:_SHOWN] if size(g) >= _LEAST_SHARE * size(ranked[0])]


def slowest(blocks: Blocks) -> tuple[Growth, ...]:
    """The largest growths of own time."""
    return tuple(_largest(_growths(blocks, Edits())))


def grown(blocks: Blocks, edits: Edits) -> tuple[Growth, ...]:
    """The largest growths of own time, the changed code above them, and the growths of calls."""
    growths = _growths(blocks, edits)
    largest = _largest(growths)
    more_often = sorted(
        (growth for growth in growths if growth.head_calls >= growth.base_calls + 1),
        key=lambda growth: growth.base_calls - growth.head_calls,
    )
    # A changed function may have no growth of its own, and cause that of its callees.
    most = max(growths.values(), default=0)
    culprits = [g for g, total in growths.items() if g.touched and total > most / 4]
    # Of nested ones that hold most of the growth, the innermost says most.
    culprits.sort(key=lambda growth: -growths[growth])
    main = [growth for growth in culprits if growths[growth] > growths[culprits[0]] / 2]
    if largest and not largest[0].file.startswith(_LIBRARIES):
        # Growth in Python or torch is attributed to the innermost library function above it.
        holding = [g for g in growths if g.file.startswith(_LIBRARIES) and growths[g] > most / 2]
        largest[1:1] = sorted(holding, key=growths.__getitem__)[:1]
    first = [*largest[:1], *main[-1:], *main[:1]]
    return tuple(dict.fromkeys([*first, *largest, *more_often[:2], *culprits[:2]]))


def agreeing(functions: Sequence[Growth], flame: Sequence[Frame]) -> tuple[Growth, ...]:
    """Without those that save time with their callees: their own growth is noise or moved work."""

    def change(growth: Growth) -> float:
        return sum(f.change for f in flame if (f.name, f.file) == (growth.name, growth.file))

    kept = [growth for growth in functions if change(growth) >= 0] or functions
    return tuple(replace(growth, seconds=max(0, growth.seconds)) for growth in kept)


def at_its_line(growth: Growth, by_line: Blocks) -> Growth:
    """The growth, placed at the line of its function that grew most."""
    more_often = growth.head_calls > growth.base_calls and growth.name != growth.function
    field = "bytes" if growth.bytes > 0 else "calls" if more_often else "own"

    def lines(side: int) -> list[tuple[Row, float]]:
        rows = {
            key: row
            for pair in by_line
            for key, row in pair[side].items()
            if (row.name, row.function, row.file) == (growth.name, growth.function, growth.file)
        }
        return [
            (row, statistics.median(getattr(pair[side].get(key, Row()), field) for pair in by_line))
            for key, row in sorted(rows.items(), key=lambda item: item[1].line)
        ]

    before, after = lines(0), lines(1)
    old_text, new_text = ([row.source for row, _ in side] for side in (before, after))
    rises = []
    # Edited lines are compared as a group, so that a line that was only reworded has not grown.
    for tag, i, i_end, j, j_end in difflib.SequenceMatcher(None, old_text, new_text).get_opcodes():
        old, new = before[i:i_end], after[j:j_end]
        groups = [([a], [b]) for a, b in zip(old, new, strict=False)]
        for was, now in groups if tag == "equal" else [(old, new)] * bool(new):
            rise = sum(amount for _, amount in now) - sum(amount for _, amount in was)
            rises.append(
                (
                    rise * (1 if tag == "equal" else _EDITED_WEIGHT),
                    max(now, key=lambda line: line[1])[0],
                )
            )
    if not rises:
        return growth
    _, row = max(rises, key=lambda rise: rise[0])
    return replace(growth, line=row.line, source=row.source)
