"""The environments that asv.conf.json and the settings describe, and their names in results."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from asv.environment import get_env_name, iter_matrix

from ..base import store
from ..base.errors import BenchError
from ..environments import own_tensordict, runtime
from ..environments.builds import Builder
from ..environments.own_tensordict import OwnTensordict
from ..environments.runtime import Runtime
from ..repo.git import Repository

TaggedVariables = Mapping[tuple[str, str], str]
"""Environment variables as asv holds them: by ("build" or "nobuild", name)."""


@dataclass(frozen=True)
class Environment:
    """One combination of the matrix. Nothing is installed until `runtime` is used."""

    python: str
    """The version, such as 3.11."""
    matrix: Mapping[str, str]
    tagged_variables: TaggedVariables = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "torch" not in self.matrix:
            raise BenchError('asv.conf.json names no torch. Add "torch": ["2.13.0"] to matrix.req.')

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for (_, name), value in self.tagged_variables.items()}

    @cached_property
    def own_tensordict(self) -> OwnTensordict | None:
        chosen = self.matrix.get("tensordict")
        return own_tensordict.parse(chosen) if chosen else None

    @property
    def requirements(self) -> dict[str, str]:
        """The versions that tell this series from others."""
        own = self.own_tensordict
        return {**self.matrix, **({"tensordict": own.label} if own else {})}

    @property
    def name(self) -> str:
        """Names the series' files. asv's own name would be too long, and so be hashed whole."""
        shown = {k: v for k, v in self.requirements.items() if k in ("torch", "tensordict")}
        rest = {k: v for k, v in self.requirements.items() if k not in shown}
        name = get_env_name("virtualenv", self.python, shown, self.tagged_variables)
        return f"{name}-{store.key(rest)[:6]}"

    @property
    def _packages(self) -> dict[str, str]:
        return {name: version for name, version in self.matrix.items() if name != "tensordict"}

    @cached_property
    def _interpreter(self) -> str:
        # Ours first: under pyenv, a clone's .python-version redirects the one on PATH.
        if self.python in ("{}.{}".format(*sys.version_info), str(sys.version_info[0])):
            return sys.executable
        if found := shutil.which(f"python{self.python}"):
            return found
        raise BenchError(f"python{self.python} is not on PATH. Install it, or choose another.")

    @cached_property
    def runtime(self) -> Runtime:
        return runtime.ensure(self._interpreter, self._packages)

    @property
    def runtime_if_installed(self) -> Runtime | None:
        return self.runtime if runtime.is_installed(self._interpreter, self._packages) else None

    def builder(self, repo: Repository) -> Builder:
        return Builder(self.runtime, repo, self.own_tensordict)


def of_matrix(conf: Any) -> list[Environment]:
    tags = {"env": "build", "env_nobuild": "nobuild"}
    return [
        Environment(
            entries["python", None],
            {name: value for (kind, name), value in entries.items() if kind == "req"},
            {(tags[kind], name): value for (kind, name), value in entries.items() if kind in tags},
        )
        for entries in iter_matrix("virtualenv", conf.pythons, conf)
    ]


def only(found: list[Environment]) -> Environment:
    if len(found) != 1:
        names = "".join(f"\n  {environment.name}" for environment in found)
        raise BenchError(
            f"This needs one environment, and {len(found)} match. Choose with asv's -E, or keep "
            f"one version of each package in the matrix of asv.conf.json.{names}"
        )
    return found[0]
