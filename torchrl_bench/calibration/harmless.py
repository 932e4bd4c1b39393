"""Edits that change the work of a function and not its result, as most pull requests do."""

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .rewriting import Function

_PLAIN_NAMES = {"isinstance", "len", "hasattr", "torch"}


def _always_run(function: Function) -> Iterator[ast.stmt]:
    """The body up to the first statement that can return, so that every call runs the edit."""
    for statement in function.body:
        yield statement
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return


def _branches(function: Function) -> Iterator[ast.If]:
    return (statement for statement in _always_run(function) if isinstance(statement, ast.If))


def _add_check(function: Function) -> str | None:
    if not function.parameters:
        return None
    name = function.parameters[-1]
    return function.with_first(
        f"if {name} is NotImplemented:\n    raise TypeError('{name} is not supported')"
    )


def _add_operator(function: Function) -> str | None:
    if "\nimport torch\n" not in function.text or "import torch" in ast.unparse(function.node):
        return None
    return function.with_first("torch.ones(4).mul(2)")


def _add_call(function: Function) -> str | None:
    helper = "def _count_given(*values):\n    return len(values)"
    return function.with_first(f"_count_given({', '.join(function.parameters[:3])})", helper)


def _swap_branches(function: Function) -> str | None:
    for branch in (branch for branch in _branches(function) if branch.orelse):
        swapped = ast.If(ast.UnaryOp(ast.Not(), branch.test), branch.orelse, branch.body)
        return function.replacing([branch], ast.unparse(swapped))
    return None


def _name_result(function: Function) -> str | None:
    *_, last = _always_run(function)
    if not (isinstance(last, ast.Return) and last.value):
        return None
    return function.replacing(
        [last], f"_results = [{ast.unparse(last.value)}]\nreturn _results.pop()"
    )


def _extract_helper(function: Function) -> str | None:
    for branch in _branches(function):
        names = {node.id for node in ast.walk(branch.test) if isinstance(node, ast.Name)}
        test, given = ast.unparse(branch.test), ", ".join(sorted(names & {*function.parameters}))
        # A private attribute has another name outside its class.
        if names <= {*function.parameters, *_PLAIN_NAMES} and ".__" not in test:
            asking = ast.If(
                ast.parse(f"_holds({given})", mode="eval").body, branch.body, branch.orelse
            )
            helper = f"def _holds({given}):\n    return {test}"
            return function.replacing([branch], ast.unparse(asking), helper)
    return None


class Edit(NamedTuple):
    apply: Callable[[Function], str | None]
    """Gives the file's new text, or None if the edit does not fit the function."""
    steps: int
    """An upper bound on its cost with cold caches, in steps of busy work of about 15 ns each."""


EDITS = {
    "added check": Edit(_add_check, 10),
    "added operator": Edit(_add_operator, 1500),
    "added call": Edit(_add_call, 30),
    "swapped branches": Edit(_swap_branches, 5),
    "rewritten statement": Edit(_name_result, 20),
    "extracted helper": Edit(_extract_helper, 30),
}
