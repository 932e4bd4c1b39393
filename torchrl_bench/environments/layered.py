"""A runtime with some packages replaced by versions in the cache, which come first on the path."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..base import shell, store
from ..base.errors import BenchError
from . import packages, runtime
from .runtime import Facts, Runtime

log = logging.getLogger(__name__)

_FROM_THE_BUILD = ("torchrl", "tensordict")


@dataclass(frozen=True)
class LayeredRuntime(Runtime):
    """`path` holds only the replacements, and what they need that `under` lacks."""

    under: Runtime = field(kw_only=True)

    @property
    def python(self) -> Path:
        return self.under.python

    @property
    def is_existing(self) -> bool:
        return self.under.is_existing

    @cached_property
    def replaced(self) -> dict[str, str]:
        return packages.versions_in(self.path)

    @property
    def facts(self) -> Facts:
        return self.under.facts | {"installed": self.under.installed | self.replaced}

    def variables(self) -> dict[str, str]:
        variables = self.under.variables()
        search_path = filter(None, [str(self.path), variables.get("PYTHONPATH")])
        return variables | {"PYTHONPATH": os.pathsep.join(search_path)}

    def pip(self) -> list[str | Path]:
        return self.under.pip()


def over(under: Runtime, requirements: Sequence[str]) -> Runtime:
    """`under` with these requirements on top. pip resolves them once, and never changes `under`."""
    if not requirements:
        return under
    listed = ", ".join(requirements)

    def layered(folder: Path) -> LayeredRuntime:
        return LayeredRuntime(
            folder, under.prepared, under=under, build_variables=under.build_variables
        )

    def install(folder: Path) -> None:
        log.info("Installing %s", listed)
        failure = f"pip could not install {listed}. Check that the index has it."
        lacking = _lacking(under, requirements, failure)
        if "torch" in lacking:
            raise BenchError(
                f"{listed} needs another torch than {under.torch['version']}. Name one that fits."
            )
        pinned = [f"{n}=={version}" for n, version in lacking.items() if n not in _FROM_THE_BUILD]
        packages.pip_install(under, folder, "--no-deps", *requirements, *pinned, failure=failure)
        runtime.check_torch(layered(folder), f"torch does not import with {listed}.")

    name = store.key(under.path.name, sorted(requirements), *under.build_variables)
    return layered(store.folder("layers", name, install))


def _lacking(under: Runtime, requirements: Sequence[str], failure: str) -> dict[str, str]:
    """The version, by name, of each dependency that pip would add to the runtime or change."""
    options = ("--quiet", "--dry-run", "--upgrade", "--report=-")
    command = (*under.pip(), "install", *options, *requirements)
    report = json.loads(shell.run(*command, env=under.variables(), failure=failure))
    found = {
        str(canonicalize_name(entry["metadata"]["name"])): entry["metadata"]["version"]
        for entry in report["install"]
    }
    named = {canonicalize_name(Requirement(text).name) for text in requirements}
    return {name: version for name, version in found.items() if name not in named}
