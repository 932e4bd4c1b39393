"""Finds a user's benchmark files by reading their source, since importing a script would run it."""

import ast
import logging
import re
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BenchError
from ..suite.fingerprints import helpers, tree

log = logging.getLogger(__name__)

_ASV = re.compile(r"(time|timeraw|mem|peakmem|track)_|(Time|Timeraw|Mem|PeakMem|Track)[A-Z_]")
_BY_MARK = re.compile(rb"(mark|@\w+)\.benchmark\b|(usefixtures|getfixturevalue)\(.*benchmark")
_TIMERS = "benchmark", "benchmark_weave", "codspeed_benchmark"
_WORDS = "id", "attr", "name", "value"
"""The fields of syntax nodes that hold names and strings."""
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Found(NamedTuple):
    kind: str
    files: list[Path]
    lookalikes: list[tuple[Path, str]]
    """The functions that look like benchmarks, with their files."""


def find(path: Path) -> Found:
    functions = {file: _defined(file) for file in _python_files(path)}
    above = filter(Path.is_file, (folder / "conftest.py" for folder in path.parents))
    shared = [function for file in above for function in _defined(file)]
    timers = _timing_fixtures([*shared, *(f for found in functions.values() for f in found)])
    plain, takers, tests = (dict[Path, list[_Function]]() for _ in range(3))
    for file, found in functions.items():
        marked = bool(_BY_MARK.search(file.read_bytes()))
        for function in (function for function in found if not _is_fixture(function)):
            takes = not timers.isdisjoint(_parameters(function))
            kinds = [plain] * bool(_ASV.match(function.name)) + [takers] * takes
            for kind in kinds + [tests] * (function.name.startswith("test") and (takes or marked)):
                kind.setdefault(file, []).append(function)
    any_test = any(f.name.startswith("test") for found in functions.values() for f in found)
    if tests or (not plain and (any_test or takers)):
        for file, found in plain.items():
            # A function with other parameters is more likely a helper of the tests.
            if any(_parameters(function)[:1] in ([], ["self"]) for function in found):
                log.warning("The asv benchmarks in %s need a --suite of their own", file)
        return Found("pytest", list(tests), _never_called(takers, list(functions)))
    # As asv does, import a whole package. Elsewhere, a file may be a script that runs on import.
    owners = {n.name for file in plain for n in ast.walk(tree(file)) if isinstance(n, ast.ClassDef)}
    files = [
        file
        for file in functions
        if file in plain
        or _is_module_of(path, file)
        or (_may_make_benchmarks(file, owners) and not _is_script(file))
    ]
    if path.is_file() and not (plain or _may_make_benchmarks(path, owners)):
        files *= b"class " in path.read_bytes()
    if not files:
        raise BenchError(no_benchmarks(path))
    used = {helper for file in files for helper in helpers(file, False)}
    if left_out := [file for file in functions if file not in {*files, *used}]:
        log.warning(
            "Not imported, since they look like scripts or define no benchmark: %s. If one has "
            "benchmarks, put an __init__.py beside it and in each folder above, up to %s",
            *(", ".join(str(file.relative_to(path)) for file in left_out), path),
        )
    return Found("asv", files, _never_called(plain | takers, files))


def _may_make_benchmarks(file: Path, owners: Set[str]) -> bool:
    """Whether the file has a benchmark-like name, even in a string, or names one of `owners`."""
    nodes = ast.walk(tree(file))
    words = (getattr(node, field, None) for node in nodes for field in _WORDS)
    parts = (word.rpartition(".")[2] for word in words if isinstance(word, str))
    return any(_ASV.match(part) or part in owners for part in parts)


def _is_script(file: Path) -> bool:
    """Whether importing it calls something for its effect, other than to define a name."""
    pending: list[ast.AST] = list(tree(file).body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            if not re.match(r"setattr|globals|vars|locals", ast.unparse(node)):
                return True
        elif not isinstance(node, _Function | ast.ClassDef | ast.expr):
            is_main = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
            pending += () if is_main else ast.iter_child_nodes(node)
    return False


def no_benchmarks(path: Path) -> str:
    return (
        f"{path} has no asv benchmark, such as `time_step`, and no test that takes the `benchmark` "
        "fixture. Name a plain test as FILE::TEST. To time a whole program, use --script."
    )


def _defined(file: Path) -> list[_Function]:
    if found := list(_functions(tree(file).body)):
        return found
    # A file that does not parse here must still be imported, to run or to show its error.
    heads = re.findall(rb"(?m)^\s*(?:async )?def (\w+)\(([^)]*)", file.read_bytes())
    stubs = (b"def %b(%b): 0" % (name, b"benchmark" * (b"benchmark" in of)) for name, of in heads)
    return list(_functions(ast.parse(b"\n".join(stubs)).body))


def _functions(body: Sequence[ast.AST]) -> Iterator[_Function]:
    """The functions and methods that are not nested in another function."""
    for node in body:
        if isinstance(node, _Function):
            yield node
        elif not isinstance(node, ast.expr):
            yield from _functions(list(ast.iter_child_nodes(node)))


def _parameters(function: _Function) -> list[str]:
    arguments = function.args
    return [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]


def _is_fixture(function: _Function) -> bool:
    return any(
        "fixture" in ast.unparse(d).replace("usefixtures", "") for d in function.decorator_list
    )


def _timing_fixtures(functions: Sequence[_Function]) -> set[str]:
    """`benchmark`, and the fixtures that take it, directly or not."""
    found, fixtures = {*_TIMERS}, list(filter(_is_fixture, functions))
    takes = {
        f: {*_parameters(f), *re.findall(r"getfixturevalue\('(\w+)", ast.unparse(f))}
        for f in fixtures
    }
    while new := [f for f in fixtures if f.name not in found and found & takes[f]]:
        for fixture in new:
            keywords = (k for d in fixture.decorator_list for k in getattr(d, "keywords", ()))
            aliases = (getattr(k.value, "value", "") for k in keywords if k.arg == "name")
            found.update([fixture.name, *aliases])
    return found


def _never_called(
    functions: dict[Path, list[_Function]], files: Sequence[Path]
) -> list[tuple[Path, str]]:
    """The functions that no file calls. A function that is called is a helper, not a benchmark."""
    nodes = (node for file in files for node in ast.walk(tree(file)) if isinstance(node, ast.Call))
    called = {getattr(node.func, "id", None) or getattr(node.func, "attr", None) for node in nodes}
    return [
        (file, f.name) for file, found in functions.items() for f in found if f.name not in called
    ]


def _is_module_of(suite: Path, file: Path) -> bool:
    folders = (folder for folder in file.parents if folder.is_relative_to(suite))
    return file.name != "__main__.py" and all((f / "__init__.py").is_file() for f in folders)


def _python_files(path: Path) -> Iterator[Path]:
    """The Python files under `path`, outside hidden folders and virtual environments."""
    if path.is_file():
        yield from [path] * (path.suffix == ".py")
    elif path.is_dir() and not (path / "pyvenv.cfg").exists():
        for entry in sorted(path.glob("[!.]*")):
            yield from _python_files(entry) if entry.is_file() or not entry.is_symlink() else ()
