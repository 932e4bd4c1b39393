"""What a commit says about itself: its version and its dependencies."""

import tomllib
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..base import pins
from ..base.errors import BuildError
from ..repo.git import Repository


@dataclass(frozen=True)
class Declared:
    version: str
    requirements: tuple[Requirement, ...]
    """All but tensordict."""
    tensordict: SpecifierSet | None
    """After the override table. None where the commit does not name tensordict."""


def read(repo: Repository, commit: str) -> Declared:
    try:
        text = (repo.read(commit, "pyproject.toml") or "").removeprefix("\ufeff")
        project = tomllib.loads(text).get("project", {})
        requirements = [Requirement(line) for line in project.get("dependencies", [])]
    except (tomllib.TOMLDecodeError, InvalidRequirement) as error:
        raise BuildError(f"The pyproject.toml of {commit[:8]} is malformed: {error}") from None
    others = tuple(r for r in requirements if canonicalize_name(r.name) != "tensordict")
    tensordict = next((r.specifier for r in requirements if r not in others), None)
    for override in pins.OVERRIDES:
        after_last = repo.is_ancestor(override.last, f"{commit}^")
        if repo.is_ancestor(override.first, commit) and not after_last:
            tensordict = SpecifierSet(f"=={override.tensordict}")
    version = project.get("version") or repo.read(commit, "version.txt") or "0"
    return Declared(version, others, tensordict)
