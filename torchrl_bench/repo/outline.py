"""A Python file as its functions and its top level, without comments, docstrings or annotations."""

import ast
import copy
import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .git import LARGE_BYTES
from .syntax import WithoutProse, walk

Function = tuple[str, str]
"""A file, from `torchrl/` on, and the qualified name of a top-level function or a method."""
Sources = dict[str, bytes]

TOP_LEVEL = "<module>"
FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_WITHOUT_CODE = ast.Pass | ast.Global | ast.Nonlocal | ast.Try


def sources(root: Path) -> Sources:
    """The files of the `torchrl/` in a folder."""
    files = (f for f in (root / "torchrl").rglob("*") if f.suffix != ".pyc" and f.is_file())
    return {file.relative_to(root).as_posix(): _content(file) for file in files}


def _content(file: Path) -> bytes:
    """A file's bytes, or a digest for a large data file, which is only ever compared."""
    if file.suffix == ".py" or file.stat().st_size < LARGE_BYTES:
        return file.read_bytes()
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while piece := stream.read(2**20):
            digest.update(piece)
    return digest.hexdigest().encode()


def is_native(file: str) -> bool:
    """Whether the file is the native extension, or one of its sources."""
    return file.startswith(("torchrl/csrc/", "torchrl/_torchrl."))


def module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class _WhatRuns(WithoutProse):
    def visit_Pass(self, _: ast.Pass) -> None:
        return None

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        decorators = (ast.unparse(getattr(part, "func", part)) for part in node.decorator_list)
        if any(name.rpartition(".")[2] in _READ_ANNOTATIONS for name in decorators):
            node.body = node.body[ast.get_docstring(node) is not None :]
            return node
        return super().visit_FunctionDef(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if ast.unparse(node.test) in _TYPE_CHECKING else node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.keywords = [*node.keywords, _fields(node)]
        return self.generic_visit(node)


def _fields(node: ast.ClassDef) -> ast.keyword:
    """What a dataclass or a tensorclass takes from the annotations: its fields, in order."""
    fields = [
        (ast.unparse(part.target), [k for k in _NOT_FIELDS if k in ast.unparse(part.annotation)])
        for part in node.body
        if isinstance(part, ast.AnnAssign)
    ]
    return ast.keyword("fields", ast.Constant(str(fields)))


_TYPE_CHECKING = ("TYPE_CHECKING", "typing.TYPE_CHECKING")
_NOT_FIELDS = ("ClassVar", "InitVar", "KW_ONLY")
_READ_ANNOTATIONS = ("jit", "script", "register")
"""The decorators of Triton, TorchScript and `singledispatch`, for which annotations are code."""


def optional_parts(statement: ast.AST) -> Iterator[ast.expr]:
    """The expressions that may be skipped when the statement runs."""
    for node in walk(statement):
        if isinstance(node, ast.IfExp):
            yield from (node.body, node.orelse)
        elif isinstance(node, ast.BoolOp):
            yield from node.values[1:]
        elif isinstance(node, ast.Lambda):
            yield node.body
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.GeneratorExp):
            yield node.elt
        elif isinstance(node, ast.DictComp):
            yield from (node.key, node.value)


class Statement(NamedTuple):
    """A statement, less the statements inside it."""

    node: ast.AST
    lines: range
    place: tuple[str, ...]
    """The blocks around it, outermost first, such as ("For.body", "If.orelse")."""
    condition: str
    """The header of the innermost block around it."""


def _has_blocks(node: ast.AST) -> bool:
    return hasattr(node, "body") or hasattr(node, "cases")


def _header(node: ast.AST) -> ast.AST:
    if not _has_blocks(node):
        return node
    header = copy.copy(node)
    for block in _BLOCKS:
        if isinstance(getattr(node, block, None), list):
            setattr(header, block, [])
    return header


def statements_of(parent: ast.AST, above: tuple[str, ...] = ()) -> Iterator[Statement]:
    has_condition = above and getattr(parent, "body", None) and not isinstance(parent, ast.ClassDef)
    condition = ast.dump(_header(parent)) if has_condition else ""
    for block in _BLOCKS:
        place = (*above, f"{type(parent).__name__}.{block}")
        for node in getattr(parent, block, ()):
            if not isinstance(node, _WITHOUT_CODE):
                header = _header(node)
                lines = [part.lineno for part in walk(header) if hasattr(part, "lineno")]
                yield Statement(header, range(min(lines), max(lines) + 1), place, condition)
            if _has_blocks(node):
                yield from statements_of(node, place)


@dataclass
class Definition:
    """A top-level function or a method, with any others of its name, such as a setter."""

    nodes: list[ast.FunctionDef | ast.AsyncFunctionDef] = field(default_factory=list)

    @property
    def line(self) -> int:
        return self.nodes[-1].lineno

    @cached_property
    def declaration(self) -> list[str]:
        """Its signature and decorators."""
        return [ast.dump(_header(node)) for node in self.nodes]

    @cached_property
    def code(self) -> list[str]:
        return [ast.dump(node) for node in self.nodes]

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for node in self.nodes for statement in statements_of(node)]


class Outline(NamedTuple):
    functions: dict[str, Definition]
    """By qualified name. A function in a function is part of the outer one."""
    top_level: list[ast.stmt]
    """What runs when the file is imported: all but the bodies of those functions."""


def _split(body: list[Any], prefix: str, functions: dict[str, Definition]) -> list[Any]:
    """Moves the functions of a block into `functions`, and returns what is left of it."""
    rest = []
    for node in body:
        header = _header(node)
        if isinstance(node, FUNCTION):
            functions.setdefault(prefix + node.name, Definition()).nodes.append(node)
        else:
            inner = f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix
            for block in _BLOCKS:
                if isinstance(getattr(node, block, None), list):
                    setattr(header, block, _split(getattr(node, block), inner, functions))
        rest.append(header)
    return rest


@functools.lru_cache(maxsize=256)
def outline(source: bytes) -> Outline:
    """A file's outline. It is empty if the file does not parse, since none of it can run."""
    functions: dict[str, Definition] = {}
    try:
        tree = _WhatRuns().visit(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError):
        return Outline(functions, [])
    return Outline(functions, _split(tree.body, "", functions))


def owner(qualified_name: str) -> str:
    """The function that holds a piece of running code, which may be nested in it."""
    return qualified_name.partition(".<locals>")[0]
