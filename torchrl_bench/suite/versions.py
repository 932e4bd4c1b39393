"""Fingerprints of the code behind each benchmark, to catch work that changed under an old version.

A fingerprint covers the class and every suite definition it reaches, as syntax trees: comments,
docstrings, annotations, layout and the attributes that only select or schedule do not count.
"""

import ast
import functools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..base import output, store
from ..base.errors import BenchError
from ..repo.syntax import WithoutProse
from .catalog import Case

LOCK = "versions.lock"
_NOT_WORK = {
    *("version", "params", "param_names", "quick", "gate", "invalid", "multiprocess"),
    *("timeout", "rounds", "repeat", "sample_time", "floor", "throughput", "sizes"),
}
_Definition = tuple[Path, str]


class _Work(WithoutProse):
    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        node.decorator_list = [
            decorator
            for decorator in node.decorator_list
            if not ast.unparse(decorator).removeprefix("figures.").startswith("attributes(")
        ]
        return super().visit_FunctionDef(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        node.body = [member for member in node.body if not set(_names(member)) & _NOT_WORK]
        return node


def _names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign):
        targets = [node for target in statement.targets for node in ast.walk(target)]
        return [node.id for node in targets if isinstance(node, ast.Name)]
    return []


class _Suite:
    def __init__(self) -> None:
        self.tree = functools.cache(lambda file: _Work().visit(ast.parse(file.read_bytes())))
        self.imports = functools.cache(self._imports)
        # Most definitions are reached from many benchmarks.
        self.definitions = functools.cache(self._definitions)
        self.work = functools.cache(
            lambda file, name: store.key(list(self.code(file, name, set())))
        )

    def _imports(self, file: Path) -> dict[str, tuple[Path, str | None]]:
        """Each name imported from the suite: its file, and its name there unless it is a module."""
        found: dict[str, tuple[Path, str | None]] = {}
        for node in ast.walk(self.tree(file)):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                for alias in node.names:
                    module = base / f"{alias.name}.py"
                    owner = base / "__init__.py" if base.is_dir() else base.with_suffix(".py")
                    origin = (module, None) if module.is_file() else (owner, alias.name)
                    found[alias.asname or alias.name] = origin
        return found

    def _definitions(self, file: Path, name: str) -> list[tuple[str, list[ast.AST]]]:
        """The text of each statement that defines the name, and the names and attributes in it."""
        return [
            (ast.unparse(s), [n for n in ast.walk(s) if isinstance(n, ast.Name | ast.Attribute)])
            for s in self.tree(file).body
            if name in _names(s)
        ]

    def code(self, file: Path, name: str, seen: set[_Definition]) -> Iterator[str]:
        if (file, name) in seen:
            return
        seen.add((file, name))
        imports = self.imports(file)
        if name in imports and (original := imports[name][1]):
            yield from self.code(imports[name][0], original, seen)
        for text, nodes in self.definitions(file, name):
            yield text
            for node in nodes:
                if isinstance(node, ast.Name):
                    yield from self.code(file, node.id, seen)
                elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                    module, original = imports.get(node.value.id, (None, None))
                    if module and not original:
                        yield from self.code(module, node.attr, seen)


def current(suite: Path, cases: Iterable[Case]) -> dict[str, dict[str, str]]:
    sources, entries = _Suite(), {}
    for benchmark, version in {case.benchmark: case.version for case in cases}.items():
        *module, owner, method = benchmark.split(".")
        file = suite.joinpath(*module).with_suffix(".py") if module else suite
        if not file.is_file():
            file, owner = suite.joinpath(*module, owner).with_suffix(".py"), method
        entries[benchmark] = {"version": version, "work": sources.work(file, owner)}
    return entries


def recorded(suite: Path) -> dict[str, dict[str, str]]:
    return dict(json.loads((suite / LOCK).read_text())) if (suite / LOCK).exists() else {}


def unversioned_changes(suite: Path, cases: Iterable[Case]) -> list[str]:
    before = recorded(suite)
    return [
        name
        for name, now in current(suite, cases).items()
        if name in before and before[name]["version"] == now["version"] and before[name] != now
    ]


def record(suite: Path, cases: Iterable[Case], same_work: bool) -> None:
    if not same_work and (changed := unversioned_changes(suite, cases)):
        named = ", ".join(dict.fromkeys(name.rpartition(".")[0] for name in changed))
        raise BenchError(
            f"The code of these benchmarks changed, and their version did not: {named}"
            "\nRaise `version` in each class, which starts a new series. If the timed work is "
            "exactly as before, pass --same-work."
        )
    lines = [
        f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(current(suite, cases).items())
    ]
    output.write(suite / LOCK, "{\n" + ",\n".join(lines) + "\n}\n")
