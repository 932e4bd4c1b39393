"""Names a piece of code in the same way on both sides of a pair."""

import ast
import functools
import linecache
import sys
from pathlib import Path
from types import CodeType, FrameType

LIBRARIES = ("torchrl", "tensordict", "torch")
WORKER = str(Path(__file__).parent)
"""The folder of all that the tool runs in a benchmark process."""
_LONGEST_LINE = 160
Functions = frozenset[tuple[str, str]]
"""Each is a file and a qualified name."""


def _library_roots() -> list[str]:
    """The folders that hold the libraries. An editable install's folder is not on `sys.path`."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in LIBRARIES)
    return [str(Path(file).parents[1]) for file in files if file]


@functools.cache
def relative(file: str) -> str:
    """The path from the file's import root."""
    roots = [root for root in (*sys.path, *_library_roots()) if file.startswith(f"{root}/")]
    longest = max(roots, key=len, default="")
    return file[len(longest) + 1 :] if longest else Path(file).name


@functools.cache
def is_harness(file: str) -> bool:
    """Whether the file is the tool's or asv's, and so never the cause of anything."""
    return file.startswith(WORKER) or "/asv_runner/" in file


def with_short_paths(text: str) -> str:
    """A traceback with paths such as torchrl/envs/common.py, as the repositories have them."""
    # A build that fails to import is on `sys.path`, and not in `sys.modules`.
    builds = [root for root in sys.path if Path(root, "torchrl").is_dir()]
    for root in sorted(filter(None, {*builds, *_library_roots()}), key=len, reverse=True):
        text = text.replace(f"{root}/", "")
    return text


def source_line(file: str, line: int) -> str:
    return linecache.getline(file, line).strip()[:_LONGEST_LINE]


@functools.cache
def function_key(file: str, name: str) -> str:
    """Identifies a function on both sides. A method that moved within its package keeps its key."""
    package = "/".join(Path(file).parts[:-1][:2])
    return f"{package if '.' in name else file}:{name}"


def qualified_name(code: CodeType) -> str:
    """`co_qualname`, which Python 3.10 lacks."""
    name = getattr(code, "co_qualname", None)
    return name or name_at(code.co_filename, code.co_firstlineno, code.co_name)


def frame_in(functions: Functions, frame: FrameType | None) -> FrameType | None:
    """The nearest frame of these functions, or of one that is nested in them."""
    while frame and functions:
        if (file := relative(frame.f_code.co_filename)).startswith("torchrl/"):
            name = qualified_name(frame.f_code).partition(".<locals>")[0]
            if (file, name) in functions:
                return frame
        frame = frame.f_back
    return None


def name_at(file: str, line: int, bare_name: str) -> str:
    """The qualified name of the function that begins on a line."""
    return next((name for first, _, name in _functions(file) if first == line), bare_name)


def name_around(file: str, line: int, bare_name: str) -> str:
    """The qualified name of the innermost function that holds a line."""
    holding = [name for first, last, name in _functions(file) if first <= line <= last]
    return holding[-1] if holding else bare_name


@functools.cache
def _functions(file: str) -> list[tuple[int, int, str]]:
    """Each function's first line, last line and qualified name, outer ones first."""
    found = []

    def walk(node: ast.AST, prefix: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(part.lineno for part in (child, *child.decorator_list))
                found.append((first, child.end_lineno or first, prefix + child.name))
                walk(child, f"{prefix}{child.name}.<locals>.")
            elif not isinstance(child, ast.expr):
                walk(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)

    walk(ast.parse("".join(linecache.getlines(file))), "")
    return found
