"""Commits measured results and pushes them."""

from pathlib import Path

from ..base.errors import BenchError
from ..history import results_folder
from ..repo.git import IDENTITY, Repository

_ATTEMPTS = 3


def push(repo: Repository, folder: Path, branch: str) -> str:
    """Returns a message for the job's log."""
    results_folder.check(folder)
    repo.git("add", "--force", "--ignore-removal", "--", str(folder))
    if not repo.git("diff", "--cached", "--name-only", "--", str(folder)):
        return "There are no new results."
    repo.git("commit", "--no-gpg-sign", "-m", "Add results", "--", str(folder), env=IDENTITY)
    for attempts_left in reversed(range(_ATTEMPTS)):
        # The branch may have moved during hours of measuring.
        repo.git("pull", "--rebase", "origin", f"refs/heads/{branch}", env=IDENTITY)
        try:
            repo.git("push", "origin", f"HEAD:refs/heads/{branch}")
            break
        except BenchError as error:
            if not attempts_left:
                remedy = "The job needs `contents: write`, on a branch that it may push to."
                raise BenchError(f"{error}\n{remedy}") from None
    return "Pushed the new results."
