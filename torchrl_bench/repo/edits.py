"""The functions and statements that are new or edited in head, to check against a trace."""

import ast
import difflib
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from .outline import Definition, Function, Sources, Statement, optional_parts, outline, owner


class Line(NamedTuple):
    """A changed statement, which may span several lines."""

    function: Function
    numbers: range
    raises: bool
    removed: tuple[str, int] | None = None
    """Base's file and position of a statement that is gone. The numbers are then a neighbour's."""


@dataclass(frozen=True)
class Unmeasured:
    file: str
    function: str
    lines: tuple[int, ...]
    """The first line of each statement, in head."""


@dataclass(frozen=True)
class Edits:
    """Comments, docstrings and annotations do not count, nor does a move to another file."""

    functions: dict[Function, int] = field(default_factory=dict)
    """Each with its line in head."""
    lines: set[Line] = field(default_factory=set)

    def hold(self, file: str, qualified_name: str) -> bool:
        """Whether this code is an edited function, or is nested in one."""
        return (file, owner(qualified_name)) in self.functions


def between(before: Sources, after: Sources) -> Edits:
    files = [f for f in before | after if f.endswith(".py") and before.get(f) != after.get(f)]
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
            found.lines.update(_changed(function, origin[0], was, now))
    return found


def _changed(function: Function, old_file: str, was: Definition, now: Definition) -> Iterator[Line]:
    # With its condition: a statement that moves into another branch has changed.
    old, new = (
        [(s.place, s.condition, ast.dump(s.node)) for s in side.statements] for side in (was, now)
    )
    old_parts = {ast.dump(part) for s in was.statements for part in optional_parts(s.node)}
    if was.declaration != now.declaration:
        # A signature or a decorator takes effect when the function is entered.
        yield from (Line(function, first.lines, _raises(first)) for first in now.statements[:1])
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        if kind == "equal":
            continue
        added = now.statements[start:end]
        for statement in added:
            for numbers in statement.lines, *_new_branches(statement, old_parts):
                yield Line(function, numbers, _raises(statement))
        # New statements stand for those that they replace, but not for a block that is gone.
        deepest = max((len(statement.place) for statement in added), default=0)
        around = added[:1] or now.statements[max(start - 1, 0) : start + 1]
        for position in range(old_start, old_end):
            statement = was.statements[position]
            if len(statement.place) > deepest and not _raises(statement):
                for neighbour in _stand_in(around, was.statements[old_start].place):
                    yield Line(function, neighbour.lines, False, removed=(old_file, position))


def _raises(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Raise)


def _new_branches(statement: Statement, known: Set[str]) -> Iterator[range]:
    """The lines of the edited parts that may be skipped, as after the `else` of an expression."""
    for part in () if _raises(statement) else optional_parts(statement.node):
        if part.lineno > statement.lines.start and ast.dump(part) not in known:
            yield range(part.lineno, (part.end_lineno or part.lineno) + 1)


def _stand_in(around: list[Statement], place: tuple[str, ...]) -> list[Statement]:
    """A removed statement has no line in head. Its neighbour in the same block stands for it."""
    beside = [statement for statement in around if statement.place == place] or around
    return beside[-1:]


def listed(lines: Set[Line]) -> tuple[Unmeasured, ...]:
    """By function, in the order of the files."""
    found: dict[Function, set[int]] = {}
    for line in sorted(lines, key=lambda line: (line.function[0], line.numbers.start)):
        found.setdefault(line.function, set()).add(line.numbers.start)
    return tuple(Unmeasured(*name, tuple(sorted(numbers))) for name, numbers in found.items())


def count(lines: Set[Line]) -> int:
    """As many as `listed` has."""
    return len({(line.function, line.numbers.start) for line in lines})
