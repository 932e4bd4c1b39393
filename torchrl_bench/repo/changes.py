"""Which code differs between two copies of the `torchrl` package."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

Function = tuple[str, str]
"""A file, from `torchrl/` on, and the qualified name of a top-level function or a method."""


@dataclass(frozen=True)
class Changes:
    """Comments, docstrings and annotations of functions do not count."""

    functions: dict[Function, int] = field(default_factory=dict)
    """Those that were edited, with their line in head."""
    names: frozenset[str] = frozenset()
    """Constants, attributes, classes and functions that were added, removed or bound anew."""
    everything: bool = False
    """Whether something changed that any code may depend on, such as a patch at import time."""

    def __bool__(self) -> bool:
        return bool(self.functions or self.names or self.everything)

    def among(self, functions: Iterable[Function]) -> set[Function]:
        """The edited functions that hold any of these, which may be nested ones."""
        outer = {(file, name.partition(".<")[0]) for file, name in functions}
        return outer & self.functions.keys()

    def reach(
        self, functions: Iterable[Function], names: Set[str], not_called: Set[str] = frozenset()
    ) -> bool:
        """Whether code that ran these functions, and used these names, may now behave otherwise.

        `not_called` are names on branches that it did not take, as for work that comes rarely.
        """
        rare = any(name.rpartition(".")[2] in not_called for _, name in self.functions)
        return self.everything or rare or bool(self.names & names or self.among(functions))


class _WithoutProse(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)


@dataclass
class _Definition:
    """All statements of a module or a class that bind one name, or those that bind none."""

    is_function: bool
    line: int
    code: list[str] = field(default_factory=list)
    uses: set[str] = field(default_factory=set)
    """The names that it reads while the module is imported."""


def _bound_names(statement: ast.stmt) -> list[str]:
    """One empty name for a statement that may do anything."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return [target.id if isinstance(target, ast.Name) else "" for target in targets]
    return [""]


def _parts(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, ast.AST, Sequence[ast.AST]]]:
    """Each qualified name, with the code that defines it and the part of that run at import."""
    for statement in body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            origin = ast.Name(str(getattr(statement, "module", "")))
            for alias in statement.names:
                name = (alias.asname or alias.name).partition(".")[0].strip("*")
                yield prefix + name, ast.Attribute(origin, ast.dump(alias)), [ast.Name(alias.name)]
        elif isinstance(statement, ast.ClassDef):
            yield from _parts(statement.body, f"{prefix}{statement.name}.")
            statement.body = []
            yield prefix + statement.name, statement, [statement]
        elif isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + statement.name, statement, [statement.args, *statement.decorator_list]
        elif not isinstance(statement, ast.Pass):
            yield from ((prefix + name, statement, [statement]) for name in _bound_names(statement))


@functools.lru_cache(maxsize=512)
def _definitions(source: bytes) -> dict[str, _Definition]:
    found: dict[str, _Definition] = {}
    for name, node, at_import in _parts(_WithoutProse().visit(ast.parse(source)).body, ""):
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        definition = found.setdefault(name, _Definition(is_function, getattr(node, "lineno", 0)))
        definition.code.append(ast.dump(node))
        for part in (part for tree in at_import for part in ast.walk(tree)):
            if isinstance(part, ast.Name | ast.Attribute):
                definition.uses.add(part.id if isinstance(part, ast.Name) else part.attr)
    return found


def _files(root: Path) -> dict[str, bytes]:
    files = (f for f in (root / "torchrl").rglob("*") if f.is_file() and f.suffix != ".pyc")
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}


def between(base: Path, head: Path) -> Changes:
    """Each folder holds a `torchrl/`."""
    before, after = _files(base), _files(head)
    differing = [file for file in before | after if before.get(file) != after.get(file)]
    if any(not file.endswith((".py", ".pyi", ".md")) for file in differing):
        return Changes(everything=True)
    try:
        return _compare(before, after, [file for file in differing if file.endswith(".py")])
    except (SyntaxError, ValueError):
        return Changes(everything=True)


def _compare(before: dict[str, bytes], after: dict[str, bytes], files: list[str]) -> Changes:
    functions, names = dict[Function, int](), set[str]()
    for file in files:
        old, new = (_definitions(side.get(file, b"")) for side in (before, after))
        for name in old | new:
            owner, _, last = name.rpartition(".")
            if name in old and name in new:
                if old[name].code == new[name].code:
                    continue
                if old[name].is_function and new[name].is_function:
                    functions[file, name] = new[name].line
                    continue
            # The members of a new or removed class count as that class.
            if not owner or (owner in old and owner in new):
                names.add(last)
    names -= {"__all__"}
    sources = [text for file, text in after.items() if file.endswith(".py")]
    sources += [before[file] for file in files if file in before]
    names = {name for name in names if _is_used(name, after, before)}
    # A top-level function may run at import time too, as a decorator or to compute a constant.
    edited = {name for _, name in functions if "." not in name} - names
    names = _with_dependents(names | edited, sources) - edited
    # Python itself calls special methods, so no code names them.
    everything = any(not name or name.startswith("__") for name in names)
    return Changes(functions, frozenset(names), everything)


def _is_used(name: str, *sides: dict[str, bytes]) -> bool:
    """False for a name that is only ever assigned to."""
    word = name.encode()
    use = re.compile(rb"\b%b\b(?! = )" % re.escape(word))
    return any(word in text and use.search(text) for side in sides for text in side.values())


def _with_dependents(names: set[str], sources: list[bytes]) -> set[str]:
    """Adds what is computed from these names at import time, such as defaults and subclasses."""
    found, pending = set(names), set(names)
    while pending and "" not in found:
        mentioning = [text for text in sources if any(name.encode() in text for name in pending)]
        pending = {
            name.rpartition(".")[2]
            for text in mentioning
            for name, definition in _definitions(text).items()
            if definition.uses & pending
        } - found
        found |= pending
    return found
