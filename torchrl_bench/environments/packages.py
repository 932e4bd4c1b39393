"""Single packages, each installed alone into a cache folder."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ..base import pins, shell, store
from ..base.errors import BenchError, BuildError
from .runtime import Runtime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Package:
    path: Path

    @property
    def _distribution(self) -> Distribution:
        return next(iter(distributions(path=[str(self.path)])))

    @property
    def version(self) -> str:
        return self._distribution.version

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement(line) for line in self._distribution.requires or []]


def pinned_version(name: str, allowed: SpecifierSet) -> str | None:
    """The oldest pin in range, so that adding a pin moves no commit. The newest, if no range."""
    fitting = list(allowed.filter(pins.PACKAGES.get(name, []), prereleases=True))
    return fitting[0 if allowed else -1] if fitting else None


def pip_install(
    runtime: Runtime,
    into: Path,
    *arguments: str,
    failure: str,
    error: type[BenchError] = BenchError,
    env: Mapping[str, str] | None = None,
) -> None:
    shell.run(
        runtime.python,
        *("-P", "-m", "pip", "install", "--quiet", f"--target={into}", *arguments),
        env={"PIP_USER": "false", **runtime.variables(), **(env or {})},
        failure=failure,
        error=error,
    )


def from_index(runtime: Runtime, requirement: str, error: type[BenchError] = BenchError) -> Package:
    def install(into: Path) -> None:
        log.info("Installing %s", requirement)
        failure = (
            f"pip could not install {requirement}. Check that the index has it. "
            "TORCHRL_BENCH_TENSORDICT takes another tensordict: a version, a path or a git URL."
        )
        try:
            pip_install(runtime, into, "--no-deps", requirement, failure=failure, error=error)
        except BuildError:
            # To pip, an index that is down looks like one without that package.
            down = "The package index does not answer. Check the network and pip's configuration."
            shell.run(runtime.python, "-P", "-m", "pip", "index", "versions", "pip", failure=down)
            raise

    name = store.key(requirement, runtime.markers["python_version"])
    return Package(store.folder("packages", name, install))


def fitting(runtime: Runtime, name: str, allowed: SpecifierSet) -> Package:
    if version := pinned_version(name, allowed):
        return from_index(runtime, f"{name}=={version}")
    package = from_index(runtime, f"{name}{allowed}", BuildError)
    log.warning(
        "No pin fits %s%s; pip chose %s. Add it to pins.toml to get the same on every machine",
        *(name, allowed, package.version),
    )
    return package
