"""Commits on real TorchRL sources: no-ops, and slowdowns of a known size."""

import ast
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..base.errors import BenchError
from ..repo.git import IDENTITY, Repository
from .cases import TARGETS

# CPU time, so that the share holds however the process is interrupted.
_SLOWED = """
_began = __import__("time").thread_time()
try:
    pass
finally:
    _clock = __import__("time").thread_time
    _until = _began + (_clock() - _began) * {ratio}
    while _clock() < _until:
        pass
"""


@dataclass(frozen=True)
class Workshop:
    """A scratch repository whose first commit holds the sources of the commit to calibrate on."""

    repo: Repository
    base: str

    @classmethod
    def create(cls, folder: Path, source: Repository, commit: str) -> "Workshop":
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

    def slowdown(self, function: str, ratio: float, serial: int) -> str:
        """A no-op, and a `function` that takes `ratio` times as long."""
        self.no_op(serial)
        file, node = self._find(function)
        start = int(ast.get_docstring(node) is not None)
        first, last = node.body[start].lineno - 1, node.end_lineno
        began, attempt = ast.parse(_SLOWED.format(ratio=ratio)).body
        assert isinstance(attempt, ast.Try)
        attempt.body = node.body[start:]
        body = textwrap.indent(
            ast.unparse(ast.Module([began, attempt], [])), " " * node.body[start].col_offset
        )
        lines = file.read_text(encoding="utf-8").split("\n")
        lines[first:last] = [body]
        file.write_text("\n".join(lines), encoding="utf-8")
        return _commit(self.repo, f"Make {function} {ratio} times as slow")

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
