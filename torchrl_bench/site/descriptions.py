"""What each benchmark measures, from the docstrings and source of the suite."""

import ast
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..history.result_schema import Benchmark

_METHOD_DOCSTRING = re.compile(r'\A(?:(?!\ndef ).)*?:\n\s+"""(.*?)"""', re.DOTALL)
_MEASURES = {
    "seconds": "The time of one call.",
    "peakmemory": "The most memory that the workload holds at one time.",
}


@dataclass(frozen=True)
class Description:
    topic: str
    workload: str
    figure: str
    """`topic`, `workload` and `figure` are the docstrings of the module, the class and the method.
    That of the class is preceded by that of its most basic documented ancestor.
    """
    place: str
    """The file and line in the suite. Empty where `source` is only what asv stored."""
    source: str


def describe(benchmark: Benchmark, suite: Path) -> Description:
    *owners, method = benchmark.name.split(".")
    docstring = _METHOD_DOCSTRING.match(benchmark.code.partition("def ")[2])
    figure = docstring[1] if docstring else ""
    figure = " ".join(figure.split()) or _MEASURES.get(benchmark.type, "")
    figure = figure or _MEASURES.get(benchmark.rate or benchmark.unit, "")
    for *module, name in filter(None, (owners, [*owners, method])):
        file = "/".join(module) + ".py"
        lines, tree = _parsed(suite / file)
        for node in tree.body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                topic = ast.get_docstring(tree) or ""
                bases = filter(ast.get_docstring, _bases(node, suite / file))
                parts = [*[b for b in bases if b in tree.body or _has_timing(b)][-1:], node]
                workload = " ".join(filter(None, map(ast.get_docstring, parts)))
                source = "\n".join(lines[node.lineno - 1 : node.end_lineno])
                place = f"{suite.name}/{file}:{node.lineno}"
                return Description(topic.partition("\n\n")[0], workload, figure, place, source)
    return Description("", "", figure, "", benchmark.code)


def _bases(
    node: ast.AST, file: Path, seen: frozenset[ast.AST] = frozenset()
) -> Iterator[ast.ClassDef]:
    """A class's ancestors in its file and in the file's relative imports, the nearest first."""
    names = {base.id for base in getattr(node, "bases", ()) if isinstance(base, ast.Name)}
    imported = (
        file.parents[found.level - 1] / f"{found.module.replace('.', '/')}.py"
        for found in _parsed(file)[1].body
        if isinstance(found, ast.ImportFrom) and found.module and 0 < found.level < len(file.parts)
        if names & {alias.name for alias in found.names}
    )
    for source in file, *imported:
        for base in _parsed(source)[1].body:
            if isinstance(base, ast.ClassDef) and base.name in names and base not in seen | {node}:
                yield base
                yield from _bases(base, source, seen | {node})


def _has_timing(node: ast.ClassDef) -> bool:
    """Whether the class has a `time_` method. An imported base without one is no workload."""
    return any(isinstance(m, ast.FunctionDef) and m.name.startswith("time_") for m in node.body)


@functools.cache
def _parsed(file: Path) -> tuple[list[str], ast.Module]:
    """A file's lines and tree. Both are empty if it is gone or written for a newer Python."""
    try:
        source = file.read_bytes()
        return source.decode(errors="replace").split("\n"), ast.parse(source)
    except (OSError, SyntaxError, ValueError):
        return [], ast.parse("")
