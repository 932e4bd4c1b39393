"""Edits one function of a source file, and leaves the rest of the text as it is."""

import ast
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass


def first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


@dataclass(frozen=True)
class Function:
    file: str
    name: str
    node: ast.FunctionDef
    top: ast.stmt
    """The module's statement that holds it."""
    text: str

    @property
    def key(self) -> str:
        """The function's `file:line`, by which a survey names it."""
        return f"{self.file}:{first_line(self.node)}"

    @property
    def body(self) -> list[ast.stmt]:
        return self.node.body[int(ast.get_docstring(self.node) is not None) :]

    @property
    def parameters(self) -> list[str]:
        return [node.arg for node in ast.walk(self.node.args) if isinstance(node, ast.arg)]

    def with_first(self, code: str, above: str = "") -> str:
        """The file's text, with code at the start of the body."""
        start = first_line(self.body[0])
        return self._spliced(start, start - 1, code, above)

    def replacing(self, statements: list[ast.stmt], code: str, above: str = "") -> str:
        """The file's text, with code in the place of some neighbouring statements of the body."""
        return self._spliced(first_line(statements[0]), statements[-1].end_lineno or 0, code, above)

    def _spliced(self, first: int, last: int, code: str, above: str) -> str:
        """`above` goes to the top level before the function, which the import may call."""
        lines = self.text.split("\n")
        lines[first - 1 : last] = [textwrap.indent(code, " " * self.body[0].col_offset)]
        if above:
            lines.insert(first_line(self.top) - 1, f"{above}\n\n")
        return "\n".join(lines)


def functions(file: str, text: str) -> list[Function]:
    """The file's functions whose body is on lines of its own, in order."""
    module, lines = ast.parse(text), text.split("\n")

    def within(node: ast.AST, prefix: str, top: ast.stmt) -> Iterator[Function]:
        if isinstance(node, ast.FunctionDef):
            yield Function(file, prefix + node.name, node, top, text)
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            prefix += f"{node.name}."
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from within(child, prefix, top)

    found = (function for top in module.body for function in within(top, "", top))
    return [
        f for f in found if f.body and lines[f.body[0].lineno - 1][: f.body[0].col_offset].isspace()
    ]
