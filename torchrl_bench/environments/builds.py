"""A build: one commit's `torchrl`, its extension, tensordict and their small dependencies."""

import logging
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from ..base import paths, store
from ..base.errors import BuildError
from ..repo.git import Repository
from . import declared, native
from .dependencies import Resolver
from .own_tensordict import OwnTensordict
from .packages import Package
from .runtime import Runtime

log = logging.getLogger(__name__)

_OVERLAY = paths.STANDALONE / "overlay.py"
# Some wheels install these top-level folders by mistake, and `benchmarks` would shadow the suite.
_STRAY = {"benchmarks", "bin", "scripts", "test", "tests"}
_FILES_FOR_A_POOL = 8
"""Fewer files than this compile in less time than a pool of processes takes to start."""


@dataclass(frozen=True)
class Subject:
    runtime: Runtime
    path: Path
    content: str
    """A key that is equal for two builds whose code and dependencies are byte-identical."""
    tensordict: str
    lacks_compiler: bool
    commit: str
    tree: str
    """The object id of its `torchrl` folder."""
    packages: dict[str, Package] = field(compare=False)
    """The packages that the build adds to the runtime or overrides in it, by name."""

    @property
    def dependencies(self) -> tuple[object, ...]:
        """A value that is equal for two builds that differ only in TorchRL."""
        packages = {name: package.path.name for name, package in self.packages.items()}
        return str(self.runtime.path), self.tensordict, packages


class _Plan(NamedTuple):
    commit: str
    tree: str
    version: str
    chosen: dict[str, Package]
    extension: Path | None
    content: str


@dataclass(frozen=True)
class Builder:
    runtime: Runtime
    repo: Repository
    own_tensordict: OwnTensordict | None = None
    stand_in: bool = False
    """Whether builds get worker/standalone/stand_in.py in place of the native extension."""

    @property
    def choices(self) -> list[object]:
        """The chosen torch, tensordict and packages. The same options give this on any machine."""
        own = self.own_tensordict
        return [self.runtime.torch, own and own.label, self.runtime.replaced]

    def _plan(
        self,
        commit: str,
        also_fitting: SpecifierSet | None = None,
        chosen: dict[str, Package] | None = None,
    ) -> _Plan:
        tree = self.repo.object_id(f"{commit}:torchrl")
        if tree is None:
            raise BuildError(
                f"{commit[:8]} has no torchrl/ folder. Is {self.repo.path} a TorchRL repository?"
            )
        facts = declared.read(self.repo, commit)
        if chosen is None:
            resolver = Resolver(self.runtime, self.own_tensordict)
            chosen = resolver.resolve(facts.requirements, facts.tensordict, also_fitting)
        extension, flags = native.ensure(self.runtime, self.repo, commit, self.stand_in)
        content = store.key(
            tree,
            {name: package.path.name for name, package in chosen.items()},
            extension and extension.name,
            self.runtime.path.name,
            *flags.key_parts,
        )
        return _Plan(commit, tree, facts.version, chosen, extension, content)

    def content(self, commit: str) -> str:
        """The `Subject.content` that building the commit would give."""
        return self._plan(commit).content

    def build(
        self, commit: str, also_fitting: SpecifierSet | None = None, like: Subject | None = None
    ) -> Subject:
        """Builds the commit. A tensordict pin that is also within `also_fitting` is preferred.

        Files that are unchanged from the build `like` reuse its bytecode.
        """
        return self._install(self._plan(commit, also_fitting), like)

    def transplant(self, code: Subject, host: Subject) -> Subject:
        """Builds `code`'s TorchRL on `host`'s runtime and packages, ignoring declared ranges.

        Of `code`'s own packages, only those that `host` lacks are added.
        """
        present = {*host.runtime.installed, "tensordict"}
        brought = {name: package for name, package in code.packages.items() if name not in present}
        builder = replace(self, runtime=host.runtime)
        return builder._install(builder._plan(code.commit, chosen=brought | host.packages))

    def _install(self, plan: _Plan, like: Subject | None = None) -> Subject:
        commit, tree, version, chosen, extension, content = plan
        own = chosen.get("tensordict")
        tensordict = own.version if own else str(self.runtime.installed_tensordict)
        # Only an existing environment can hold another TorchRL, which subprocesses must not see.
        guards = [_OVERLAY.read_text()] if self.runtime.is_existing else []

        def assemble(folder: Path) -> None:
            log.info("Installing %s with tensordict %s", commit[:8], tensordict)
            self.repo.export(tree, folder / "torchrl")
            for committed_binary in (folder / "torchrl").glob("_torchrl*.so"):
                committed_binary.unlink()
            if extension:
                shutil.copytree(extension, folder / "torchrl", dirs_exist_ok=True)
            _write_metadata(folder, version)
            for source in guards:
                (folder / "sitecustomize.py").write_text(source)
            few = False
            if like and like.runtime == self.runtime:
                left = _copy_bytecode(like.path / "torchrl", folder / "torchrl")
                few = left < _FILES_FOR_A_POOL
            self.runtime.compile_bytecode(folder, *["-j1"] * few)
            for package in chosen.values():
                _copy_package(package, folder)

        path = store.folder("builds", store.key(content, version, guards), assemble)
        lacks_compiler = extension is None and (path / "torchrl" / "csrc").is_dir()
        return Subject(
            self.runtime, path, content, tensordict, lacks_compiler, commit, tree, chosen
        )


def _write_metadata(folder: Path, version: str) -> None:
    """Writes a dist-info folder, from which TorchRL reads its own version."""
    info = folder / "torchrl-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: torchrl\nVersion: {version}\n")


def _copy_bytecode(source: Path, target: Path) -> int:
    """Copies the bytecode of unchanged files, and returns how many files are left to compile."""
    left = len(list(target.rglob("*.py")))
    for compiled in source.rglob("__pycache__/*.pyc"):
        old = compiled.parents[1] / f"{compiled.name.rsplit('.', 2)[0]}.py"
        new, copy = (target / file.relative_to(source) for file in (old, compiled))
        plain = old.is_file() and new.is_file() and not new.is_symlink()
        if plain and new.read_bytes() == old.read_bytes():
            # Bytecode is valid only while its source has the same modification time.
            shutil.copystat(old, new)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(compiled, copy)
            left -= 1
    return left


def _copy_package(package: Package, folder: Path) -> None:
    def stray(parent: str, names: list[str]) -> set[str]:
        return _STRAY if Path(parent) == package.path else set()

    shutil.copytree(package.path, folder, ignore=stray, dirs_exist_ok=True)
