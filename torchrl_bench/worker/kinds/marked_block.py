"""Compiles a script so that the block between two comments is handed over as a function."""

import ast
import difflib
import inspect
import io
import re
import tokenize
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

START, STOP = "# torchrl-bench: start", "# torchrl-bench: stop"
HOOK = "__torchrl_bench__"
"""The global that the script calls with the block."""
_BLOCK = "marked_block"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class MarkerError(Exception):
    pass


def _word(comment: str) -> str | None:
    """`start` or `stop` for a marker, however spelt. A near miss gives its text, all else None."""
    letters = re.sub("[^a-z]", "", comment.lower())
    exact = {f"torchrlbench{word}": word for word in ("start", "stop")}
    resembles = (
        re.match(r"(?i)#+\s*torchrl[-_ ]?bench\s*:", comment)
        or re.fullmatch(r"(?i)#+\s*torchrl[-_ ]?bench\W+[a-z]+(\s+(timing|here))?\W*", comment)
        or difflib.get_close_matches(letters, exact, cutoff=0.84)
    )
    return exact.get(letters) or (comment.strip() if resembles else None)


def _markers_in(source: bytes) -> list[tuple[str, int]]:
    return [
        (word, token.start[0])
        for token in tokenize.tokenize(io.BytesIO(source).readline)
        if token.type == tokenize.COMMENT and (word := _word(token.string))
    ]


def has_markers(file: Path) -> bool:
    try:
        return bool(_markers_in(file.read_bytes()))
    except (SyntaxError, tokenize.TokenError, UnicodeDecodeError):
        return False


def _marker_lines(source: bytes) -> tuple[int, int] | None:
    markers = _markers_in(source)
    if markers and [word for word, _ in markers] != ["start", "stop"]:
        found = ", ".join(f"`{word}` on line {line}" for word, line in markers)
        raise MarkerError(f"It has {found}. Write one `{START}` and then one `{STOP}`.")
    return (markers[0][1], markers[1][1]) if markers else None


def _bodies(node: ast.AST, above: list[ast.AST]) -> Iterator[tuple[list[ast.stmt], list[ast.AST]]]:
    """Each list of statements, the outer ones first, with the nodes around it."""
    around = [*above, node]
    for _, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            yield value, around
    for child in ast.iter_child_nodes(node):
        yield from _bodies(child, around)


class _Unannotated(ast.NodeTransformer):
    """Python refuses an annotation on a `nonlocal` or `global` name."""

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return ast.copy_location(plain, node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node


def _wrapped(block: list[ast.stmt], around: list[ast.AST], line: int) -> list[ast.stmt]:
    """Statements that define the block as a function with the same variables, and hand it over."""
    template = "\n" * (line - 1) + f"def {_BLOCK}(): pass\n{HOOK}({_BLOCK})"
    function, call = ast.parse(template).body
    assert isinstance(function, ast.FunctionDef)
    function.body = [_Unannotated().visit(statement) for statement in block]
    function.end_lineno = block[-1].end_lineno
    alone = compile(ast.fix_missing_locations(ast.Module([function], [])), "", "exec")
    code = next(constant for constant in alone.co_consts if isinstance(constant, CodeType))
    if code.co_flags & inspect.CO_GENERATOR:
        # Calling it would run nothing.
        raise MarkerError("They enclose a `yield`. Put them around the generator's use.")
    names = {name for name in (*code.co_varnames, *code.co_cellvars) if name.isidentifier()}
    owner = next((node for node in reversed(around) if isinstance(node, _FUNCTIONS)), None)
    global_names = names
    if owner:
        declared = (node.names for node in ast.walk(owner) if isinstance(node, ast.Global))
        global_names = names & set().union(*declared)
    local_names = sorted(names - global_names)
    function.body[:0] = [ast.Global([name]) for name in sorted(global_names)]
    function.body[:0] = [ast.Nonlocal([name]) for name in local_names]
    # Never reached. It keeps the names local to the function around the block.
    bindings: list[ast.stmt] = [ast.Delete([ast.Name(name, ast.Del())]) for name in local_names]
    return [function, call, ast.If(ast.Constant(False), bindings or [ast.Pass()], [])]


def _hand_over(tree: ast.Module, start: int, stop: int) -> str:
    """Replaces the statements between two lines with `_wrapped` ones, and returns their text."""
    marked = {n for n in ast.walk(tree) if isinstance(n, ast.stmt) and start < n.lineno <= stop}
    if not marked:
        raise MarkerError("There is no statement between them.")
    body, around = next(found for found in _bodies(tree, []) if marked.intersection(found[0]))
    block = [statement for statement in body if statement in marked]
    members = {node for statement in block for node in ast.walk(statement)}
    if marked - members or (block[-1].end_lineno or 0) > stop:
        raise MarkerError("They must enclose whole statements, at one indentation.")
    if any(isinstance(node, ast.For | ast.AsyncFor | ast.While) for node in around):
        raise MarkerError("They are inside a loop. Put them around it.")
    text, first = "\n".join(map(ast.unparse, block)), body.index(block[0])
    body[first : first + len(block)] = _wrapped(block, around, start)
    return text


def compiled(file: Path) -> tuple[CodeType, str]:
    """The script's code, and the text of its marked block, which is "" if it has none."""
    source = file.read_bytes()
    plain = compile(source, file, "exec", dont_inherit=True)
    if not (lines := _marker_lines(source)):
        return plain, ""
    where = f"The markers are on lines {lines[0]} and {lines[1]}."
    try:
        text = _hand_over(tree := ast.parse(source, file), *lines)
        return compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True), text
    except MarkerError as error:
        raise MarkerError(f"{where} {error}") from None
    except SyntaxError as error:
        reason = f"What they enclose cannot run as a function ({error.msg}). Move them."
        raise MarkerError(f"{where} {reason}") from None
