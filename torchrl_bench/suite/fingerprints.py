"""Versions for a user's own benchmarks, so that a stored history ends when their work changes.

Results store these hashes, so what goes into them is fixed: docstrings and annotations count.
"""

import ast
import functools
from collections.abc import Iterator, Set
from pathlib import Path

from ..base import store

_UNDER_TEST = ("torchrl", "tensordict")


@functools.cache
def tree(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        # The file may use a newer Python's syntax. Then all its bytes count, so any edit does.
        return ast.Module([ast.Expr(ast.Constant(file.read_bytes()))], [])


@functools.cache
def _imports(file: Path) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(tree(file)) if isinstance(node, ast.Import | ast.ImportFrom)]


def _imported(file: Path, roots: list[Path]) -> Iterator[Path]:
    """The files that `file` imports from its package, or from under one of `roots`."""
    for node in _imports(file):
        if isinstance(node, ast.Import):
            bases, names = roots, [alias.name for alias in node.names]
        else:
            bases = list(file.parents)[node.level - 1 : node.level] if node.level else roots
            names = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
        for parts in (name.split(".") for name in names):
            if bases is roots and parts[0] in _UNDER_TEST:
                continue
            for base in bases:
                for module in (base.joinpath(*parts[: end + 1]) for end in range(len(parts))):
                    yield from filter(Path.is_file, (Path(f"{module}.py"), module / "__init__.py"))


@functools.cache
def helpers(file: Path, with_conftest: bool) -> list[Path]:
    """The user's other files that `file` depends on, found in its folder and those above."""
    roots = list(file.parents)
    names = ("__init__.py", "conftest.py") if with_conftest else ("__init__.py",)
    pending = [file, *filter(Path.is_file, (root / name for root in roots for name in names))]
    found = set()
    while pending:
        if (current := pending.pop()) not in found:
            found.add(current)
            pending += _imported(current, [current.parent, *roots])
    return sorted(found - {file})


@functools.cache
def _statements(file: Path) -> list[tuple[str, str, set[str]]]:
    """For each top-level statement: the name that it defines, its code, and the names it uses."""
    return [
        (
            getattr(statement, "name", ""),
            ast.unparse(statement),
            {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)},
        )
        for statement in tree(file).body
    ]


def versions(file: Path, owners: Set[str], with_conftest: bool, *more: object) -> dict[str, str]:
    """A version for each owner, which is the function or class that defines a benchmark.

    It hashes the code of the file and of its helpers, without comments and layout. Other owners in
    the file are left out, unless the hashed code uses them.
    """
    statements, apart = _statements(file), owners - {""}
    shared = [code for helper in helpers(file, with_conftest) for _, code, _ in _statements(helper)]
    positions: dict[str, list[int]] = {"": []}
    for position, (defined, _, _) in enumerate(statements):
        positions.setdefault(defined * (defined in apart), []).append(position)

    def version(owner: str) -> str:
        pending, kept = {"", owner}, set[str]()
        while pending:
            kept.add(name := pending.pop())
            for position in positions.get(name, ()):
                pending |= (statements[position][2] & apart) - kept
        own = sorted(position for name in kept for position in positions.get(name, ()))
        return store.key([statements[position][1] for position in own], shared, *more)

    return {owner: version(owner) for owner in owners}
