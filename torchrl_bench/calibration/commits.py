"""Commits on real TorchRL sources: no-ops, and slowdowns of a known size."""

import ast
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from ..base.errors import BenchError
from ..repo.git import IDENTITY, Repository
from . import plants
from .cases import TARGETS, Target

# CPU time, so that a share of the call holds however the process is interrupted.
_WRAPPED = """
_clock = __import__("time").thread_time
_began = _clock()
try:
    pass
finally:
    _took = _clock() - _began
    _state = globals().setdefault("_PLANTED_{name}", {{"calls": 0}})
    _state["calls"] += 1
    _extra = 0
    {code}
    while _clock() < _began + _took + _extra:
        pass
"""
_ONE_MORE_CALL = "_unused = (lambda: None)()"
_ONE_MORE_TENSOR = "_unused = (lambda: __import__('torch').empty(1 << 18))()"
"""An operator and 1 MiB. Its microseconds would be a real slowdown of a short call."""


@dataclass(frozen=True)
class ScratchRepo:
    """A repository whose first commit holds the sources of the commit to calibrate on."""

    repo: Repository
    base: str

    @classmethod
    def create(cls, folder: Path, source: Repository, commit: str) -> "ScratchRepo":
        repo = Repository(folder)
        source.export(f"{commit}:torchrl", folder / "torchrl")
        for name in "pyproject.toml", "version.txt":
            if text := source.read(commit, name):
                (folder / name).write_text(text + "\n", encoding="utf-8")
        repo.git("init", "--quiet", "--template=", "--initial-branch=main")
        return cls(repo, _commit(repo, "Base"))

    @cached_property
    def _measured_files(self) -> set[Path]:
        return {self._find(target.function)[0] for target in TARGETS}

    def no_op(self, serial: int) -> str:
        """Adds an unused constant, of a size that varies, to each module that is measured."""
        self.repo.git("checkout", "--quiet", "--force", "--detach", self.base)
        for file in self._measured_files:
            with file.open("a", encoding="utf-8") as stream:
                stream.write(f"\n_UNUSED = {'x' * (1 + 37 * serial)!r}\n")
        return _commit(self.repo, f"No-op {serial}")

    def with_files(self, files: Mapping[str, bytes]) -> str:
        """A commit on base that changes these files alone."""
        self.repo.git("checkout", "--quiet", "--force", "--detach", self.base)
        for name, content in files.items():
            (self.repo.path / name).write_bytes(content)
        return _commit(self.repo, "Edit")

    def dead_statement(self, function: str, serial: int) -> str:
        """A commit that changes one function, and not what it does."""
        self.repo.git("checkout", "--quiet", "--force", "--detach", self.base)
        self._rewrite(function, lambda body: [*ast.parse(f"_unused = {serial}").body, *body])
        return _commit(self.repo, f"Edit {function}")

    def edit(self, target: Target, serial: int) -> str:
        """A no-op that also moves the counts of a function, as real edits do."""
        self.no_op(serial)
        code = _ONE_MORE_TENSOR if target.takes_milliseconds else _ONE_MORE_CALL
        self._rewrite(target.function, lambda body: [*ast.parse(code).body, *body])
        return _commit(self.repo, f"Edit {target.function}")

    def slowdown(self, function: str, ratio: float, serial: int) -> str:
        """A no-op, and a `function` that takes `ratio` times as long."""
        return self.plant([function], plants.slower(ratio), serial)

    def plant(self, functions: Sequence[str], code: str, serial: int) -> str:
        """A no-op, and functions that end with the code of a plant."""

        def wrapped(name: str, body: list[ast.stmt]) -> list[ast.stmt]:
            *before, attempt = ast.parse(_WRAPPED.format(name=name, code=code)).body
            assert isinstance(attempt, ast.Try)
            attempt.body = body
            return [*before, attempt]

        self.no_op(serial)
        for function in functions:
            self._rewrite(function, partial(wrapped, function))
        return _commit(self.repo, f"Make {', '.join(functions)} worse")

    def _rewrite(self, function: str, change: Callable[[list[ast.stmt]], list[ast.stmt]]) -> None:
        file, node = self._find(function)
        body = node.body[int(ast.get_docstring(node) is not None) :]
        lines = file.read_text(encoding="utf-8").split("\n")
        code = ast.unparse(ast.Module(change(body), []))
        lines[body[0].lineno - 1 : node.end_lineno] = [
            textwrap.indent(code, " " * body[0].col_offset)
        ]
        file.write_text("\n".join(lines), encoding="utf-8")

    def _find(self, function: str) -> tuple[Path, ast.FunctionDef]:
        *owner, name = function.split(".")
        opening = rf"^class {owner[0]}\b" if owner else rf"^def {name}\b"
        for path in (self.repo.ask("grep", "-lE", opening, "--", "*.py") or "").splitlines():
            members = ast.parse((self.repo.path / path).read_bytes()).body
            if owner:
                classes = [c for c in members if isinstance(c, ast.ClassDef) and c.name == owner[0]]
                members = classes[0].body if classes else []
            # The last definition is the real one: overloads come first.
            for node in reversed(members):
                if isinstance(node, ast.FunctionDef) and node.name == name:
                    return self.repo.path / path, node
        raise BenchError(
            f"This commit has no {function}. Calibrate on a release: leave out --repo."
        )


def _commit(repo: Repository, subject: str) -> str:
    repo.git("add", "--all", "--force")
    repo.git("commit", "--quiet", "--no-verify", "--no-gpg-sign", "-m", subject, env=IDENTITY)
    return repo.commit("HEAD")
