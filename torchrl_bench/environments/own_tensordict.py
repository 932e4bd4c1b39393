"""A tensordict that the user chose: a version, a folder, a wheel, or a ref of a git repository."""

import logging
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import tomli
from packaging.requirements import Requirement

from ..base import paths, scratch, shell, store
from ..base.errors import BenchError
from ..repo import source
from ..repo.git import Repository
from . import packages
from .runtime import Runtime

log = logging.getLogger(__name__)

PINNED, INSTALLED = "pinned", "installed"
"""Special labels: `pinned` is each commit's pin, and `installed` the existing environment's own."""
_GENERATED = (".git", ".venv", "build", "dist", "__pycache__")
_NOT_INSTALLED = (".github", "benchmarks", "docs", "test", "tutorials", "README.md")


class Unbuildable(BenchError):
    """The chosen sources of tensordict do not build."""


@dataclass(frozen=True)
class OwnTensordict:
    label: str
    """Part of the series' name. It changes with the content, so an edit starts a new series."""
    path: Path | None = None
    commit: str | None = None
    branch: str = ""
    """The branch that named the commit, if any. A series then follows that branch."""
    origin: str = ""
    """The URL or the clone that the commit came from, without credentials."""

    def install(self, runtime: Runtime) -> packages.Package:
        if self.path is None:
            return packages.from_index(runtime, f"tensordict=={self.label}")
        path = self.path

        def build(into: Path) -> None:
            log.info("Building tensordict %s from %s", self.label, path)
            with scratch.folder() as folder:
                _install_copy(runtime, _copy(path, self.commit, folder), into)
            if not (into / "tensordict").is_dir():
                raise Unbuildable(f"{path} does not hold tensordict. Name a folder that does.")

        name = store.key(self.label, runtime.path.name, *runtime.build_variables)
        return packages.Package(store.folder("packages", name, build), self.label)


def repository(location: str) -> Repository:
    """tensordict's history, from a URL or a clone."""
    if source.is_url(location):
        return source.open_history(location).repository
    repo = Repository(paths.from_user(location))
    if not repo.ask("rev-parse", "--git-dir"):
        raise BenchError(f"{repo.path} is not a git repository. Name a clone of tensordict.")
    return repo


def at_commit(repo: Repository, ref: str) -> OwnTensordict:
    try:
        commit = repo.commit(ref)
    except BenchError:
        raise BenchError(f"tensordict has no commit {ref!r} in {repo.path}. Fetch it.") from None
    return OwnTensordict(f"git.{commit[:12]}", repo.path, commit)


def at_ref(repo: Repository, ref: str) -> OwnTensordict:
    """tensordict at a ref. A branch means its newest commit that changes the package.

    A commit that changes only files such as docs or tests then causes no new build.
    """
    chosen = at_commit(repo, ref)
    branches = f"refs/heads/{ref}", f"refs/remotes/{ref}", f"refs/remotes/origin/{ref}"
    if ref != "HEAD" and not any(map(repo.has, branches)):
        return chosen
    sources = ".", *(f":(exclude){name}" for name in _NOT_INSTALLED)
    newest = repo.git("rev-list", "-1", "--first-parent", str(chosen.commit), "--", *sources)
    return replace(at_commit(repo, newest or ref), branch=ref)


def version_in(text: str) -> str | None:
    """The version that the text spells, or None if the text is anything else."""
    match = re.fullmatch(r"(?:==|v)?(\d+\.\d[\w.+]*)", text)
    return match[1] if match else None


def path_and_ref(text: str) -> tuple[Path, str]:
    """Splits PATH@REF. The ref is empty if there is none, or if the @ is a part of the path."""
    folder, _, ref = text.rpartition("@")
    whole = paths.from_user(text)
    return (paths.from_user(folder), ref) if folder and not whole.exists() else (whole, "")


def parse(text: str) -> OwnTensordict:
    if text in (PINNED, INSTALLED):
        return OwnTensordict(text)
    if version := version_in(text):
        return OwnTensordict(version)
    location = text.removeprefix("git+")
    if source.is_url(location):
        # The first @ of user@host belongs to the address; one in the path starts the ref.
        match = re.fullmatch(r"((?:\w+://[^/]*/|[^:]+:(?!//))[^@]*)@(.+)", location)
        url, ref = match.groups() if match else (location, "HEAD")
        return replace(at_ref(repository(url), ref), origin=shell.without_credentials(url))
    path, ref = path_and_ref(location)
    if not path.exists():
        raise BenchError(
            f"TORCHRL_BENCH_TENSORDICT is {text!r}, which is not a version, an existing path, "
            f"a git URL, {PINNED} or {INSTALLED}."
        )
    if ref:
        return replace(at_ref(repository(str(path)), ref), origin=str(path))
    files = [
        file
        for file in ([path] if path.is_file() else path.rglob("*"))
        if not set(file.relative_to(path).parts) & set(_GENERATED)
    ]
    return OwnTensordict(f"local.{store.digest(path, files)[:12]}", path)


def _copy(path: Path, commit: str | None, folder: Path) -> Path:
    """A scratch copy of the source. pip builds in place, which would litter the user's folder."""
    copy = folder / path.name
    if commit:
        failure = f"Could not check out {commit[:8]} of tensordict."
        shell.run("git", "clone", "--quiet", "--no-checkout", path, copy, failure=failure)
        shell.run("git", "-C", copy, "checkout", "--quiet", commit, failure=failure)
    elif path.is_dir():
        # .git stays: the version may come from its tags.
        shutil.copytree(path, copy, ignore=shutil.ignore_patterns(*_GENERATED[1:]))
    else:
        shutil.copy(path, copy)
    return copy


def _install_copy(runtime: Runtime, copy: Path, into: Path) -> None:
    failure = "pip could not build the tensordict that was chosen."
    tools = copy.with_name("build-tools")
    config = copy / "pyproject.toml"
    if config.is_file():
        # Install the build tools here, since pip's isolated build would download another torch.
        try:
            needed = tomli.loads(config.read_text()).get("build-system", {}).get("requires", [])
            needed = [line for line in needed if Requirement(line).name != "torch"]
        except ValueError as error:
            raise Unbuildable(f"{failure} Its pyproject.toml is invalid: {error}") from None
        if needed:
            packages.pip_install(runtime, tools, *needed, failure=failure)
    inherited = runtime.variables()
    env = {
        "PYTHONPATH": f"{tools}:{inherited.get('PYTHONPATH', tools)}",
        "PATH": f"{tools / 'bin'}:{inherited['PATH']}",
    }
    arguments = ("--no-deps", "--no-build-isolation", str(copy))
    packages.pip_install(runtime, into, *arguments, failure=failure, error=Unbuildable, env=env)
