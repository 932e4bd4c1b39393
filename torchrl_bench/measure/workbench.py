"""What every measurement starts from: a source of subjects, and a suite."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..environments.builds import Builder
from ..repo.git import Repository
from ..suite import catalog, selection
from ..suite.catalog import Case


@dataclass(frozen=True)
class Workbench:
    builder: Builder
    suite: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables for the benchmark processes."""

    @property
    def repo(self) -> Repository:
        return self.builder.repo

    def select(self, profile: str, patterns: Sequence[str]) -> list[Case]:
        """The selected cases that this machine can run."""
        chosen = selection.select(catalog.load(self.suite), profile, patterns)
        return selection.runnable(chosen, self.builder.runtime.has_gpu)
