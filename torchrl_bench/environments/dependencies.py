"""Chooses tensordict and the small packages for a commit. pip's resolver would bring torch."""

from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..base import pins
from ..base.errors import BuildError
from . import packages
from .runtime import Runtime


def resolve(
    runtime: Runtime, tensordict: packages.Package, declared: Iterable[Requirement]
) -> dict[str, packages.Package]:
    """Every package that a build needs beyond the shared environment, by name."""
    chosen = {"tensordict": tensordict}
    pending = [*declared, *tensordict.requirements]
    while pending:
        ranges = _merged(pending, runtime)
        pending = []
        for name, allowed in ranges.items():
            if name in chosen:
                present = chosen[name].version
            elif name in runtime.installed and name not in pins.PACKAGES:
                present = runtime.installed[name]
            else:
                chosen[name] = packages.fitting(runtime, name, allowed)
                pending += chosen[name].requirements
                continue
            if name != "tensordict" and not allowed.contains(present, prereleases=True):
                raise BuildError(
                    f"The commit needs {name}{allowed}, and {present} is installed. Choose "
                    f"another {name} in the matrix of asv.conf.json, or in pins.toml."
                )
    return chosen


def _merged(requirements: Iterable[Requirement], runtime: Runtime) -> dict[str, SpecifierSet]:
    ranges: dict[str, SpecifierSet] = {}
    for requirement in requirements:
        if not requirement.marker or requirement.marker.evaluate({**runtime.markers, "extra": ""}):
            name = canonicalize_name(requirement.name)
            ranges[name] = ranges.get(name, SpecifierSet()) & requirement.specifier
    return ranges
