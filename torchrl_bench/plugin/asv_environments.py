"""asv's `virtualenv` and `existing` environments: one runtime, and a build for each commit."""

import logging
import os
from functools import cache
from pathlib import Path
from typing import Any

from asv import environment, util

from ..base import settings, shell
from ..base.errors import BuildError
from ..environments.builds import Subject
from ..environments.runtime import Runtime
from ..project import Project, config
from ..project.matrix import Environment, check_kind, create, only
from .patching import wrap

log = logging.getLogger(__name__)


class SharedTorch(environment.Environment):
    """One torch for all commits. Unlike in asv, an existing environment can take any commit."""

    def __init__(
        self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any
    ) -> None:
        chosen = create(project_of(conf).settings, python, requirements, tagged_env_vars)
        self.environment, self.tool_name = chosen, chosen.kind
        # Held in memory, not on disk: a second run cannot change what this one measures.
        self.build: Subject | None = None
        self._commit: str | None = None
        self._requirements = chosen.requirements
        super().__init__(conf, chosen.python, self._requirements, tagged_env_vars)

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
            # asv reads this error as a failed build: it marks the cases as failed and goes on.
            raise util.ProcessError(["install", commit_hash], 1, "", str(error)) from None
        self._commit = commit_hash

    def run(self, args: list[str], **kwargs: Any) -> Any:
        """Runs one of asv's scripts with the build importable."""
        assert self.build
        variables = {**kwargs.pop("env", os.environ), **self._global_env_vars}
        variables |= {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": "1", **self.runtime.variables()}
        search_path = f"{self.build.path}:{variables['PYTHONPATH']}".rstrip(":")
        # The scripts drop PYTHONPATH unless asv's own variable is set.
        variables |= {"PYTHONPATH": search_path, "ASV_PYTHONPATH": search_path}
        command = shell.python_script(self.runtime.python, Path(args[0]))
        return util.check_output([*map(str, command), *args[1:]], env=variables, **kwargs)


def _class_by_name(_: Any, name: str) -> Any:
    check_kind(name)
    return SharedTorch


def project_of(conf: Any, file: str | None = None) -> Project:
    """The project behind one of asv's configs. Plain asv takes its settings from variables."""
    if not hasattr(conf, "torchrl_bench"):
        config.adopt(conf, Path(file) if file else None)
        conf.torchrl_bench = Project(settings.current(), conf)
    project: Project = conf.torchrl_bench
    return project


def single(conf: Any, specs: list[str] | None) -> Environment:
    """The one environment that the config, the settings and `-E` select."""
    install()
    project_of(conf)
    return only([env.environment for env in environment.get_environments(conf, specs)])


@cache
def install() -> None:
    wrap(environment, "get_environment_class_by_name", _class_by_name)
    wrap(environment, "get_environment_class", lambda *_: SharedTorch)
