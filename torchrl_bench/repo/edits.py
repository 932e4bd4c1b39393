"""The functions, statements and files that are new or edited in head, to check against a trace."""

import ast
import enum
import itertools
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from .alignment import differences
from .effects import Declaration, declarations
from .outline import (
    TOP_LEVEL,
    Definition,
    Function,
    Sources,
    Statement,
    is_native,
    optional_parts,
    outline,
    owner,
)

WHOLE_FILE = "<file>"
_ASKS_THE_COMPILER = "_compiling'"
"""Ends a name such as `is_compiling` in the dump of a syntax tree."""


class LineKind(enum.Enum):
    IN_FUNCTION = enum.auto()
    TOP_LEVEL = enum.auto()
    """A statement outside functions. `Line.function` holds the name that it binds or changes."""
    IMPORT = enum.auto()
    """One name of an import statement, which `Line.function` holds likewise."""
    FILE = enum.auto()
    """A file that is not Python, with its first changed line."""


class Line(NamedTuple):
    """A changed statement, which may span several lines."""

    function: Function
    numbers: range
    raises: bool
    removed: tuple[str, int] | None = None
    """Base's file and position of a removed statement. `numbers` are then a neighbour's in head."""
    kind: LineKind = LineKind.IN_FUNCTION
    compiled: bool = False
    """Whether it asks if the compiler is running, or is in a function that asks."""

    @property
    def place(self) -> Function:
        """Where reports list it: outside functions, under its class or else its module."""
        file, name = self.function
        if self.kind in (LineKind.TOP_LEVEL, LineKind.IMPORT):
            return file, name.rpartition(".")[0] or TOP_LEVEL
        return self.function


@dataclass(frozen=True)
class Unmeasured:
    file: str
    function: str
    lines: tuple[int, ...]
    """The first line of each statement, in head."""
    reason: str = ""


@dataclass(frozen=True)
class Edits:
    """What head changes. Comments, docstrings, annotations and moves between files do not count."""

    functions: dict[Function, int] = field(default_factory=dict)
    """The new and edited functions, each with its line in head."""
    lines: set[Line] = field(default_factory=set)
    """The changed statements in functions."""
    other_lines: set[Line] = field(default_factory=set)

    def hold(self, file: str, qualified_name: str) -> bool:
        """Whether this code is an edited function, or is nested in one."""
        return (file, owner(qualified_name)) in self.functions


def between(before: Sources, after: Sources) -> Edits:
    differing = [file for file in before | after if before.get(file) != after.get(file)]
    files = [file for file in differing if file.endswith(".py")]
    old, new = (
        {(f, name): d for f in files for name, d in outline(side.get(f, b"")).functions.items()}
        for side in (before, after)
    )
    gone = {function[1]: function for function in sorted(old.keys() - new.keys())}
    found = Edits()
    for function, now in new.items():
        origin = function if function in old else gone.get(function[1], function)
        was = old.get(origin, Definition())
        if was.code != now.code:
            found.functions[function] = now.line
            compiled = any(_ASKS_THE_COMPILER in code for code in (*was.code, *now.code))
            lines = _changed(function, origin[0], was, now)
            found.lines.update(line._replace(compiled=compiled) for line in lines)
    moved = {name for _, name in new.keys() - old.keys()}
    for file, name in (f for f in old.keys() - new.keys() if f[1] not in moved):
        found.lines.update(_inherited(file, name, old[file, name], after.get(file, b"")))
    found.other_lines.update(_outside_functions(files, before, after))
    for file in differing:
        # The extension's binary is no source.
        if not (file in files or (is_native(file) and "/csrc/" not in file)):
            first = _first_difference(before.get(file, b""), after.get(file, b""))
            place = file, WHOLE_FILE
            found.other_lines.add(Line(place, range(first, first + 1), False, kind=LineKind.FILE))
    return found


def _inherited(file: str, name: str, was: Definition, text: bytes) -> Iterator[Line]:
    """Stands the class's header in for a removed method, since a base class's may run instead."""
    for declared in declarations(outline(text)):
        has_bases = getattr(declared.statement.node, "bases", None)
        if has_bases and declared.name == name.rpartition(".")[0] and was.statements:
            yield Line((file, name), declared.statement.lines, False, removed=(file, 0))


