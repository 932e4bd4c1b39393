"""asv's `virtualenv` environment, as a shared runtime plus one immutable build per commit."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

from asv import environment, util
from asv.plugins.virtualenv import Virtualenv

from ..base import settings
from ..base.errors import BenchError, BuildError
from ..environments.builds import Subject
from ..environments.runtime import Runtime
from ..project import Project
from ..project.environment import Environment, only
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
        self.environment = Environment(python, dict(requirements), dict(tagged_env_vars))
        # Held in memory, not on disk: a second run cannot change what this one measures.
        self.build: Subject | None = None
        self._commit: str | None = None
        self.on_loaded: Callable[[dict[str, str]], None] = lambda versions: None
        super().__init__(conf, python, self.environment.requirements, tagged_env_vars)

    @property
    def name(self) -> str:
        return self.environment.name

    @property
    def runtime(self) -> Runtime:
        return self.environment.runtime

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
            self.build = self.environment.builder(conf.history.repository).build(commit_hash)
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


def project_of(conf: Any) -> Project:
    """The project behind one of asv's configs. Plain asv takes its settings from variables."""
    if not hasattr(conf, "torchrl_bench"):
        conf.torchrl_bench = Project(settings.current(), conf)
    project: Project = conf.torchrl_bench
    return project


def single(conf: Any, specs: list[str] | None) -> Environment:
    """The one environment that the config, the settings and `-E` leave."""
    install()
    project_of(conf)
    found = list(environment.get_environments(conf, specs))
    if not all(isinstance(env, SharedTorch) for env in found):
        raise BenchError("An existing environment cannot hold two commits. Leave out -E existing.")
    return only([env.environment for env in found])


@cache
def install() -> None:
    wrap(environment, "get_environment_class_by_name", _class_by_name)
    wrap(
        environment,
        "get_environment_class",
        lambda original, conf, python: original(conf, python) if python == "same" else SharedTorch,
    )
