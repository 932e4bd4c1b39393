"""Puts result files in the order of their commits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..repo.git import Repository
from . import ranges
from .result_file import ResultFile
from .result_schema import Followed


@dataclass(frozen=True)
class Commit:
    hash: str
    position: int
    tag: str | None
    date: int
    """Seconds since the epoch."""
    subject: str
    on_main: bool
    parent: str = ""
    """The first parent's hash."""
    point: str = ""
    followed: Followed | None = None
    since: int = 0
    """`point`, `followed` and `since` are set if dependencies are followed: see ResultFile."""

    @property
    def label(self) -> str:
        return (self.tag or self.hash[:8]) + f"+{self.point[:8]}" * bool(self.point)

    def moves_from(self, earlier: "Commit") -> dict[str, str]:
        """Which of TorchRL and the followed dependencies differ, each as "name old → new"."""
        own = f"TorchRL {earlier.tag or earlier.hash[:8]} → {self.tag or self.hash[:8]}"
        moves = {"TorchRL": own} if earlier.hash != self.hash else {}
        if self.followed and earlier.followed:
            moves |= self.followed.moves_from(earlier.followed)
        return moves


class Timeline:
    def __init__(self, repo: Repository, main: str) -> None:
        on_main = set(ranges.of_branch(repo, main))
        log = repo.git(
            *("log", "--all", "--date-order", "--reverse", "--no-show-signature"),
            *("--decorate=short", "--format=%H%x00%P%x00%D%x00%ct%x00%s"),
        )
        self.commits: dict[str, Commit] = {}
        """Every commit of the repository by hash, oldest first. `ordered` adds points."""
        for position, line in enumerate(log.split("\n")):
            commit, parents, refs, date, subject = line.split("\0", 4)
            tag = re.search(r"tag: ([^ ]+?)(?:, |$)", refs)
            self.commits[commit] = Commit(
                *(commit, position, tag[1] if tag else None, int(date), subject),
                on_main=commit in on_main,
                parent=parents.partition(" ")[0],
            )

    def ordered(self, files: Iterable[ResultFile]) -> list[ResultFile]:
        """Oldest first, without the commits that the repository lacks."""
        known = [file for file in files if file.torchrl in self.commits]
        if new := [file for file in known if file.commit not in self.commits]:
            self._add_points(new)
        return sorted(known, key=lambda file: self.commits[file.commit].position)

    def _add_points(self, files: Iterable[ResultFile]) -> None:
        """Puts each point after its commit. A commit's later points get what moved as subject."""
        commits, earlier = dict(self.commits), dict[tuple[str, ...], Commit]()
        for file in sorted(files, key=lambda file: file.since):
            own, key = commits[file.torchrl], (file.params["machine"], file.env_name, file.torchrl)
            point = replace(own, point=file.commit, followed=file.followed, since=file.since)
            if key in earlier:
                point = replace(
                    point, subject=" and ".join(point.moves_from(earlier[key]).values())
                )
            earlier[key] = commits.setdefault(file.commit, point)
        order = sorted(commits, key=lambda n: (commits[commits[n].hash].position, commits[n].since))
        self.commits = {name: replace(commits[name], position=n) for n, name in enumerate(order)}

    def fork(self, commit: Commit) -> int:
        """The position of the newest commit of main that a commit contains, or -1."""
        name = commit.hash
        while name in self.commits and not self.commits[name].on_main:
            name = self.commits[name].parent
        return self.commits[name].position if name in self.commits else -1

    def line_to(self, last: ResultFile, files: Iterable[ResultFile]) -> list[ResultFile]:
        """The files of a commit and of its first-parent ancestors, oldest first."""
        ancestors, commit = set(), last.torchrl
        while commit in self.commits:
            ancestors.add(commit)
            commit = self.commits[commit].parent
        return self.ordered(file for file in files if file.torchrl in ancestors)

    def main_line(self, files: Iterable[ResultFile]) -> list[ResultFile]:
        """The files of one series to compare in turn: those of the main branch, oldest first.

        Releases are tagged on other branches, so a series that is mostly releases keeps its tags.
        """
        pairs = [(file, self.commits[file.commit]) for file in self.ordered(files)]
        main = [file for file, commit in pairs if commit.on_main]
        tagged = [file for file, commit in pairs if commit.on_main or commit.tag]
        if len(tagged) < 2:
            return [file for file, _ in pairs]
        return main if 2 * len(main) > len(tagged) else tagged
