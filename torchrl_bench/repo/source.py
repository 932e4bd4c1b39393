"""Turns what a user typed as the repository into a local one, with a name for its results."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from ..base import paths, shell, store
from ..base.errors import BenchError
from ..base.shell import without_credentials
from . import releases
from .git import Repository

log = logging.getLogger(__name__)

RELEASES = "releases"
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0"}


@dataclass(frozen=True)
class History:
    repository: Repository
    location: str
    """A path or URL without credentials, or RELEASES."""
    stale: bool = False
    """Whether fetching the URL failed."""

    @property
    def name(self) -> str | None:
        return None if self.location == RELEASES else _slug(self.location)

    def branches(self) -> list[str]:
        """The main line, and the branch being worked on."""
        repo = self.repository
        main = next(filter(repo.object_id, ("main", "master", "origin/main")), None)
        checked_out = repo.ask("symbolic-ref", "--quiet", "--short", "HEAD")
        found = [name for name in (main, checked_out) if name and repo.object_id(name)]
        return list(dict.fromkeys(found)) or ["HEAD"]

    def commit_url(self) -> str | None:
        if self.location == RELEASES:
            return None
        origin = self.repository.ask("remote", "get-url", "origin") or ""
        match = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin)
        return f"https://github.com/{match[1]}/commit/" if match else None


def surrounding_clone() -> Path | None:
    here = Path.cwd()
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)
    return top if top and (top / "torchrl" / "__init__.py").exists() else None


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-z+]+://|[\w.-]+@[\w.-]+:", text))


def _slug(location: str) -> str:
    plain = location.rstrip("/").removesuffix(".git")
    readable = re.sub(r"[^\w.-]+", "-", plain.rsplit("/", 1)[-1], flags=re.ASCII).strip(".-")
    return f"{readable or 'repo'}-{store.key(plain)[:8]}"


def _mirror(url: str, fetch: bool) -> History:
    shown = without_credentials(url)

    def clone(into: Path) -> None:
        log.info("Cloning %s", shown)
        failure = f"Could not clone {shown}. Check the URL and the network, or give a local path."
        shell.run("git", "clone", "--mirror", "--", url, into, failure=failure, env=_NO_PROMPT)
        # Store the URL without credentials, since CI jobs share the cache. A fetch gives the full
        # URL.
        Repository(into).git("config", "--", "remote.origin.url", shown)

    existed = paths.cache("mirrors", _slug(shown)).exists()
    repo = Repository(store.folder("mirrors", _slug(shown), clone))
    if existed and fetch:
        what = ("--", url, "+refs/*:refs/*")
        try:
            with store.locked(f"fetch-{_slug(shown)}", f"fetching {shown}"):
                try:
                    repo.git("fetch", "--quiet", *what, env=_NO_PROMPT)
                except BenchError:
                    # Pruning takes a deleted branch's results off the site, so it is done only if
                    # the plain fetch fails, as when the old name blocks a new branch.
                    repo.git("fetch", "--quiet", "--prune", *what, env=_NO_PROMPT)
        except BenchError as error:
            reason = shell.tail(str(error), 3)
            log.warning("Could not fetch %s; using the commits fetched earlier\n%s", shown, reason)
            return History(repo, shown, stale=True)
    return History(repo, shown)


def from_bundle(bundle: Path, location: str, origin: str) -> History:
    """The history of `location`, from a copy that `git bundle` made of it."""
    failure = f"{bundle} is missing or damaged. Copy the prepared folder again."
    heads = shell.run("git", "bundle", "list-heads", bundle, failure=failure)
    name = store.key(heads.decode(errors="replace"), origin)

    def clone(into: Path) -> None:
        shell.run("git", "clone", "--mirror", "--", bundle, into, failure=failure)
        Repository(into).git("config", "--", "remote.origin.url", origin)

    return History(Repository(store.folder("bundles", name, clone)), location)


def open_history(location: str, fetch: bool = True) -> History:
    if location == RELEASES:
        return History(releases.repository(), RELEASES)
    if is_url(location):
        return _mirror(location, fetch)
    repo = Repository(paths.from_user(location))
    try:
        repo.git("rev-parse", "--git-dir")
    except BenchError as error:
        raise BenchError(
            f"{repo.path} is not the top folder of a git repository. Point TORCHRL_REPO or "
            f"--repo at a TorchRL clone, or at its URL.\n{error}"
        ) from None
    return History(repo, str(repo.path))
