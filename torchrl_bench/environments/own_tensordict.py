"""A tensordict that the user chose: a version, a folder, a wheel or a git URL."""

import logging
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tomli
from packaging.requirements import Requirement

from ..base import paths, shell, store
from ..base.errors import BenchError
from ..repo import source
from . import packages
from .runtime import Runtime

log = logging.getLogger(__name__)

PINNED, INSTALLED = "pinned", "installed"
"""Labels that name no package: each commit's pin, and the existing environment's own."""
_GENERATED = (".git", ".venv", "build", "dist", "__pycache__")


@dataclass(frozen=True)
class OwnTensordict:
    label: str
    """Names the series. It follows the content, so an edit never continues an old series."""
    path: Path | None = None
    commit: str | None = None

    def install(self, runtime: Runtime) -> packages.Package:
        if self.path is None:
            return packages.from_index(runtime, f"tensordict=={self.label}")
        path = self.path

        def build(into: Path) -> None:
            log.info("Building tensordict from %s", path)
            with tempfile.TemporaryDirectory() as scratch:
                _install_copy(runtime, _copy(path, self.commit, Path(scratch)), into)
            if not (into / "tensordict").is_dir():
                raise BenchError(f"{path} does not hold tensordict. Fix TORCHRL_BENCH_TENSORDICT.")

        name = store.key(self.label, runtime.path.name)
        return packages.Package(store.folder("packages", name, build))


def parse(text: str) -> OwnTensordict:
    if text in (PINNED, INSTALLED):
        return OwnTensordict(text)
    if match := re.fullmatch(r"(?:==|v)?(\d+\.\d[\w.+]*)", text):
        return OwnTensordict(match[1])
    location = text.removeprefix("git+")
    if source.is_url(location):
        # The first @ of user@host belongs to the address; one in the path starts the ref.
        match = re.fullmatch(r"((?:\w+://[^/]*/|[^:]+:(?!//))[^@]*)@(.+)", location)
        url, ref = match.groups() if match else (location, "HEAD")
        repo = source.open_history(url).repository
        commit = repo.commit(ref)
        return OwnTensordict(f"git.{commit[:12]}", repo.path, commit)
    path = paths.from_user(location)
    if not path.exists():
        raise BenchError(
            f"TORCHRL_BENCH_TENSORDICT is {text!r}, which is not a version, an existing path, "
            f"a git URL, {PINNED} or {INSTALLED}."
        )
    files = [
        file
        for file in ([path] if path.is_file() else path.rglob("*"))
        if not set(file.relative_to(path).parts) & set(_GENERATED)
    ]
    return OwnTensordict(f"local.{store.digest(path, files)[:12]}", path)


def _copy(path: Path, commit: str | None, scratch: Path) -> Path:
    """A scratch copy of the source. pip builds in place, which would litter the user's folder."""
    copy = scratch / path.name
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
    failure = "pip could not build the tensordict of TORCHRL_BENCH_TENSORDICT."
    tools = copy.with_name("build-tools")
    config = copy / "pyproject.toml"
    if config.is_file():
        # An isolated build would download a torch of its own.
        needed = tomli.loads(config.read_text()).get("build-system", {}).get("requires", [])
        if needed := [line for line in needed if Requirement(line).name != "torch"]:
            packages.pip_install(runtime, tools, *needed, failure=failure)
    inherited = runtime.variables()
    env = {
        "PYTHONPATH": f"{tools}:{inherited.get('PYTHONPATH', tools)}",
        "PATH": f"{tools / 'bin'}:{inherited['PATH']}",
    }
    arguments = ("--no-deps", "--no-build-isolation", str(copy))
    packages.pip_install(runtime, into, *arguments, failure=failure, env=env)
