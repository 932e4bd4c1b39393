"""The environments that asv.conf.json and the settings describe, and their names in results."""

import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from asv.environment import get_env_name, iter_matrix

from ..base import limits, paths, pins, store
from ..base.errors import BenchError
from ..base.settings import Settings
from ..base.shell import without_credentials
from ..environments import existing, gpu, layered, managed, own_tensordict
from ..environments.builds import Builder
from ..environments.existing import ExistingRuntime
from ..environments.offline import Prepared
from ..environments.own_tensordict import PINNED, OwnTensordict
from ..environments.runtime import Runtime
from ..history.result_schema import Followed
from ..repo.git import Repository

TaggedVariables = Mapping[tuple[str, str], str]
"""Environment variables as asv holds them: by ("build" or "nobuild", name)."""


class Environment(ABC):
    """What a series is measured on. Nothing is installed until `runtime` is used."""

    kind: str
    """asv's environment type."""

    def __init__(
        self, settings: Settings, python: str, matrix: Mapping[str, str], tagged: TaggedVariables
    ) -> None:
        self._settings, self._python, self._tagged = settings, python, tagged
        self._packages = {name: version for name, version in matrix.items() if name != "tensordict"}
        self._tensordict = settings.tensordict or matrix.get("tensordict")
        self._prepared = prepared(settings)
        self._for_builds = tuple(sorted((k, v) for (tag, k), v in tagged.items() if tag == "build"))

    @property
    @abstractmethod
    def python(self) -> str:
        """The version, such as 3.11."""

    @property
    @abstractmethod
    def _versions(self) -> dict[str, str]: ...

    @property
    @abstractmethod
    def runtime(self) -> Runtime: ...

    @property
    def runtime_if_installed(self) -> Runtime | None:
        return self.runtime

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for (_, name), value in self._tagged.items()}

    @cached_property
    def own_tensordict(self) -> OwnTensordict | None:
        return own_tensordict.parse(self._tensordict) if self._tensordict else None

    @property
    def requirements(self) -> dict[str, str]:
        """The versions that tell this series from others."""
        own = self.own_tensordict
        chosen = {"tensordict": own.label if own else "", "with": " ".join(self._settings.packages)}
        return self._versions | {name: v for name, v in chosen.items() if v} | self.moving

    @property
    def moving(self) -> dict[str, str]:
        """The dependencies that the series follows: a tensordict branch, or the newest torch."""
        own = self.own_tensordict
        return {"tensordict": own.branch} if own and own.branch else {}

    @property
    def followed(self) -> Followed | None:
        """The current commit or version of each dependency in `moving`. None if there are none."""
        own, moving = self.own_tensordict, self.moving
        commit, origin = (str(own.commit), own.origin) if own and own.branch else ("", "")
        torch = self._installed_versions["torch"] if "torch" in moving else ""
        return Followed(tensordict=commit, tensordict_from=origin, torch=torch) if moving else None

    def at(self, followed: Followed) -> "Environment":
        """This environment with its followed dependencies fixed as at one point of the series."""
        own, matrix = self.own_tensordict, dict(self._packages)
        matrix |= {"torch": followed.torch} if followed.torch else {}
        fixed = f"{own.path}@{followed.tensordict}" if own and own.branch else self._tensordict
        settings = replace(self._settings, tensordict=fixed)
        return type(self)(settings, self._python, matrix, self._tagged)

    @property
    def _installed_versions(self) -> dict[str, str]:
        return self._versions

    @property
    def installation(self) -> list[object]:
        """The values that decide which runtime is installed. tensordict is built separately."""
        return [
            self.kind,
            self.python,
            self._installed_versions,
            [card.model for card in gpu.cards()],
            *self._for_builds,
        ]

    @property
    def name(self) -> str:
        """The name in the series' files. asv's own would be so long that asv would hash it all."""
        shown = {k: v for k, v in self.requirements.items() if k in ("torch", "tensordict")}
        rest = {k: v for k, v in self.requirements.items() if k not in shown}
        return f"{get_env_name(self.kind, self.python, shown, self._tagged)}-{store.key(rest)[:6]}"

    def builder(self, repo: Repository) -> Builder:
        limits.check_linux()
        return Builder(
            layered.over(self.runtime, self._settings.packages), repo, self.own_tensordict
        )


