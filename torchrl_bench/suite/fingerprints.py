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
def _tree(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        # The benchmarks' Python may be newer than this one. Then any edit counts.
        return ast.Module([ast.Expr(ast.Constant(file.read_bytes()))], [])


def _imported(file: Path, roots: list[Path]) -> Iterator[Path]:
    """The files that `file` imports from its package, or from under one of `roots`."""
    for node in ast.walk(_tree(file)):
        if isinstance(node, ast.Import):
            bases, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            bases = list(file.parents)[node.level - 1 : node.level] if node.level else roots
            names = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
        else:
            continue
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
        for statement in _tree(file).body
    ]


def version(file: Path, others: Set[str], with_conftest: bool, *more: object) -> str:
    """A hash of the file's code and its helpers'. Comments and layout do not count.

    Nor do `others`, the functions and classes of other benchmarks, unless the rest uses them.
    """
    left_out = set(others)
    while used := left_out.intersection(
        name for defined, _, names in _statements(file) if defined not in left_out for name in names
    ):
        left_out -= used
    own = [code for defined, code, _ in _statements(file) if defined not in left_out]
    shared = [code for helper in helpers(file, with_conftest) for _, code, _ in _statements(helper)]
    return store.key(own, shared, *more)
