"""The statements of a file that run for their effect, and how its top level passes values on."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .outline import FUNCTION, Outline, Statement, statements_of
from .syntax import walk

_SETTERS = ("setattr", "delattr", "__setattr__", "setitem", "next")
_NAMED_FOR_AN_EFFECT = re.compile(r"_?(set|register|(manual_)?seed|(en|dis)able|use_|add_)")
_ONLY_WORDS = ("warn", "warning", "info", "debug", "print", "__module__", "__qualname__")
"""Calls that print a message, and attributes that label an object."""
_OWN_MODULE = re.compile(r"sys\.modules\[(f?'torchrl|f'\{__(name|package)__\})\.")
UNKNOWN = "?"
"""The name in a path that stands for what a call returns."""


class Effect(NamedTuple):
    """A call whose result is dropped, or a change of an attribute or an item."""

    in_function: bool
    first: int
    last: int
    code: str
    paths: list[list[str]]
    """The names that lead to what it calls or changes, such as ["os", "environ"]."""
    calls: list[list[str]]
    """The same for the other calls of a top-level assignment, which may have an effect too."""
    names: list[str]


class Declaration(NamedTuple):
    """A statement outside functions, with one name that it binds or changes."""

    name: str
    """Qualified by the classes around it. Empty if it has none, as for the header of an `if`."""
    statement: Statement
    code: str

    @property
    def is_import(self) -> bool:
        return isinstance(self.statement.node, ast.Import | ast.ImportFrom)


def effects(file: Outline) -> Iterator[Effect]:
    """The file's effects. Statements on one line are one, since a trace cannot tell them apart."""
    by_line = defaultdict[tuple[bool, int], list[Statement]](list)
    for _, statement in _top_level(file):
        by_line[False, statement.lines.start].append(statement)
    for statement in (s for definition in file.functions.values() for s in definition.statements):
        by_line[True, statement.lines.start].append(statement)
    for (in_function, first), statements in by_line.items():
        nodes = [statement.node for statement in statements]
        targets = (target for node in nodes for target in _affected(node))
        paths = [_path(t) for t in targets if in_function or not _is_alias(t)]
        paths += [path for node in nodes for path in _named_for_an_effect(node)]
        paths = [path for path in paths if path[-1] not in _ONLY_WORDS]
        assigned = (node for node in nodes if isinstance(node, ast.Assign) and not in_function)
        if (calls := [path for node in assigned for path in _callees(node)]) or paths:
            last = max(statement.lines.stop for statement in statements) - 1
            names = sorted(set[str]().union(*map(_names, nodes)))
            code = "".join(map(ast.dump, nodes))
            yield Effect(in_function, first, last, code, paths, calls, names)


def _is_alias(target: ast.expr) -> bool:
    """Whether it sets a TorchRL module in `sys.modules`, which the import's record covers."""
    if not (isinstance(target, ast.Subscript) and isinstance(target.ctx, ast.Store)):
        return False
    return bool(_OWN_MODULE.match(ast.unparse(target)))


def _callees(node: ast.AST) -> list[list[str]]:
    return [_path(part.func) for part in walk(node) if isinstance(part, ast.Call)]


def _named_for_an_effect(node: ast.AST) -> list[list[str]]:
    """Calls such as `old = numpy.seterr(...)`, and decorators that register."""
    if isinstance(node, ast.Assign | ast.Return):
        callees = (path for path in _callees(node) if path != ["set"])
        return [path for path in callees if _NAMED_FOR_AN_EFFECT.match(path[-1])]
    decorators = (_path(getattr(d, "func", d)) for d in getattr(node, "decorator_list", ()))
    return [path for path in decorators if "register" in path[-1]]


def declarations(file: Outline) -> Iterator[Declaration]:
    """The file's declarations, less function headers, which count as part of the function."""
    for prefix, statement in _top_level(file):
        node = statement.node
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = getattr(node, "level", 0), getattr(node, "module", "")
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                yield Declaration(prefix + name, statement, repr((source, alias.name)))
        elif not isinstance(node, FUNCTION):
            for name in _bound(node) or [""]:
                yield Declaration((prefix + name).rstrip("."), statement, ast.dump(node))


def flows(file: Outline) -> Iterator[tuple[list[str], list[str]]]:
    """Pairs of names that the import binds, and the names from which it makes their values."""
    for _, (node, *_) in _top_level(file):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (([a.asname], [a.name]) for a in node.names if a.asname)
        elif isinstance(node, FUNCTION):
            positional = [*node.args.posonlyargs, *node.args.args][::-1]
            defaults = (
                *zip(positional, node.args.defaults[::-1], strict=False),
                *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
            )
            for parameter, default in defaults:
                if default and (used := _names(default)):
                    yield [parameter.arg, f"{node.name}()"], sorted(used)
        elif bound := [part for name in _bound(node) for part in name.split(".")]:
            yield bound, sorted(_names(node))


def _top_level(file: Outline) -> Iterator[tuple[str, Statement]]:
    """Each statement with the classes around it, such as "Loss.Keys."."""
    classes: list[tuple[int, str]] = []
    for statement in statements_of(ast.Module(file.top_level, [])):
        classes = [around for around in classes if around[0] < len(statement.place)]
        yield "".join(f"{name}." for _, name in classes), statement
        if isinstance(statement.node, ast.ClassDef):
            classes.append((len(statement.place), statement.node.name))


def _bound(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ClassDef):
        return [node.name]
    names = (part for part in walk(node) if isinstance(part, ast.Name))
    found = [name.id for name in names if not isinstance(name.ctx, ast.Load)]
    is_call = isinstance(node, ast.Expr)
    for path in map(_path, _affected(node)):
        found.append(".".join(path[: 1 if is_call or UNKNOWN in path else 2]))
    return list(dict.fromkeys(found))


def _affected(node: ast.AST) -> list[ast.expr]:
    """What a statement calls for the effect, and what it stores into."""
    found: list[ast.expr] = [
        part
        for part in walk(node)
        if isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load)
    ]
    if isinstance(node, ast.AugAssign) and not found:
        return [node.target]
    drops = isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "_"
    if isinstance(node, ast.Expr | ast.Assign) and (drops or isinstance(node, ast.Expr)):
        found += _called(node.value)
    return found


def _called(node: ast.AST) -> Iterator[ast.expr]:
    """The outermost calls. `setattr` and `next` count as changing their first argument."""
    if not isinstance(node, ast.Call):
        for child in ast.iter_child_nodes(node):
            yield from _called(child)
    elif _path(node.func)[-1] in _SETTERS and node.args:
        yield ast.Attribute(node.args[0], UNKNOWN)
    else:
        yield node.func


def _path(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Attribute):
        return [*_path(node.value), node.attr]
    if isinstance(node, ast.Subscript):
        return _path(node.value)
    if isinstance(node, ast.Call):
        return [*_path(node.func), UNKNOWN]
    return [node.id if isinstance(node, ast.Name) else UNKNOWN]


def _names(node: ast.AST) -> set[str]:
    parts = (p for p in walk(node) if isinstance(p, ast.Name | ast.Attribute))
    return {part.id if isinstance(part, ast.Name) else part.attr for part in parts}
