"""Compares the two sides' profiles to find why a case changed."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ...repo.edits import Edits
from ...repo.outline import Function, owner
from ...worker.profiling.rows import Profile, Row
from . import matching
from .flame import Frame

_DEPENDENCIES = ("tensordict/", "torch/")
SHOWN = 5
_LEAST_SHARE = 0.02
"""A growth under this share of the largest one is left out as noise."""
_UNEXPLAINED = 0.1
"""The report notes the part of a change that no cause explains, if it is at least this share."""

Blocks = Sequence[tuple[Profile, Profile]]
"""Base's and head's profile, for each block of calls."""


@dataclass(frozen=True)
class Growth:
    """How much one line, operator or module grew from base to head, per call of the case."""

    name: str
    file: str
    line: int
    seconds: float
    """Growth of its time. A line's includes its callees, except those listed as causes too."""
    base_calls: float
    head_calls: float
    touched: bool
    """Whether the line is in the diff, or its function differs between two installs."""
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
    """Lines, each named by its function."""
    operators: tuple[Growth, ...] = ()
    """Their time is part of the lines' time."""
    note: str = ""
    set_up: tuple[Growth, ...] = ()
    """The edited functions that ran in the set-up or in a worker, and not in the profiled call."""
    modules: tuple[Growth, ...] = ()
    """The modules that grew, if the case times an import."""
    compiler: tuple[Growth, ...] = ()
    """Graph breaks or recompilations, each named by torch's reason."""
    flame: tuple[Frame, ...] = ()

    def mirrored(self) -> "Causes":
        """The causes with their signs reversed, for profiles compared from head to base."""
        flame = tuple(replace(frame, change=-frame.change) for frame in self.flame)
        return replace(self._with(lambda kind: map(Growth.mirrored, kind)), flame=flame)

    def scaled(self, by: float) -> "Causes":
        return self._with(lambda kind: (replace(g, seconds=by * g.seconds) for g in kind))

    def within(self, seconds: float) -> "Causes":
        """Scales each kind of cause down to the measured change, and notes any unexplained share.

        The causes can sum to more than the change if other lines became faster.
        """

        def share(kind: Sequence[Growth]) -> float:
            return sum(abs(growth.seconds) for growth in kind) / abs(seconds)

        if not seconds or math.isinf(seconds):
            return self
        found = self._with(
            lambda kind: (replace(g, seconds=g.seconds / max(1, share(kind))) for g in kind)
        )
        left = 1 - (share(self.modules or self.functions) or share(self.operators))
        if left < _UNEXPLAINED:
            return found
        return replace(found, note=f"{left:.0%} of the change is unexplained. {self.note}".strip())

    def _with(self, change: Callable[[Sequence[Growth]], Iterable[Growth]]) -> "Causes":
        return replace(
            self,
            functions=tuple(change(self.functions)),
            operators=tuple(change(self.operators)),
            modules=tuple(change(self.modules)),
            compiler=tuple(change(self.compiler)),
        )


def differs(base: Row, head: Row, edits: Edits) -> bool:
    where = head if head.name else base
    if where.file.startswith(_DEPENDENCIES):
        return bool(base.checksum and head.checksum) and base.checksum != head.checksum
    return edits.hold(where.file, where.function)


def changed_lines(edits: Edits) -> set[tuple[str, int]]:
    """The file and number of each changed line. Removed statements have no line in head."""
    lines = (line for line in edits.lines if not line.removed)
    return {(line.function[0], number) for line in lines for number in line.numbers}


def is_marked(row: Row, changed: set[tuple[str, int]]) -> bool:
    """Whether a row of an edited function is a changed line. A dependency's is assumed to be."""
    return row.file.startswith(_DEPENDENCIES) or (row.file, row.line) in changed


def _growths(blocks: Blocks, edits: Edits) -> list[Growth]:
    growths, absent, changed = [], Row(), changed_lines(edits)
    blocks = matching.aligned(blocks)
    before, after = ({k: r for pair in blocks for k, r in pair[side].items()} for side in (0, 1))
    for key, where in (before | after).items():
        rows = [(base.get(key, absent), head.get(key, absent)) for base, head in blocks]
        own, allocated = (
            statistics.median(getattr(head, field) - getattr(base, field) for base, head in rows)
            for field in ("own", "bytes")
        )
        base, head = (statistics.median(row[side].calls for row in rows) for side in (0, 1))
        touched = differs(before.get(key, absent), after.get(key, absent), edits)
        touched = touched and is_marked(where, changed)
        if own > 0 or allocated > 0 or head > base:
            figures = float(own), base, head, touched, float(allocated)
            growth = Growth(where.name, where.file, where.line, *figures)
            growths.append(replace(growth, function=where.function, source=where.source))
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
    """The lines or operators whose bytes grew most. Only an operator's calls are counted."""
    found = (replace(g, seconds=0) for g in _largest(blocks, edits, lambda g: g.bytes))
    return tuple(
        replace(g, base_calls=1, head_calls=1) if g.name == g.function else g for g in found
    )


def edited(edits: Edits, ran: Iterable[Function], called: Iterable[Row] = ()) -> tuple[Growth, ...]:
    """The first changed line of each edited function that is in `ran` and not in `called`.

    Functions of a class that the call uses come first, then those in a file that it uses.
    """
    known = {(row.file, row.function) for row in called}
    classes, files = {(f, name.partition(".")[0]) for f, name in known}, {f for f, _ in known}

    def rank(function: Function) -> tuple[object, ...]:
        file, name = function
        return (file, name.partition(".")[0]) not in classes, file not in files, function

    ran, seen = ({(file, owner(name)) for file, name in side} for side in (ran, known))
    lines = dict(edits.functions)
    for line in sorted(edits.lines, key=lambda line: -line.numbers.start):
        if line.function in lines:
            lines[line.function] = line.numbers.start
    found = sorted(ran & lines.keys() - seen, key=rank)[:SHOWN]
    return tuple(Growth(n, file, lines[file, n], 0, 0, 0, True, function=n) for file, n in found)


def with_workers(
    own: Sequence[Growth], of_workers: Sequence[Growth], change: float
) -> tuple[Growth, ...]:
    """The calling thread's lines and its workers', largest first. `change` is in seconds.

    If the workers account for the change, the caller's unedited lines only waited for them.
    """
    likely = [g for g in of_workers if g.touched or g.seconds >= _UNEXPLAINED * change]
    waited = any(g.touched for g in likely) or 2 * sum(g.seconds for g in likely) > change
    lines = *likely, *(growth for growth in own if growth.touched or not waited)
    return tuple(sorted(lines, key=lambda growth: -growth.seconds))


def more_frequent(blocks: Blocks, edits: Edits) -> tuple[Growth, ...]:
    """What is called more often, the functions of the diff first."""
    risen = [g for g in _growths(blocks, edits) if g.head_calls > g.base_calls]
    return tuple(sorted(risen, key=lambda g: (not g.touched, g.base_calls - g.head_calls))[:SHOWN])


def _largest(blocks: Blocks, edits: Edits, size: Callable[[Growth], float]) -> tuple[Growth, ...]:
    ranked = sorted((g for g in _growths(blocks, edits) if size(g) > 0), key=size, reverse=True)
    return tuple(g for g in ranked[:SHOWN] if size(g) >= _LEAST_SHARE * size(ranked[0]))


def slowest(blocks: Blocks, edits: Edits) -> tuple[Growth, ...]:
    """The operators or modules whose time grew most."""
    return _largest(blocks, edits, lambda growth: growth.seconds)
