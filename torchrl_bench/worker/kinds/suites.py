"""What every suite can do, and which kind a suite is."""

from pathlib import Path
from typing import Protocol

from . import built_in, manifest, repository_tests, users
from .benchmark import Benchmark


class Suite(Protocol):
    """Each function takes the suite's path: its folder, or the manifest of a user's suite."""

    def prepare_root(self, suite: str) -> None:
        """Runs in the root process, before torch is imported."""

    def prepare_template(self, suite: str) -> None:
        """Runs in the template, after a commit is imported and before any case is forked."""

    def find(self, suite: str, asv_id: str) -> Benchmark:
        """Raises NotImplementedError to skip."""


def of(suite: str) -> Suite:
    if manifest.is_manifest(suite):
        return users
    return repository_tests if Path(suite).name == repository_tests.LIST else built_in