class Managed(Environment):
    """One combination of the matrix, installed in the cache."""

    kind = "virtualenv"

    @property
    def python(self) -> str:
        return self._python

    @cached_property
    def own_tensordict(self) -> OwnTensordict | None:
        # Pins are the default here, so asking for them starts no other series.
        return None if self._tensordict == PINNED else super().own_tensordict

    @property
    def _matrix(self) -> dict[str, str]:
        if "torch" not in self._packages:
            raise BenchError('asv.conf.json names no torch. Add "torch": ["2.13.0"] to matrix.req.')
        older = pins.OLDER.get(self.python, {})
        return {name: older.get(f"{name}=={v}", v) for name, v in self._packages.items()}

    @property
    def _versions(self) -> dict[str, str]:
        index = self._settings.torch_index
        if not index or index == managed.PIPS_CHOICE:
            return self._matrix
        return {**self._matrix, "torch_index": without_credentials(index)}

    @property
    def moving(self) -> dict[str, str]:
        is_newest = self._packages.get("torch") == managed.NEWEST
        return super().moving | ({"torch": managed.NEWEST} if is_newest else {})

    @property
    def _installed_versions(self) -> dict[str, str]:
        newest = {"torch": self.recipe.matrix["torch"]} if "torch" in self.moving else {}
        return self._versions | newest

    @cached_property
    def recipe(self) -> managed.Recipe:
        # Prefer the tool's Python: under pyenv, a clone's .python-version redirects PATH's.
        own = self.python in ("{}.{}".format(*sys.version_info), str(sys.version_info[0]))
        interpreter = sys.executable if own else shutil.which(f"python{self.python}")
        if not interpreter:
            raise BenchError(f"python{self.python} is not on PATH. Install it, or choose another.")
        index = self._settings.torch_index
        asked = managed.Recipe(interpreter, self._matrix, index, self._prepared, self._for_builds)
        if "torch" not in self.moving:
            return asked
        return replace(asked, matrix=self._matrix | {"torch": asked.newest_torch()})

    @cached_property
    def runtime(self) -> Runtime:
        return self.recipe.ensure()

    @property
    def runtime_if_installed(self) -> Runtime | None:
        return self.runtime if self.recipe.is_installed else None


class Existing(Environment):
    """An interpreter of the user's. The matrix's packages do not apply to it."""

    kind = "existing"

    @property
    def python(self) -> str:
        return self.runtime.markers["python_version"]

    @property
    def _versions(self) -> dict[str, str]:
        # asv plots one line for each set of these values, so environments must differ in them.
        return {"torch": self.runtime.torch["version"], "environment": self.runtime.identity[:6]}

    @cached_property
    def runtime(self) -> ExistingRuntime:
        if self._settings.torch or self._settings.torch_index:
            raise BenchError(
                "An existing environment brings its own torch. Unset TORCHRL_BENCH_TORCH and "
                "TORCHRL_BENCH_TORCH_INDEX, or leave out --python."
            )
        adopted = existing.adopt(existing.find(self._python), self._prepared)
        return replace(adopted, build_variables=self._for_builds)


def prepared(settings: Settings) -> Prepared | None:
    return Prepared.open(paths.from_user(settings.offline)) if settings.offline else None


def create(
    settings: Settings, python: str, matrix: Mapping[str, str], tagged: TaggedVariables
) -> Environment:
    """A managed environment for a version such as "3.11", or an existing one for an interpreter."""
    if not python.replace(".", "").removesuffix("t").isdigit():
        return Existing(settings, python, matrix, tagged)
    if settings.python:
        return Existing(settings, settings.python, matrix, tagged)
    return Managed(settings, python, matrix, tagged)


def check_kind(kind: str) -> None:
    """Raises unless it is one of asv's environment types that the tool can use."""
    if kind not in (Managed.kind, Existing.kind):
        raise BenchError(
            f"TorchRL's commits cannot be installed with {kind}. Use virtualenv, or make the "
            "environment yourself and name it with --python (in asv, -E existing:PATH)."
        )


def of_matrix(settings: Settings, conf: Any) -> list[Environment]:
    check_kind(conf.environment_type or Managed.kind)
    if conf.environment_type == Existing.kind:
        # As in asv, "existing" means the running interpreter, and the matrix is ignored.
        return [Existing(settings, "same", {}, {})]
    tags = {"env": "build", "env_nobuild": "nobuild"}
    return [
        create(
            settings,
            entries["python", None],
            {name: value for (kind, name), value in entries.items() if kind == "req"},
            {(tags[kind], name): value for (kind, name), value in entries.items() if kind in tags},
        )
        for entries in iter_matrix(Managed.kind, conf.pythons, conf)
    ]


def only(found: list[Environment]) -> Environment:
    if len(found) != 1:
        names = "".join(f"\n  {environment.name}" for environment in found)
        raise BenchError(
            f"This needs one environment, and {len(found)} match. Choose with asv's -E, or keep "
            f"one version of each package in the matrix of asv.conf.json.{names}"
        )
    return found[0]
