"""Where the command line and the asv plugin both start."""

import json
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from asv.machine import Machine

from ..base import paths, store
from ..base.errors import BenchError
from ..base.settings import PREFIX, REPO, Settings
from ..history.stored import Series
from ..measure.workbench import Workbench
from ..repo.source import RELEASES, History, open_history, surrounding_clone, without_credentials
from ..suite import catalog
from . import config, environment
from .environment import Environment

log = logging.getLogger(__name__)


@dataclass
class Project:
    """Opening one is cheap: nothing is fetched or installed until it is needed."""

    settings: Settings
    conf: Any
    """asv's config. Opening the history points it at that repository and its results."""
    fetch: bool = True
    """Whether to update the mirror of a repository that was given by URL."""

    @classmethod
    def open(cls, settings: Settings, config_file: Path | None = None) -> "Project":
        return cls(settings, config.load(config_file))

    def __post_init__(self) -> None:
        requirements = self.conf.matrix.setdefault("req", {})
        if self.settings.torch:
            requirements["torch"] = [self.settings.torch.removeprefix("==")]
        if self.settings.tensordict:
            requirements["tensordict"] = [self.settings.tensordict]
        self._configured_repo: str = self.conf.repo
        self._configured_results = Path(self.conf.results_dir).resolve()

    @property
    def suite(self) -> Path:
        return config.suite(self.conf)

    @property
    def location(self) -> str:
        """The repository that was named, else the clone around the current folder."""
        clone = surrounding_clone() if self._configured_repo == RELEASES else None
        return self.settings.repo or str(clone or self._configured_repo)

    @cached_property
    def history(self) -> History:
        history, conf = open_history(self.location, self.fetch), self.conf
        if self._configured_repo == RELEASES != history.location and not self.settings.repo:
            log.info("Using the clone %s. `--repo releases` takes the releases", history.location)
        conf.history = history
        conf.repo, conf.dvcs = str(history.repository.path), "git"
        if conf.branches == [None]:
            conf.branches = history.branches()
        conf.show_commit_url = history.commit_url() or conf.show_commit_url
        conf.results_dir = str(self.results(history.name))
        return history

    @property
    def branches(self) -> list[str]:
        _ = self.history
        return list(self.conf.branches)

    def results(self, history_name: str | None) -> Path:
        """The results folder of a history. asv reads one recursively, so others go beside it."""
        configured = self._configured_results
        if self.settings.results:
            return paths.from_user(self.settings.results)
        if history_name is None:
            return configured
        return configured.with_name(f"{configured.name}-other") / history_name

    @cached_property
    def environment(self) -> Environment:
        """The one that the matrix and the settings leave. asv's -E assigns another."""
        return environment.only(environment.of_matrix(self.conf))

    def workbench(self) -> Workbench:
        """Installs the environment, if it is not there yet."""
        chosen = self.environment
        return Workbench(chosen.builder(self.history.repository), self.suite, chosen.variables)

    def open_series(self) -> Series:
        """This machine's paired series. Also writes the files that asv needs beside it."""
        name = checked_machine_name(self.settings.machine or Machine.get_unique_machine_name())
        description, chosen = {**Machine.get_defaults(), "machine": name}, self.environment
        # Ratios differ between processors, and hosted runners change theirs under one name.
        processor = [description[key] for key in ("arch", "cpu", "num_cpu")]
        hardware = store.key(processor, chosen.runtime.gpu)[:6]
        params = {**description, "python": chosen.python, **chosen.requirements}
        folder = self.results(self.history.name) / name
        series_name = f"{chosen.name}-paired-{hardware}"
        series = Series(folder, series_name, {**params, "hardware": hardware}, chosen.variables)
        if not (folder / "machine.json").exists():
            text = json.dumps({**description, "version": 1}, indent=4)
            store.write(folder / "machine.json", text)
        self.list_benchmarks(folder.parent)
        return series

    def list_benchmarks(self, results: Path) -> None:
        """Writes asv's benchmarks.json into a results folder."""
        listed = {entry["name"]: entry for entry in catalog.as_asv_discovers(self.suite)}
        text = json.dumps({**listed, "version": 2}, indent=4, sort_keys=True)
        store.write(results / "benchmarks.json", text)

    def reproducing_variables(self) -> dict[str, str]:
        """The environment variables with which a command measures the same thing again."""
        location = self.history.location
        variables = {
            REPO: None if location == RELEASES else location,
            PREFIX + "TORCH": self.settings.torch,
            PREFIX + "TENSORDICT": without_credentials(self.settings.tensordict or ""),
        }
        return {name: text for name, text in variables.items() if text}


def checked_machine_name(name: str) -> str:
    if "/" in name or name.startswith("."):
        raise BenchError(f"The machine name {name!r} cannot name a folder. Choose another.")
    return name
