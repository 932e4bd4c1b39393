"""Commits on real TorchRL sources, in a repository of their own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import BenchError
from ..repo.git import BENCHMARKS, IDENTITY, TESTS, Repository
from . import plants, rewriting
from .rewriting import Function


@dataclass(frozen=True)
class ScratchRepo:
    """A repository whose first commit holds what a gate reads of the commit to calibrate on."""

    repo: Repository
    base: str
    _functions: dict[str, dict[str, Function]] = field(default_factory=dict, compare=False)

    @classmethod
    def create(cls, folder: Path, source: Repository, commit: str) -> "ScratchRepo":
        repo = Repository(folder)
        for name in "torchrl", TESTS, BENCHMARKS:
            if tree := source.object_id(f"{commit}:{name}"):
                source.export(tree, folder / name)
        for name in "pyproject.toml", "setup.py", "version.txt":
            if text := source.read(commit, name):
                (folder / name).write_text(text + "\n", encoding="utf-8")
        repo.git("init", "--quiet", "--template=", "--initial-branch=main")
        return cls(repo, _commit(repo, "Base"))

    def with_files(self, files: Mapping[str, bytes]) -> str:
        """A commit on base that changes these files alone."""
        self.repo.git("checkout", "--quiet", "--force", "--detach", self.base)
        for name, content in files.items():
            (self.repo.path / name).write_bytes(content)
        return _commit(self.repo, "Edit")

    def slowdown(self, name: str, ratio: float) -> str:
        """A commit in which a function takes `ratio` times as long."""
        function = self.named(name)
        text = plants.after_each_call(function, f"_extra = _took * {ratio - 1:.9g}")
        return self.with_files({function.file: text.encode()})

    def at(self, key: str) -> Function | None:
        """Base's function at a `file:line`, if it can be edited."""
        return self._in(key.partition(":")[0]).get(key)

    def named(self, name: str) -> Function:
        opening = rf"^(class|def) {name.partition('.')[0]}\b"
        for found in (
            self.repo.ask("grep", "-lE", opening, self.base, "--", "torchrl/*.py") or ""
        ).splitlines():
            # The last definition is the real one: overloads come first.
            for function in reversed(self._in(found.partition(":")[2]).values()):
                if function.name == name:
                    return function
        raise BenchError(f"This commit has no {name}. Calibrate on a release: leave out --repo.")

    def _in(self, file: str) -> dict[str, Function]:
        if file not in self._functions:
            text = self.repo.read(self.base, file)
            self._functions[file] = {f.key: f for f in rewriting.functions(file, f"{text}\n")}
        return self._functions[file]


def _commit(repo: Repository, subject: str) -> str:
    repo.git("add", "--all", "--force")
    repo.git("commit", "--quiet", "--no-verify", "--no-gpg-sign", "-m", subject, env=IDENTITY)
    return repo.commit("HEAD")
