"""What each benchmark measures, from the docstrings and source of the suite."""

import ast
import functools
import re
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
    """The docstrings of the module, the class and the method."""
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
                topic, workload = (ast.get_docstring(part) or "" for part in (tree, node))
                workload = workload or _inherited(node, suite, tree)
                source = "\n".join(lines[node.lineno - 1 : node.end_lineno])
                place = f"{suite.name}/{file}:{node.lineno}"
                return Description(topic.partition("\n\n")[0], workload, figure, place, source)
    return Description("", "", figure, "", benchmark.code)


def _inherited(node: ast.AST, suite: Path, module: ast.Module) -> str:
    """The docstring of its most basic class, in the module or among the suite's losses."""
    text = ""
    trees = module, _parsed(suite / "support" / "loss.py")[1]
    known = {n.name: n for tree in trees for n in tree.body if isinstance(n, ast.ClassDef)}
    while bases := [
        known.pop(b.id) for b in getattr(node, "bases", ()) if getattr(b, "id", "") in known
    ]:
        text = ast.get_docstring(node := bases[0]) or text
    return text


@functools.cache
def _parsed(file: Path) -> tuple[list[str], ast.Module]:
    """Nothing for a file that is gone, or that is written for a newer Python."""
    try:
        source = file.read_bytes()
        return source.decode(errors="replace").split("\n"), ast.parse(source)
    except (OSError, SyntaxError, ValueError):
        return [], ast.parse("")
