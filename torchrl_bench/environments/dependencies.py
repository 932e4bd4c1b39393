"""Chooses tensordict and the small packages for a commit. pip's resolver would bring torch."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..base import pins
from ..base.errors import BenchError, BuildError
from . import packages
from .own_tensordict import INSTALLED, PINNED, OwnTensordict
from .packages import Package
from .runtime import Runtime

# These packages are imported from the runtime before any commit, so no build can replace them.
SHARED = ("torch", "numpy", "packaging", "typing-extensions")


def fits(version: str, allowed: SpecifierSet) -> bool:
    """Whether the version is in range. A nightly or source build counts as its release."""
    try:
        spellings = (version, Version(version).base_version)
    except InvalidVersion:
        return not allowed
    return any(allowed.contains(spelling, prereleases=True) for spelling in spellings)


@dataclass(frozen=True)
class Resolver:
    runtime: Runtime
    own_tensordict: OwnTensordict | None

    @property
    def _may_fetch(self) -> bool:
        """Whether packages may be installed. With --python, only if the user asks for them."""
        asked = self.own_tensordict and self.own_tensordict.label != INSTALLED
        return bool(not self.runtime.is_existing or self.runtime.prepared or asked)

    def resolve(
        self,
        declared: Iterable[Requirement],
        allowed: SpecifierSet | None,
        also_fitting: SpecifierSet | None,
    ) -> dict[str, Package]:
        """The packages to lay over the runtime, by name. `allowed` is tensordict's range."""
        tensordict = self._tensordict(allowed, also_fitting)
        chosen = {"tensordict": tensordict} if tensordict else {}
        ranges: dict[str, SpecifierSet] = {}
        pending = [*declared, *(tensordict.requirements if tensordict else [])]
        while pending:
            for requirement in packages.applicable(pending, self.runtime.markers):
                name = str(canonicalize_name(requirement.name))
                ranges[name] = ranges.get(name, SpecifierSet()) & requirement.specifier
            ranges.pop("tensordict", None)
            pending = []
            for name, wanted in ranges.items():
                if name in chosen:
                    if not fits(chosen[name].version, wanted):
                        raise self._misfit(name, wanted, chosen[name].version)
                elif package := self._package(name, wanted):
                    chosen[name] = package
                    pending += package.requirements
        return chosen

    def _tensordict(
        self, allowed: SpecifierSet | None, also_fitting: SpecifierSet | None
    ) -> Package | None:
        """The tensordict to add to the build, or None to use the environment's own."""
        own, present = self.own_tensordict, self.runtime.installed_tensordict
        if own and own.label == INSTALLED:
            if not present:
                raise BenchError(
                    f"TORCHRL_BENCH_TENSORDICT={INSTALLED} needs --python, and a tensordict in "
                    "that environment."
                )
            return None
        if own and own.label != PINNED:
            return own.install(self.runtime)
        if allowed is None:
            raise BuildError(
                "The commit declares no tensordict in pyproject.toml or setup.py. "
                "Choose one with TORCHRL_BENCH_TENSORDICT."
            )
        both = allowed & (also_fitting or SpecifierSet())
        if self._may_fetch and packages.pinned_version("tensordict", both):
            allowed = both
        # A nightly's version is a date, which says nothing about the range.
        nightly = "tensordict" not in self.runtime.installed
        if present and not own and (nightly or fits(present, allowed)):
            return None
        if not self._may_fetch:
            raise self._misfit("tensordict", allowed, present)
        return packages.fitting(self.runtime, "tensordict", allowed)

    def _package(self, name: str, allowed: SpecifierSet) -> Package | None:
        """The package to add to the build, or None to use the environment's own."""
        present = self.runtime.installed.get(name)
        if name in self.runtime.replaced:
            if not fits(self.runtime.replaced[name], allowed):
                raise BenchError(
                    f"The commit needs {name}{allowed}, and --base-with or --head-with gave it "
                    f"{present}. Name a version that fits."
                )
            return None
        if name in pins.PACKAGES and not self.runtime.is_existing:
            present = None
        if present and fits(present, allowed):
            return None
        replaceable = not present or name in pins.PACKAGES
        if not (self._may_fetch and replaceable) or (self.runtime.is_existing and name in SHARED):
            raise self._misfit(name, allowed, present)
        return packages.fitting(self.runtime, name, allowed)

    def _misfit(self, name: str, allowed: SpecifierSet, present: str | None) -> BenchError:
        needs = f"The commit needs {name}{allowed}"
        if not self.runtime.is_existing:
            if name == "torch":
                remedy = (
                    "Choose another with TORCHRL_BENCH_TORCH (for a nightly, also set "
                    "TORCHRL_BENCH_TORCH_INDEX=nightly/cpu), or bring your own with --python."
                )
            else:
                file = "pins.toml" if name in pins.PACKAGES else "the matrix of asv.conf.json"
                remedy = f"Choose another {name} in {file}."
            return BuildError(f"{needs}, and {present} is installed. {remedy}")
        remedy = "Install one that fits there, or name another environment with --python."
        if name not in SHARED and not self._may_fetch:
            remedy = (
                f"Install one that fits there, or set TORCHRL_BENCH_TENSORDICT={PINNED} to have "
                "what each commit needs downloaded into the cache. Without a network, --offline "
                "takes it from a folder that `torchrl-bench prepare` filled."
            )
        if name == "tensordict" and present:
            remedy += f" TORCHRL_BENCH_TENSORDICT={INSTALLED} uses {present} regardless."
        # Not a BuildError: the environment is at fault, and the commit must not be blamed.
        return BenchError(f"{needs}, and {self.runtime.python} has {present or 'none'}. {remedy}")
