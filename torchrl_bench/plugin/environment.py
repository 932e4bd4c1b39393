"""asv's `virtualenv` environment, as a shared runtime plus one immutable build per commit."""

import logging
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from asv import environment, util
from asv.plugins.virtualenv import Virtualenv

from ..base import store
from ..base.errors import BenchError, BuildError
from ..environments import own_tensordict, runtime
from ..environments.builds import Builder, Subject
from ..environments.runtime import Runtime
from ..project import config
from ..repo.git import Repository
from .patching import wrap

log = logging.getLogger(__name__)

_WITH_BUILD = (
    "import runpy, sys; sys.path.insert(0, sys.argv[1]); del sys.argv[:2]; "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


class SharedTorch(Virtualenv):
    def __init__(
        self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any
    ) -> None:
        self._matrix = dict(requirements)
        if "torch" not in self._matrix:
            raise BenchError('asv.conf.json names no torch. Add "torch": ["2.13.0"] to matrix.req.')
        chosen = self._matrix.pop("tensordict", None)
        self._own_tensordict = own_tensordict.parse(chosen) if chosen else None
        if self._own_tensordict:
            requirements = {**requirements, "tensordict": self._own_tensordict.label}
        # Held in memory, not on disk: a second run cannot change what this one measures.
        self.build: Subject | None = None
        self._commit: str | None = None
        self.on_loaded: Callable[[dict[str, str]], None] = lambda versions: None
        super().__init__(conf, python, dict(requirements), tagged_env_vars)

    @property
    def name(self) -> str:
        """Names the series' files. asv's own name would be too long, and so be hashed whole."""
        shown = {k: v for k, v in self._requirements.items() if k in ("torch", "tensordict")}
        name = environment.get_env_name(self.tool_name, self._python, shown, self._tagged_env_vars)
        rest = {k: v for k, v in self._requirements.items() if k not in shown}
        return f"{name}-{store.key(rest)[:6]}"

    @cached_property
    def runtime(self) -> Runtime:
        return runtime.ensure(self._executable, self._matrix)

    @property
    def runtime_if_installed(self) -> Runtime | None:
        return self.runtime if runtime.is_installed(self._executable, self._matrix) else None

    def builder(self, repo: Repository) -> Builder:
        return Builder(self.runtime, repo, self._own_tensordict)

    def create(self) -> None:
        self._path = str(self.runtime.path)

    @property
    def installed_commit_hash(self) -> str | None:
        return self._commit

    def checkout_project(self, repo: Any, commit_hash: str) -> None:
        self._set_commit_hash(commit_hash)

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        if commit_hash == self._commit:
            return
        self.create()
        self.build = self._commit = None
        try:
            self.build = self.builder(conf.history.repository).build(commit_hash)
        except BuildError as error:
            log.error("%s", error)
            # What asv takes for a commit that does not build: it marks the cases and goes on.
            raise util.ProcessError(["install", commit_hash], 1, "", str(error)) from None
        self._commit = commit_hash

    def run(self, args: list[str], **kwargs: Any) -> Any:
        """Runs one of asv's scripts, which discard PYTHONPATH, with the build importable."""
        assert self.build
        return super().run(["-P", "-B", "-c", _WITH_BUILD, str(self.build.path), *args], **kwargs)


def _class_by_name(original: Callable[[str], Any], name: str) -> Any:
    if name == "virtualenv":
        return SharedTorch
    if name == "existing":
        return original(name)
    raise BenchError(f"TorchRL's commits can only be installed with virtualenv, not with {name}.")


def single(conf: Any, specs: list[str] | None) -> SharedTorch:
    """The one environment that the config, the settings and `-E` leave."""
    install()
    config.choose_versions(conf)
    found = list(environment.get_environments(conf, specs))
    if len(found) != 1:
        names = "".join(f"\n  {env.name}" for env in found)
        raise BenchError(
            f"This needs one environment, and {len(found)} match. Choose with asv's -E, or keep "
            f"one version of each package in the matrix of asv.conf.json.{names}"
        )
    if not isinstance(found[0], SharedTorch):
        raise BenchError("An existing environment cannot hold two commits. Leave out -E existing.")
    return found[0]


@cache
def install() -> None:
    wrap(environment, "get_environment_class_by_name", _class_by_name)
    wrap(
        environment,
        "get_environment_class",
        lambda original, conf, python: original(conf, python) if python == "same" else SharedTorch,
    )
