"""What every measurement starts from: a source of subjects, and a suite."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, TypeVar

from ..base import queueing
from ..base.errors import BenchError, BuildError
from ..environments import declared, native
from ..environments.builds import Builder, Subject
from ..process.launcher import EarlyRoot
from ..process.processes import ExtensionNeeded
from ..repo.git import Repository
from ..suite import catalog, selection
from ..suite.catalog import Case

log = logging.getLogger(__name__)

_T = TypeVar("_T")


class BaseBuildError(BenchError):
    """Base does not build, so nothing can be compared."""


@dataclass(frozen=True)
class Workbench:
    builder: Builder
    """Builds head, and base too unless there is a `base_builder`."""
    suite: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables for the benchmark processes."""
    jobs: int | None = None
    """How many cases to measure at once. None for as many as the machine allows."""
    base_builder: Builder | None = field(default=None, kw_only=True)
    early_root: EarlyRoot | None = field(default=None, kw_only=True, compare=False)
    """A root process that is already importing torch. The first engine to start takes it over."""
    package: ClassVar[str] = "torchrl"
    """The folder of `repo` that holds the code under test."""

    @property
    def builders(self) -> tuple[Builder, Builder]:
        """Base's and head's."""
        return self.base_builder or self.builder, self.builder

    @property
    def repo(self) -> Repository:
        return self.builder.repo

    def select(self, profile: str, patterns: Sequence[str], to_store: bool = False) -> list[Case]:
        """The selected cases that this machine can run."""
        chosen = selection.select(catalog.load(self.suite), profile, patterns, not to_store)
        chosen = chosen if to_store else selection.without_second_sizes(chosen, patterns)
        return selection.runnable(chosen, all(builder.runtime.has_gpu for builder in self.builders))

    def compiling_on_demand(self, base: str, head: str, work: Callable[["Workbench"], _T]) -> _T:
        """Does the work without the native extension, and again with it if a case uses it."""
        before, after = (replace(builder, stand_in=True) for builder in self.builders)
        without = replace(self, builder=after, base_builder=self.base_builder and before)
        with queueing.keeping_place():
            if native.can_wait(self.repo, [(before.runtime, base), (after.runtime, head)]):
                try:
                    return work(without)
                except ExtensionNeeded:
                    log.info("A case uses the native extension: starting again with it")
            return work(self)

    def subjects(self, base: str, head: str) -> tuple[Subject, Subject]:
        """The builds of two commits, with the same tensordict if one suits both.

        Raises BaseBuildError if base does not build, and BuildError if head does not.
        """
        try:
            head_range = declared.read(self.repo, head).tensordict
        except BuildError:
            head_range = None
        try:
            before = self.builders[0].build(base, head_range)
        except BuildError as error:
            raise BaseBuildError(f"Base does not build. {error}") from None
        after = self.builder.build(head, declared.read(self.repo, base).tensordict, like=before)
        if after.lacks_compiler and not before.lacks_compiler:
            raise BenchError(
                "Head needs another native extension than base. Install a C++ compiler."
            )
        return before, after
