"""asv's forms of a range of commits."""

import itertools
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import BenchError
from ..repo.git import Repository
from .stored import Series


def commits(
    repo: Repository,
    branches: Sequence[str],
    series: Series,
    text: str | None,
    steps: int | None = None,
    since: str | None = None,
) -> list[str]:
    """Newest first. `NEW` and `EXISTING` go by this series alone."""
    resumed = list(filter(repo.has, series.unfinished())) if text == "NEW" else []
    chosen = _named(repo, branches, {*series.files, *resumed}, text)
    if not chosen and text != "NEW":
        raise BenchError(f"{text!r} holds no commit. In OLD..NEW, the older one comes first.")
    if since and chosen:
        older = set(repo.git("rev-list", repo.commit(since)).split()[1:])
        chosen = [commit for commit in chosen if commit not in older]
    if text in ("ALL", "NEW") or ".." in (text or ""):
        repo.check_whole(chosen)
    return _newest_first(repo, [*thinned(_newest_first(repo, chosen), steps), *resumed])


def thinned(chosen: list[str], steps: int | None) -> list[str]:
    """Evenly spaced, with both ends."""
    if not steps or steps >= len(chosen):
        return chosen
    return [chosen[round(n * (len(chosen) - 1) / max(1, steps - 1))] for n in range(steps)]


def _newest_first(repo: Repository, chosen: Sequence[str]) -> list[str]:
    if not chosen:
        return []
    order = repo.git("rev-list", "--date-order", "--stdin", stdin="\n".join(chosen).encode())
    return list(filter(set(chosen).__contains__, order.split()))


def _named(
    repo: Repository, branches: Sequence[str], known: set[str], text: str | None
) -> list[str]:
    if text is None:
        return [repo.commit(branch) for branch in branches]
    if text in ("ALL", "NEW"):
        lines = [repo.first_parents(branch) for branch in branches]
        if text == "NEW":
            lines = [list(itertools.takewhile(lambda c: c not in known, line)) for line in lines]
        return list(itertools.chain(*lines))
    if text == "EXISTING":
        return list(filter(repo.has, known))
    if text == "TAGS":
        return [repo.commit(f"refs/tags/{tag}") for tag in repo.git("tag").splitlines()]
    if text == "HEAD":
        return [repo.commit("HEAD")]
    if text.startswith("HASHFILE:"):
        name = text.removeprefix("HASHFILE:")
        listed = sys.stdin.read() if name == "-" else Path(name).expanduser().read_text("utf-8-sig")
        return [repo.commit(line) for line in listed.split()]
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BenchError(f"{text!r} is no range: {error}.") from None
    return repo.first_parents(*words)
