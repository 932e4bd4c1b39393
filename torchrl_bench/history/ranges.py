"""Resolves a range of commits, in any of the forms that asv accepts."""

import itertools
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..base import schema
from ..base.errors import BenchError
from ..repo.git import Repository, evenly_spaced

HASHFILE = "HASHFILE:"
_HASH = re.compile("[0-9a-f]{7,64}", re.IGNORECASE)
_VERSION = re.compile(r"v?\d[\d.]*")


def commits(
    repo: Repository,
    branches: Sequence[str],
    text: str | None,
    known: Iterable[str] = (),
    unfinished: Sequence[str] = (),
    steps: int | None = None,
    since: str | None = None,
) -> list[str]:
    """The commits of a range, newest first. `NEW` and `EXISTING` refer to the `known` ones."""
    resumed = list(filter(repo.has, unfinished)) if text == "NEW" else []
    chosen = _named(repo, branches, {*known, *resumed}, text)
    if not chosen and text != "NEW":
        raise BenchError(f"{text!r} holds no commit. In OLD..NEW, the older one comes first.")
    if since and chosen:
        older = set(repo.git("rev-list", repo.commit(since)).split()[1:])
        chosen = [commit for commit in chosen if commit not in older]
    if text in ("ALL", "NEW") or ".." in (text or ""):
        repo.check_whole(chosen)
    return _newest_first(repo, [*evenly_spaced(_newest_first(repo, chosen), steps), *resumed])


def check(repo: Repository, text: str | None) -> None:
    """Raises if `text` names a commit that the repository does not have."""
    # Standard input can be read only once.
    if text and text not in ("ALL", "NEW", "EXISTING", "TAGS", f"{HASHFILE}-"):
        _named(repo, (), set(), text)


def ends(first: str, second: str | None) -> tuple[str, str | None, bool]:
    """Base, head, and whether to take their merge base, from `A B`, `A..B`, `A...B` or `A^!`.

    As in `git diff`, a missing end is HEAD. A missing head is returned as None.
    """
    # A search by message, as in :/text or main^{/text}, may hold dots of its own.
    searches = first.startswith(":/")
    if not searches and (match := re.fullmatch(r"((?:[^{]|\{[^}]*\})*?)(\.\.\.?)(.*)", first)):
        found = match[1] or "HEAD", match[3] or None, match[2] == "..."
    elif not searches and first.endswith("^!"):
        found = first[:-1], first[:-2], False
    else:
        return first, second, False
    if second:
        raise BenchError(f"{first!r} names both commits. Leave out {second!r}.")
    return found


def places(repo: Repository, commits: Sequence[str], *more: str) -> dict[str, int]:
    """The position in the history, oldest first, of these commits and their ancestors."""
    options = "--date-order", "--reverse", *more, "--stdin"
    order = repo.git("rev-list", *options, stdin="\n".join(commits).encode())
    return {commit: place for place, commit in enumerate(order.split())}


def _newest_first(repo: Repository, chosen: Sequence[str]) -> list[str]:
    return sorted(set(chosen), key=places(repo, chosen).__getitem__, reverse=True) if chosen else []


def _named(
    repo: Repository, branches: Sequence[str], known: set[str], text: str | None
) -> list[str]:
    if text is None:
        return [repo.commit(branch) for branch in branches]
    if text in ("ALL", "NEW"):
        lines = [of_branch(repo, branch) for branch in branches]
        if text == "NEW":
            lines = [list(itertools.takewhile(lambda c: c not in known, line)) for line in lines]
        return list(itertools.chain(*lines))
    if text == "EXISTING":
        return list(filter(repo.has, known))
    if text == "TAGS":
        return list(tags(repo).values())
    if text == "HEAD":
        return [repo.commit("HEAD")]
    if text.startswith(HASHFILE):
        return of_hashfile(repo, text)
    return repo.first_parents(*words(text))


def of_branch(repo: Repository, branch: str) -> list[str]:
    """The branch's first-parent history, newest first."""
    return repo.first_parents(repo.commit(branch))


def tags(repo: Repository) -> dict[str, str]:
    """Commits by tag, oldest tag first. Tags of other objects are left out."""
    names = repo.git("for-each-ref", "--sort=taggerdate", "--format=%(refname)", "refs/tags")
    found = {name: repo.object_id(f"{name}^{{commit}}") for name in names.split("\n") if name}
    return {name.removeprefix("refs/tags/"): commit for name, commit in found.items() if commit}


def words(text: str) -> list[str]:
    """Splits a range into arguments of `git rev-list`. A quote as in bob's-fix is literal."""
    if not re.search(r"""(^|[\s=])['"]|\\""", text):
        return text.split()
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BenchError(f"{text!r} is not a range: {error}.") from None


def of_hashfile(repo: Repository, text: str) -> list[str]:
    """The commits that HASHFILE:FILE lists. It may have # comments, or be `git log --oneline`."""
    name = text.removeprefix(HASHFILE)
    if name == "-":
        name, content = "Standard input", sys.stdin.read().removeprefix("\ufeff")
    else:
        content = schema.read_text(Path(name).expanduser())
    listed: list[str] = []
    for number, line in enumerate(content.split("\n"), start=1):
        try:
            listed += map(repo.commit, _names_on(repo, line))
        except BenchError as error:
            raise BenchError(f"{name}, line {number}: {error}") from None
    if not listed:
        raise BenchError(f"{name} lists no commit. Write one hash, tag or branch on each line.")
    return list(dict.fromkeys(listed))


def _names_on(repo: Repository, line: str) -> list[str]:
    """The words before a comment, or only the first if the line is a hash and its subject."""
    names = list(itertools.takewhile(lambda word: word[0] != "#", line.split()))

    def meant_as_commit(word: str) -> bool:
        return bool(_HASH.fullmatch(word) or _VERSION.fullmatch(word)) or repo.has(word)

    if names and _HASH.fullmatch(names[0]) and not all(map(meant_as_commit, names[1:])):
        return names[:1]
    return names
