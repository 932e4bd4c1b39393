"""Links to a history's commits, and each step in words, with the commands that measure it again."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ..base import shell
from ..history import following
from ..history.steps import Step, as_rise
from ..history.timeline import Commit, Timeline
from ..history.whose import Whose
from ..phrases.amounts import figure
from ..phrases.causes import located
from ..stats.decision import DEFAULT_FACTOR
from ..suite.catalog import Case, Judged

_RELEASE_URL = "https://github.com/pytorch/rl/releases/tag/"
_HALF_UP = 1 + 1e-12
"""Makes Python round a tie, such as 1.125, as the pages' JavaScript does."""


@dataclass(frozen=True)
class Origin:
    timeline: Timeline
    is_releases: bool
    """Whether the commits were made from wheels, so that their hashes exist nowhere else."""
    commit_url: str
    """asv's `show_commit_url`."""
    suite_options: Sequence[str]
    """The command-line options that name a user's own suite."""

    def link(self, commit: Commit) -> str | None:
        return self.pull_request(commit) or self.page(commit)

    def page(self, commit: Commit) -> str | None:
        if self.is_releases:
            return commit.tag and _RELEASE_URL + commit.tag
        is_address = self.commit_url.startswith(("https://", "http://"))
        return self.commit_url + commit.hash if is_address else None

    def pull_request(self, commit: Commit) -> str | None:
        """The URL of the pull request that a squashed commit or a merge names in its subject."""
        number = re.search(r"\(#(\d+)\)$|^Merge pull request #(\d+) ", commit.subject)
        if number and re.fullmatch(r"https://github\.com/[\w./-]+/commit/", self.commit_url):
            return f"{self.commit_url.removesuffix('commit/')}pull/{number[1] or number[2]}"
        return None

    def describe(self, step: Step, machine: str, whose: Whose | None = None) -> list[str]:
        """A regression's title, then its figures, causes and commands, for a feed or an issue."""
        before, after = (self.timeline.commits[commit] for commit in (step.before, step.after))
        case, rise = step.case, as_rise(step)
        owner = following.whose(before, after) if after.followed else ""
        owner = f"Attributing changes: {whose.words}." if whose else owner
        figures = " → ".join(
            "under " * (value < case.floor) + figure(max(value, case.floor) * _HALF_UP, case)
            for value in (step.old, step.new)
        )
        return [
            f"{case.name}: {rise.size}, {before.label} → {after.label}",
            f"{figures} on {machine}.",
            f"{after.label}: {after.subject[:200]}",
            *[owner] * bool(owner),
            *(f"Likely cause: {located(cause)}" for cause in rise.causes[:3]),
            *self.commands(case, step.before, step.after, step.factor),
        ]

    def commands(self, case: Case, old: str, new: str, factor: float = DEFAULT_FACTOR) -> list[str]:
        """Command lines: `gate` on two commits, then `bisect` if others lie between them."""
        before, after = (self.timeline.commits[commit] for commit in (old, new))
        ends = [shlex.quote(c.tag) if c.tag else c.hash[:12] for c in (before, after)]
        options = ["-b", shell.quoted_name(case.name)]
        options += map(shlex.quote, self.suite_options)
        if factor != DEFAULT_FACTOR:
            options += ["--factor", f"{factor:g}"]
        if self.is_releases:
            options += ["--repo", "releases"]
        elif on_github := re.fullmatch(r"(https://github\.com/[\w./-]+)/commit/", self.commit_url):
            options += ["--repo", on_github[1]]
        if before.followed and after.followed:
            return following.commands(before, after, options, case.judged is Judged.SAMPLED)
        can_bisect = after.parent != before.hash and case.judged is Judged.SAMPLED
        verbs = ["gate", "bisect"] if can_bisect else ["gate"]
        return [" ".join(["torchrl-bench", verb, *ends, *options]) for verb in verbs]
