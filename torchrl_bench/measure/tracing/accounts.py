"""The changed lines of a diff, and which of them a trace has run or read."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property

from ...repo import outline
from ...repo.edits import Edits, Line, LineKind
from ...repo.outline import Function
from ...worker.tracing.recording import Trace
from ...worker.tracing.trace_hook import CALLS, COMPILER, COUNTS, SET_UP
from .definitions import PATCHES, Definitions
from .footprints import Footprint, statements_run


def value_key(place: Function) -> str:
    """The key of the module's value that a name such as `Loss.weight` belongs to."""
    return f"value {outline.module_name(place[0])}:{place[1].partition('.')[0]}"


@dataclass(frozen=True)
class Accounts:
    """Decides in which phases of a trace each changed line counts as run.

    A line in a function counts when it runs, and a file when it is opened. A line outside functions
    that changes a value counts when running code reads that value. Any other line costs only its
    own time, so it counts when the import runs it.
    """

    base: Definitions
    head: Definitions
    edits: Edits
    _holders: dict[frozenset[str], set[str]] = field(default_factory=dict)
    _names: dict[str, dict[str, set[int]]] = field(default_factory=dict)

    @cached_property
    def lines(self) -> set[Line]:
        """All changed lines. A removed top-level statement counts only if it had an effect."""
        acts_outside = self.base.digests[PATCHES] != self.head.digests[PATCHES]

        def counts(line: Line) -> bool:
            may_have_acted = acts_outside and line.kind is LineKind.TOP_LEVEL
            return not line.removed or may_have_acted or self._changes_a_value(line)

        return self.edits.lines | set(filter(counts, self.edits.other_lines))

    @cached_property
    def settings(self) -> set[Line]:
        """The lines that change a value. In a module that no case loads, any top-level one may."""

        def is_setting(line: Line) -> bool:
            file, name = line.function
            if line.kind is LineKind.FILE or name in ("", "__all__"):
                return False
            if outline.module_name(file) in self.head.imported.modules:
                return self._changes_a_value(line)
            return line.kind is LineKind.TOP_LEVEL

        return set(filter(is_setting, self.lines - self.edits.lines))

    def _changes_a_value(self, line: Line) -> bool:
        before, after = (s.digests.get(value_key(line.function)) for s in (self.base, self.head))
        return bool(before and after and before != after)

    def by_phase(self, base: Footprint | None, head: Trace) -> dict[int, set[Line]]:
        return {p: self.in_phase(p, base, head) for p in (SET_UP, CALLS, COUNTS, COMPILER)}

    def in_phase(self, phase: int, base: Footprint | None, head: Trace) -> set[Line]:
        ran = head.lines.get(phase, {})

        def has_run(line: Line) -> bool:
            file, name = line.function
            if line.kind is LineKind.FILE:
                return file in head.files.get(phase, ())
            if line.removed and base:
                statements = base.timed if phase == CALLS else base.statements
                return line.removed[1] in statements.get(f"{line.removed[0]}:{name}", ())
            return not ran.get(file, set()).isdisjoint(line.numbers)

        return set(filter(has_run, self.lines - self.settings)) | self._settings_read(phase, head)

    def _settings_read(self, phase: int, trace: Trace) -> set[Line]:
        if not (self.settings and (ran := trace.lines.get(phase))):
            return set()
        entered = statements_run(trace, phase, self.head)
        files, functions = {file for file, _ in entered}, {name for _, name in entered}
        classes = {part for name in functions for part in name.split(".")[:-1]}
        # Another class may have an attribute of the same name, so the owner must be used too.
        used = {key.partition(":")[2].partition(".")[0] for key in trace.reads | trace.classes}
        used |= {f"{name.rpartition('.')[2]}()" for name in functions}

        def is_named(name: str) -> bool:
            return name in classes or any(
                not self._lines_by_name(file).get(name, set()).isdisjoint(ran[file])
                for file in files
                if name.encode() in self.head.sources[file]
            )

        def is_read(line: Line) -> bool:
            parts = line.function[1].split(".")
            holds = not used.isdisjoint(self.holders_of({*parts}))
            return holds and any(map(is_named, self.holders_of({parts[-1]})))

        return set(filter(is_read, self.settings))

    def holders_of(self, names: Set[str]) -> set[str]:
        """`names`, plus the names whose values are derived from them at import time."""
        if (key := frozenset(names)) not in self._holders:
            found, new = set[str](), set(names)
            while new:
                found |= new
                new = {holder for name in new for holder in self._made_from.get(name, ())} - found
            self._holders[key] = found
        return self._holders[key]

    @cached_property
    def _made_from(self) -> dict[str, set[str]]:
        found = defaultdict[str, set[str]](set)
        for bound, used in (flow for file in self.head.files.values() for flow in file.flows):
            for name in used:
                found[name].update(bound)
        return found

    def _lines_by_name(self, file: str) -> dict[str, set[int]]:
        """The lines on which the file's functions read each variable or attribute."""
        if file not in self._names:
            found = self._names[file] = defaultdict[str, set[int]](set)
            for definition in outline.outline(self.head.sources[file]).functions.values():
                for name, line in (read for node in definition.nodes for read in _reads(node)):
                    found[name].add(line)
        return self._names[file]


def _reads(function: ast.AST) -> Iterator[tuple[str, int]]:
    for node in ast.walk(function):
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                yield name, node.end_lineno or node.lineno
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]):
                yield name, node.lineno