def _first_difference(old: bytes, new: bytes) -> int:
    rows = itertools.zip_longest(old.splitlines(), new.splitlines())
    return next((number for number, (was, now) in enumerate(rows, 1) if was != now), 1)


def _outside_functions(files: Sequence[str], before: Sources, after: Sources) -> Iterator[Line]:
    def key(declared: Declaration) -> tuple[str, ...]:
        return declared.name, declared.statement.condition, declared.code

    added, gone = list[tuple[str, Declaration]](), list[tuple[str, Declaration, range, int]]()
    for file in files:
        old, new = (list(declarations(outline(side.get(file, b"")))) for side in (before, after))
        for removed, put in differences([*map(key, old)], [*map(key, new)]):
            added += [(file, new[n]) for n in put]
            beside = new[max(0, put.start - 1)].statement.lines if new else range(1, 2)
            gone += [(file, old[n], beside, n) for n in removed]
    origins = {key(declared): file for file, declared, *_ in gone}

    def line(file: str, declared: Declaration, numbers: range) -> Line:
        kind = LineKind.IMPORT if declared.is_import else LineKind.TOP_LEVEL
        return Line((file, declared.name), numbers, _raises(declared.statement), kind=kind)

    for file, declared in added:
        if origins.get(key(declared), file) == file:
            yield line(file, declared, declared.statement.lines)
    replaced = {(file, declared.name) for file, declared in added}
    moved = {key(declared) for _, declared in added}
    for file, declared, beside, position in gone:
        if file in after and (file, declared.name) not in replaced and key(declared) not in moved:
            yield line(file, declared, beside)._replace(removed=(file, position))


def _changed(function: Function, old_file: str, was: Definition, now: Definition) -> Iterator[Line]:
    # The key includes the condition, since a statement that moves to another branch has changed.
    old, new = (
        [(s.place, s.condition, ast.dump(s.node)) for s in side.statements] for side in (was, now)
    )
    old_parts = {ast.dump(part) for s in was.statements for part in optional_parts(s.node)}
    if was.declaration != now.declaration:
        # A signature or a decorator takes effect when the function is entered.
        yield from (Line(function, first.lines, _raises(first)) for first in now.statements[:1])
    for removed, put in differences(old, new):
        added = [now.statements[n] for n in put]
        for statement in added:
            for numbers in statement.lines, *_new_branches(statement, old_parts):
                yield Line(function, numbers, _raises(statement))
        # New statements stand for those that they replace, but not for a block that is gone.
        deepest = max((len(statement.place) for statement in added), default=0)
        around = added[:1] or now.statements[max(put.start - 1, 0) : put.start + 1]
        for position in removed:
            statement = was.statements[position]
            if len(statement.place) > deepest and not _raises(statement):
                numbers = _stand_in(around, was.statements[removed.start].place, now.line)
                yield Line(function, numbers, False, removed=(old_file, position))


def _raises(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Raise)


def _new_branches(statement: Statement, known: Set[str]) -> Iterator[range]:
    """The lines of the edited parts that may be skipped, as after the `else` of an expression."""
    for part in () if _raises(statement) else optional_parts(statement.node):
        if part.lineno > statement.lines.start and ast.dump(part) not in known:
            yield range(part.lineno, (part.end_lineno or part.lineno) + 1)


def _stand_in(around: list[Statement], place: tuple[str, ...], def_line: int) -> range:
    """A removed statement has no line in head. Its neighbour in the same block stands for it."""
    beside = [statement for statement in around if statement.place == place] or around
    return beside[-1].lines if beside else range(def_line, def_line + 1)


def listed(
    lines: Set[Line], reason: Callable[[Line], str] = lambda _: ""
) -> tuple[Unmeasured, ...]:
    """Groups the lines by function and reason, in the order of the files."""
    found: dict[tuple[str, str, str], list[int]] = {}
    for (file, number), line in sorted(_by_start(lines).items()):
        found.setdefault((file, line.place[1], reason(line)), []).append(number)
    return tuple(Unmeasured(*key[:2], tuple(numbers), key[2]) for key, numbers in found.items())


def count(lines: Set[Line]) -> int:
    """The number of lines that `listed` would give."""
    return len(_by_start(lines))


def _by_start(lines: Set[Line]) -> dict[tuple[str, int], Line]:
    return {(line.function[0], line.numbers.start): line for line in sorted(lines, key=repr)}
