"""Queries on a git repository, exports of its trees, and snapshots of uncommitted work."""

import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..base import paths, pins, scratch, shell
from ..base.errors import BenchError

# Snapshots and calibration commits must not depend on the user's git identity.
IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "torchrl-bench"), ("EMAIL", ""))
}
TESTS, BENCHMARKS = "test", "benchmarks"
"""The folders of TorchRL's own tests, and of its own benchmarks."""
LARGE_BYTES = 5_000_000
"""Files of this size or more are never held in memory."""
# By default git reads files of up to 512 MB whole, and maps gigabytes of a pack.
_STREAMING = (
    *("-c", f"core.bigFileThreshold={LARGE_BYTES}"),
    *("-c", "core.packedGitWindowSize=8m", "-c", "core.packedGitLimit=32m"),
)
_BUILD_FILES = ("pyproject.toml", "setup.py")


@dataclass(frozen=True)
class Repository:
    path: Path

    def git(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return self._git(*args, stdin=stdin, env=env).decode(errors="replace").strip()

    def _git(self, *args: str, env: Mapping[str, str] | None = None, **streams: Any) -> bytes:
        # The ceiling keeps git from answering for a repository further up.
        env = {"GIT_CEILING_DIRECTORIES": str(self.path.parent), **(env or {})}
        verb = next(word for word in args if not (word.startswith("-") or "=" in word))
        failure = f"git {verb} failed in {self.path}."
        return shell.run("git", "-C", self.path, *args, failure=failure, env=env, **streams)

    def ask(self, *args: str) -> str | None:
        """The output of a query, or None where git answers with a failure."""
        try:
            return self.git(*args)
        except BenchError:
            return None

    def object_id(self, name: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)

    def commit(self, name: str) -> str:
        for spelling in (name, f"v{name}", f"origin/{name}"):
            if found := self.object_id(f"{spelling}^{{commit}}"):
                return found
        self._check_holds_only_releases(name)
        raise BenchError(
            f"{self.path} has no commit {name!r}. Check the spelling, fetch it, or choose the "
            f"repository with TORCHRL_REPO.{self.shallow_hint()}"
        )

    def _check_holds_only_releases(self, name: str) -> None:
        if self.path.parent == paths.cache("releases"):
            first, *_, last = (release.version for release in pins.RELEASES)
            raise BenchError(
                f"The release history has no commit {name!r}: it holds TorchRL's releases from "
                f"v{first} to v{last}. For any other commit, clone pytorch/rl, and name the clone "
                "with --repo or TORCHRL_REPO."
            )

    def merge_base(self, first: str, second: str) -> str:
        if found := self.ask("merge-base", first, second):
            return found
        raise BenchError(
            f"{first[:8]} and {second[:8]} have no common ancestor in {self.path}. "
            f"Name the base commit itself.{self.shallow_hint()}"
        )

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def shallow_hint(self) -> str:
        hint = " This clone is shallow: run `git fetch --unshallow` in it."
        return hint if self.is_shallow() else ""

    def check_whole(self, commits: Sequence[str]) -> None:
        """Raises if the commits reach a shallow clone's end, where git silently cuts a range."""
        cut = self.path / self.git("rev-parse", "--git-path", "shallow")
        if len(commits) > 1 and cut.exists() and set(commits) & set(cut.read_text().split()):
            raise BenchError(f"{self.path} lacks a part of that range.{self.shallow_hint()}")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", older, newer) is not None

    def between(self, before: str, after: str) -> list[str]:
        """The commits that `after` has and `before` lacks, merged ones too. Oldest first."""
        return self.git("rev-list", "--reverse", f"{before}..{after}", "--").split()

    def has(self, commit: str) -> bool:
        return self.object_id(f"{commit}^{{commit}}") is not None

    def sources(self, commit: str, package: str = "torchrl") -> tuple[str | None, ...]:
        """Object ids that are equal for commits with the same package, dependencies and flags."""
        return tuple(self.object_id(f"{commit}:{name}") for name in (package, *_BUILD_FILES))

    def first_parents(self, *ranges: str) -> list[str]:
        """First-parent commits of `git rev-list` ranges, newest first. 0.15.0 may mean v0.15.0."""

        def tagged(match: re.Match[str]) -> str:
            return match[0] if self.has(match[0]) else f"v{match[0]}"

        spelt = [re.sub(r"(?:^|(?<=\.\.)|(?<=^\^))\d+\.\d+\.\d+", tagged, r) for r in ranges]
        listed = self.ask("rev-list", "--first-parent", *spelt, "--")
        if listed is None:
            for version in re.findall(r"v?\d+\.\d+\.\d+", " ".join(spelt)):
                if not self.has(version):
                    self._check_holds_only_releases(version)
            raise BenchError(
                f"{' '.join(ranges)!r} is not a range of {self.path}. Ranges look like "
                f"v0.14.0..v0.15.0, or v0.15.0^! for one commit.{self.shallow_hint()}"
            )
        return listed.split()

    def date(self, commit: str) -> int:
        """The author date, in milliseconds as asv stores it."""
        return 1000 * int(self.git("log", "-1", "--no-show-signature", "--format=%at", commit))

    def subject(self, commit: str) -> str:
        return self.git("log", "-1", "--no-show-signature", "--format=%s", commit, "--")

    def read(self, commit: str, path: str) -> str | None:
        return self.ask("cat-file", "blob", f"{commit}:{path}")

    def export(
        self, tree: str, destination: Path, keep: Callable[[str, int], bool] = lambda *_: True
    ) -> None:
        """Writes a tree's exact bytes. Checkouts and archives would apply attribute filters.

        `keep` gets each file's path and size.
        """
        batch, held = list[tuple[bytes, bytes, Path]](), 0
        for line in self._git("ls-tree", "-r", "-l", "-z", tree).split(b"\0")[:-1]:
            description, name = line.split(b"\t", 1)
            mode, kind, blob, size = description.split()
            if kind != b"blob" or not keep(os.fsdecode(name), int(size)):
                continue
            (file := destination / os.fsdecode(name)).parent.mkdir(parents=True, exist_ok=True)
            if int(size) >= LARGE_BYTES:
                with file.open("wb") as stream:
                    self._git(*_STREAMING, "cat-file", "blob", blob.decode(), stdout=stream)
                continue
            batch.append((mode, blob, file))
            if (held := held + int(size)) > 2 * LARGE_BYTES:
                self._write(batch)
                batch, held = [], 0
        self._write(batch)

    def _write(self, batch: Sequence[tuple[bytes, bytes, Path]]) -> None:
        """Writes a batch of files, each given as its mode, object id and path."""
        wanted = b"".join(blob + b"\n" for _, blob, _ in batch)
        stream = io.BytesIO(self._git("cat-file", "--batch", stdin=wanted))
        for mode, _, file in batch:
            content = stream.read(int(stream.readline().split()[2]) + 1)[:-1]
            if mode == b"120000":
                file.symlink_to(os.fsdecode(content))
            else:
                file.write_bytes(content)

    def has_edits_beyond(self, commit: str) -> bool:
        """Whether this commit is checked out, with uncommitted edits in torchrl/."""
        status = ("--no-optional-locks", "status", "--porcelain", "--", "torchrl")
        return commit == self.object_id("HEAD") and bool(self.ask(*status))

    def snapshot(self) -> str:
        """A commit of the working tree, new files included. No ref, index or file changes."""
        if self.ask("rev-parse", "--is-inside-work-tree") != "true":
            raise BenchError(
                f"{self.path} has no working tree, so no uncommitted work. "
                "Point --repo at your own clone."
            )
        with scratch.folder() as folder:
            env = {"GIT_INDEX_FILE": str(folder / "index"), **IDENTITY}
            self.git("read-tree", "HEAD", env=env)
            present = [
                name
                for name in ("torchrl", *_BUILD_FILES, "version.txt", TESTS, BENCHMARKS)
                if (self.path / name).exists() or self.object_id(f"HEAD:{name}")
            ]
            self.git("-c", "core.sparseCheckout=false", "add", "--all", "--", *present, env=env)
            self._git("update-index", "-z", "--index-info", stdin=self._left_out(), env=env)
            tree = self.git("write-tree", env=env)
        # With HEAD's date, the same edit always has the same hash.
        date = f"@{self.date('HEAD') // 1000} +0000"
        env |= {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        message = "Uncommitted work"
        return self.git("commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", message, tree, env=env)

    def _left_out(self) -> bytes:
        """The index entries of files outside a sparse checkout, which must not count as deleted."""
        entries = self._git("ls-files", "-z", "--stage", "-t").split(b"\0")
        return b"".join(
            entry[2:] + b"\0"
            for entry in entries
            if entry.startswith(b"S ")
            and not (self.path / os.fsdecode(entry.partition(b"\t")[2])).exists()
        )


def evenly_spaced(commits: list[str], most: int | None) -> list[str]:
    """At most `most` evenly spaced commits, the first and the last included."""
    if not most or most >= len(commits):
        return commits
    return [commits[round(n * (len(commits) - 1) / max(1, most - 1))] for n in range(most)]
