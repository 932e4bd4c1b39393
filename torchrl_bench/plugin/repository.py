"""asv's access to git."""

import functools
from pathlib import Path

from asv.plugins.git import Git

from ..history import ranges
from ..repo.git import Repository


class Clone(Git):
    """Accepts any branch name. asv's class splits names like a shell, and fails on bob's-fix."""

    dvcs = "torchrl-bench-git"

    def __init__(self, url: str, mirror_path: str) -> None:
        super().__init__(url, mirror_path)
        self._repository = Repository(Path(url))

    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        return self._repository.first_parents(*ranges.words(range_spec))

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return ranges.of_branch(self._repository, self.get_branch_name(branch))

    def get_tags(self) -> dict[str, str]:
        return dict(self._tags)

    @functools.cached_property
    def _tags(self) -> dict[str, str]:
        """asv asks again for every result that is on no branch."""
        return ranges.tags(self._repository)
