"""Builds each point of a series, with the dependencies that it was or will be measured with."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import BenchError, BuildError
from ..environments.builds import Builder, Subject
from ..measure.workbench import Workbench
from . import conditions
from .result_file import ResultFile
from .result_schema import Followed
from .stored import Series

log = logging.getLogger(__name__)


@dataclass
class Subjects:
    bench: Workbench
    suite: Sequence[Path]
    """The benchmarks' sources."""
    overridden: Collection[str]
    """The variables whose value in the shell never reaches a benchmark."""
    builder_with: Callable[[Followed], Builder]
    _builders: dict[Followed, Builder | str] = field(default_factory=dict)
    """For each set of dependencies, its builder or the reason why it cannot be installed."""
    _commits: dict[str, bool] = field(default_factory=dict)

    def builder(self, file: ResultFile) -> Builder:
        """Raises BuildError if the point's dependencies cannot be installed."""
        if not (followed := file.followed):
            return self.bench.builder
        if followed not in self._builders:
            try:
                self._builders[followed] = self.builder_with(followed)
            except BenchError as error:
                log.warning("%s cannot be installed. %s", followed, error)
                self._builders[followed] = f"{followed} cannot be installed."
        if isinstance(found := self._builders[followed], str):
            raise BuildError(found)
        return found

    def exists(self, file: ResultFile) -> bool:
        """Whether the repository has the point's commit, and its dependencies can be installed."""
        if file.torchrl not in self._commits:
            self._commits[file.torchrl] = self.bench.repo.has(file.torchrl)
        try:
            return self._commits[file.torchrl] and bool(self.builder(file))
        except BuildError:
            return False

    def content(self, file: ResultFile) -> str:
        return self.builder(file).content(file.torchrl)

    def build(self, series: Series, file: ResultFile, like: Subject | None = None) -> Subject:
        """Raises BenchError if a shell variable that the build may read is not the series'."""
        subject, stored = self.builder(file).build(file.torchrl, like=like), series.variables
        present = conditions.variables(subject, self.suite, stored or (), self.overridden)
        conditions.check_variables(stored, present)
        file.variables = present
        return subject
