"""The repository, environment, suite and results that the settings and the config choose."""

import json
import logging
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from asv.config import Config
from asv.machine import Machine

from ..base import paths, pins, schema, store
from ..base.errors import BenchError, did_you_mean
from ..base.settings import PREFIX, REPO, Settings
from ..base.shell import without_credentials
from ..environments import gpu
from ..environments.builds import Builder
from ..environments.offline import BUNDLE
from ..history.steps import Policy
from ..history.stored import Series
from ..measure.workbench import Workbench
from ..repo.source import RELEASES, History, from_bundle, open_history, surrounding_clone
from ..suite import catalog, selection, thresholds
from ..suite.catalog import Case
from ..worker.kinds import manifest
from . import config, matrix, own_suite, policy
from .matrix import Environment, Existing, Managed

log = logging.getLogger(__name__)


@dataclass
class Project:
    """The settings with the config. Nothing is fetched or installed until it is needed."""

    settings: Settings
    conf: Any
    """asv's config. Reading `history` points it at that repository and its results."""
    fetch: bool = True
    """Whether to update the mirror of a repository that was given by URL."""
    listed_on: tuple[str | None, ...] = ("HEAD",)
    """A user's suite is listed on the last commit here that works. None is the working tree."""

    @classmethod
    def open(cls, settings: Settings, config_file: Path | None = None) -> "Project":
        conf = config.load(file := config_file or config.find())
        if not (settings.suite or settings.script) and (beside := config.suite_beside(file, conf)):
            settings = replace(settings, suite=str(beside))
        return cls(settings, conf)

    def __post_init__(self) -> None:
        pins.load()
        self.own_suite = own_suite.chosen(self.settings)
        self._prepared = matrix.prepared(self.settings)
        requirements = self.conf.matrix.setdefault("req", {})
        if self.settings.python:
            # --python means one environment, however many the matrix's packages would make.
            self.conf.matrix["req"] = {k: v for k, v in requirements.items() if k == "tensordict"}
            self.conf.pythons, self.conf.include = Config().pythons, []
            # With "existing", asv would take its own interpreter.
            self.conf.environment_type = Managed.kind
        elif self.settings.torch:
            requirements["torch"] = [self.settings.torch.removeprefix("==")]
        if self.settings.tensordict:
            self.conf.matrix["req"]["tensordict"] = [self.settings.tensordict]
        self._configured_repo: str = self.conf.repo
        self._configured_results = Path(self.conf.results_dir).resolve()

    @cached_property
    def suite(self) -> Path:
        """The suite's path. For a user's suite, this installs torch and a commit to import it."""
        if self.own_suite:
            return self.suite_in(self.environment.builder(self.history.repository))
        suite = config.suite(self.conf)
        for entry in catalog.as_asv_discovers(suite) if config.default_timeout(self.conf) else ():
            if "timeout" not in entry:
                raise BenchError(
                    f"default_benchmark_timeout does not reach {entry['name']}, which is part of "
                    "a copy of the built-in suite. Give that benchmark a `timeout` of its own."
                )
        return suite

    def suite_in(self, builder: Builder) -> Path:
        """The suite as listed in `builder`'s environment, which may not be the project's."""
        if not self.own_suite:
            return self.suite
        repo = builder.repo
        commits = [repo.snapshot() if c is None else repo.commit(c) for c in self.listed_on]
        timeout = config.default_timeout(self.conf)
        return self.own_suite.listed(builder, self.environment.variables, commits, timeout)

    @property
    def machine_name(self) -> str:
        """This machine's name in the results: the setting, or else the host name."""
        name = self.settings.machine or platform.node()
        if "/" in name or name.startswith("."):
            raise BenchError(f"The machine name {name!r} cannot name a folder. Choose another.")
        return name

    @property
    def location(self) -> str:
        """The repository that was named, else the surrounding clone, else the prepared one."""
        if self.settings.repo or self._configured_repo != RELEASES:
            return self.settings.repo or self._configured_repo
        return str(surrounding_clone() or (self._prepared.location if self._prepared else RELEASES))

    def _open_history(self) -> History:
        location, prepared = self.location, self._prepared
        if not prepared:
            return open_history(location, self.fetch)
        if (
            without_credentials(location) == prepared.location
            and not Path(location, ".git").exists()
        ):
            return from_bundle(prepared.folder / BUNDLE, prepared.location, prepared.origin)
        return open_history(location, fetch=False)

    @cached_property
    def history(self) -> History:
        history, conf = self._open_history(), self.conf
        if self._configured_repo == RELEASES != history.location and not self.settings.repo:
            log.info("Using the clone %s. `--repo releases` takes the releases", history.location)
        conf.history = history
        conf.repo, conf.dvcs = str(history.repository.path), "git"
        if conf.branches == [None]:
            conf.branches = history.branches()
        if conf.show_commit_url in ("", Config().show_commit_url):
            conf.show_commit_url = history.commit_url() or conf.show_commit_url
        conf.results_dir = str(self._results(history.name))
        return history

    @property
    def branches(self) -> list[str]:
        """The branches that `run` follows and the site shows."""
        repo = self.history.repository
        for name in self.conf.branches:
            if name and not repo.has(name):
                known = repo.git("for-each-ref", "--format=%(refname:short)").split()
                raise BenchError(
                    f"asv.conf.json names the branch {name!r}, which {self.history.location} does "
                    f"not have.{did_you_mean(name, known) or ' Fetch it, or correct the name.'}"
                )
        return list(self.conf.branches)

    @cached_property
    def policy(self) -> Policy:
        """Each case's threshold in the history, and the steps that are accepted."""
        main = self.branches[0]
        return policy.of_config(self.conf, self.history.repository, main, self.thresholds(main))

    def thresholds(self, commit: str) -> thresholds.Thresholds:
        """torchrl-bench.toml as `commit` has it, or else the one beside the results folder."""
        repo, beside = self.history.repository, self._configured_results.parent / thresholds.FILE
        if self.own_suite:
            return thresholds.Thresholds()
        text = repo.read(repo.commit(commit), thresholds.FILE)
        source = f"{thresholds.FILE} of {commit}"
        # The file in the measured clone's working tree is not used: it may be a pull request's.
        if text is None and beside.is_file() and beside.parent != repo.path.resolve():
            text, source = schema.read_text(beside), str(beside)
        if not text:
            return thresholds.Thresholds()
        return thresholds.parse(text, source, repo, catalog.load(self.suite))

    def results(self, history_name: str | None) -> Path:
        """The results folder of a history, to write to. Raises if it is another suite's."""
        return own_suite.checked_results(self._results(history_name), self.own_suite)

    def _results(self, history_name: str | None) -> Path:
        """The results folder. Others go beside the configured one, which asv reads recursively."""
        configured = self._configured_results
        if self.settings.results:
            return paths.from_user(self.settings.results)
        others = configured.with_name(f"{configured.name}-other")
        if self.own_suite:
            return others / "suites" / self.own_suite.name / (history_name or RELEASES)
        return configured if history_name is None else others / history_name

    @cached_property
    def environment(self) -> Environment:
        """The one environment that the matrix and the settings give. asv's -E overrides it."""
        return matrix.only(matrix.of_matrix(self.settings, self.conf))

    def cases(self, profile: str, patterns: Sequence[str]) -> list[Case]:
        """The selected cases that can run here. Until torch is installed, any GPU counts."""
        chosen = selection.select(catalog.load(self.suite), profile, patterns, any_size=True)
        runtime = self.environment.runtime_if_installed
        return selection.runnable(chosen, runtime.has_gpu if runtime else gpu.is_visible())

    def workbench(self, *commits: str | None) -> Workbench:
        """The workbench. Checks `commits` first, since installing the environment takes minutes."""
        chosen, repo = self.environment, self.history.repository
        for name in filter(None, commits):
            repo.commit(name)
        for name, value in manifest.VARIABLES.items() if not self.own_suite else ():
            if chosen.variables.get(name, value) != value:
                raise BenchError(
                    f"The built-in suite always runs with {name}={value}. Remove {name} from the "
                    "matrix of asv.conf.json, or give your own benchmarks with --suite."
                )
        return Workbench(
            chosen.builder(repo), self.suite, chosen.variables, jobs=self.settings.jobs
        )

    def open_series(self) -> Series:
        """This machine's paired series. Also writes the files that asv needs beside it."""
        name = self.machine_name
        description, chosen = {**Machine.get_defaults(), "machine": name}, self.environment
        # Ratios differ between processors, and a hosted runner's can change while its name stays.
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
        if self.own_suite:
            self.own_suite.claim(results)
            # Publishing cannot import such a suite, since that needs torch.
            for case in catalog.load(self.suite):
                gating = {"judged": case.judged, "floor": case.floor}
                listed[case.benchmark] = listed[case.benchmark] | gating
        text = json.dumps({**listed, "version": 2}, indent=4, sort_keys=True)
        store.write(results / "benchmarks.json", text)

    def reproducing_variables(self) -> dict[str, str]:
        """The environment variables with which a command measures the same thing again."""
        location, chosen = self.history.location, self.environment
        variables = {
            REPO: None if location == RELEASES else location,
            PREFIX + "PYTHON": str(chosen.runtime.python) if isinstance(chosen, Existing) else None,
            PREFIX + "OFFLINE": str(self._prepared.folder) if self._prepared else None,
            **(self.own_suite.variables if self.own_suite else {}),
            PREFIX + "TORCH": self.settings.torch,
            PREFIX + "TORCH_INDEX": without_credentials(self.settings.torch_index or ""),
            PREFIX + "TENSORDICT": without_credentials(self.settings.tensordict or ""),
        }
        return {name: text for name, text in variables.items() if text}
