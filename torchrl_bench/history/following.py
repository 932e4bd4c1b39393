"""The points of a series that follows tensordict's branch or the newest torch.

From one point to the next only one of TorchRL, tensordict and torch moves, so each step has an
owner without further measuring.
"""

import shlex
import time
from collections.abc import Sequence

from ..base.settings import PREFIX
from ..repo.git import Repository
from . import ranges
from .result_file import ResultFile, point_name
from .result_schema import Followed
from .stored import Series
from .timeline import Commit


def points(
    repo: Repository, series: Series, commits: Sequence[str], now: Followed, catches_up: bool
) -> list[str]:
    """The names of the commits' points, newest first. Adds an empty file for each new one.

    The series' newest commit gets a further point for each dependency that has moved, provided that
    `catches_up` is set or the commits reach the series' end.
    """
    places = ranges.places(repo, commits, "--all")

    def ordered() -> list[ResultFile]:
        known = (file for file in series.files.values() if file.torchrl in places)
        return sorted(known, key=lambda file: (places[file.torchrl], file.since))

    def add(commit: str, followed: Followed) -> str:
        name = point_name(commit, followed)
        if name not in series.files:
            file = series.file(name, repo.date(commit))
            latest = max(other.since for other in series.files.values())
            file.followed, file.followed_on = followed, commit
            file.since = max(round(1000 * time.time()), latest + 1)
        return name

    stored, chosen = ordered(), set[str]()
    end = places[stored[-1].torchrl] if stored else -1
    if stored and (catches_up or any(places[commit] >= end for commit in commits)):
        chosen = {add(stored[-1].torchrl, one) for one in _on_the_way(stored[-1].followed, now)}
    for commit in set(commits) - {file.torchrl for file in stored}:
        # A commit within the series takes its neighbour's dependencies, and not today's.
        earlier = [file for file in stored if places[file.torchrl] < places[commit]]
        neighbour = (earlier[-1] if earlier else stored[0]) if places[commit] < end else None
        add(commit, (neighbour and neighbour.followed) or now)
    wanted = set(commits)
    return [f.commit for f in ordered()[::-1] if f.commit in chosen or f.torchrl in wanted]


def _on_the_way(last: Followed | None, now: Followed) -> list[Followed]:
    """The dependencies of each point from `last` to `now`, which change one at a time.

    tensordict moves first: a new tensordict suits an old torch more often than the reverse.
    """
    between = now.model_copy(update={"torch": last.torch}) if last else now
    return [one for one in dict.fromkeys([between, now]) if not last or one.moves_from(last)]


def whose(before: Commit, after: Commit) -> str:
    """A sentence that says which library caused a step between two points."""
    moves = after.moves_from(before)
    told = " and ".join(moves.values())
    if moves.keys() == {"TorchRL"} and not (after.followed and after.followed.tensordict):
        return "It is TorchRL's, or that of the tensordict which each commit asks for."
    if len(moves) == 1:
        return f"It is {next(iter(moves))}'s: only {told} lies between the two figures."
    return f"Its owner is not known: {told} lie between the two figures."


def commands(before: Commit, after: Commit, options: Sequence[str], bisects: bool) -> list[str]:
    """Command lines: `gate` on two points, then `bisect` for tensordict and TorchRL as needed."""
    old, new = before.followed, after.followed
    assert old and new
    ends = [before.hash[:12], after.hash[:12]]
    sides = [*_requirements("--base-with", old), *_requirements("--head-with", new)]
    lines = [["torchrl-bench", "gate", *ends, *sides]]
    if bisects and old.tensordict != new.tensordict:
        where = "--tensordict", shlex.quote(new.tensordict_from), "--torchrl", ends[0]
        span = old.tensordict[:12], new.tensordict[:12]
        lines.append([*_settings(old.torch), "torchrl-bench", "bisect", *span, *where])
    if bisects and before.hash not in (after.hash, after.parent):
        lines.append([*_settings(new.torch, _tensordict(new)), "torchrl-bench", "bisect", *ends])
    return [" ".join([*line, *options]) for line in lines]


def _tensordict(followed: Followed) -> str:
    """The shell-quoted git URL of tensordict's commit, or "" if tensordict is not followed."""
    commit = followed.tensordict[:12]
    return commit and shlex.quote(f"git+{followed.tensordict_from}@{commit}")


def _requirements(option: str, followed: Followed) -> list[str]:
    tensordict = f"{option}=tensordict@{_tensordict(followed)}"
    torch = f"{option}=torch=={followed.torch}"
    return [tensordict] * bool(followed.tensordict) + [torch] * bool(followed.torch)


def _settings(torch: str, tensordict: str = "") -> list[str]:
    values = {"TORCH": torch, "TENSORDICT": tensordict}
    return [f"{PREFIX}{name}={value}" for name, value in values.items() if value]
