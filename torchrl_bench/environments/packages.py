"""Single packages, each installed alone into a cache folder."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..base import pins, shell, store
from ..base.errors import BenchError, BuildError
from .offline import PREPARE_AGAIN
from .runtime import Runtime

log = logging.getLogger(__name__)

_TENSORDICT_MAIN = "git+https://github.com/pytorch/tensordict@main"


@dataclass(frozen=True)
class Package:
    path: Path
    """A folder that it was installed in, or a wheel."""
    source: str = ""
    """Identifies the git commit or the files that it was built from. Empty for a release."""

    @property
    def _distribution(self) -> Distribution:
        return next(iter(distributions(path=[str(self.path)])))

    @property
    def version(self) -> str:
        return self._distribution.version

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement(line) for line in self._distribution.requires or []]


def versions_in(folder: Path) -> dict[str, str]:
    """The version, by canonical name, of each package that is installed in a folder."""
    found = distributions(path=[str(folder)])
    return {str(canonicalize_name(each.metadata["Name"])): each.version for each in found}


def applicable(
    requirements: Iterable[Requirement], markers: Mapping[str, str]
) -> list[Requirement]:
    """The requirements whose markers hold on this platform, when no extra is chosen."""
    return [r for r in requirements if not r.marker or r.marker.evaluate({**markers, "extra": ""})]


def pinned_version(name: str, allowed: SpecifierSet) -> str | None:
    """The oldest pin in range, or the newest if there is no range.

    Taking the oldest means that adding a pin does not change what such a commit gets.
    """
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
        *runtime.pip(),
        *("install", "--quiet", f"--target={into}", *arguments),
        env={"PIP_USER": "false", **runtime.variables(), **(env or {})},
        failure=failure,
        error=error,
    )


def from_index(runtime: Runtime, requirement: str, error: type[BenchError] = BenchError) -> Package:
    def install(into: Path) -> None:
        log.info("Installing %s", requirement)
        failure = f"pip could not install {requirement}. Check that the index has it."
        if runtime.prepared:
            failure = (
                f"{runtime.prepared.folder} holds no {requirement} for Python {runtime.abi}. "
                + PREPARE_AGAIN
            )
        elif requirement.startswith("tensordict"):
            failure += (
                f" If it is not released yet, set TORCHRL_BENCH_TENSORDICT={_TENSORDICT_MAIN}, "
                "as TorchRL's CI does. That setting also takes a version or a path."
            )
        blame = BenchError if runtime.prepared else error
        try:
            pip_install(runtime, into, "--no-deps", requirement, failure=failure, error=blame)
        except BuildError:
            # pip fails alike on a missing package and on an index that is down, so test the index.
            down = "The package index does not answer. Check the network and pip's configuration."
            query = ("index", "versions", "pip")
            shell.run(*runtime.pip(), *query, env=runtime.variables(), failure=down)
            raise

    name = store.key(requirement, runtime.abi, *runtime.build_variables)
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
