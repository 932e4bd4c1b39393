"""What a gate is asked to compare, and the two commits that the request resolves to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..base.errors import BenchError
from ..base.sharding import Shard
from ..environments.variant import Variant
from ..measure.verdicts.sequential import Effort
from ..repo.commit import Commit
from ..repo.git import Repository
from ..stats.decision import DEFAULT_FACTOR
from ..suite.thresholds import Thresholds


@dataclass(frozen=True)
class Request:
    base: str
    head: str | None
    """None stands for the working tree."""
    profile: str = "gate"
    patterns: Sequence[str] = ()
    factor: float = DEFAULT_FACTOR
    effort: Effort = field(default_factory=Effort)
    accept: Sequence[str] = ()
    strict: bool = False
    merge_base: bool = False
    part_of: int = 0
    """If above the number of cases, verdicts are corrected as in a run of this many cases."""
    shard: Shard | None = None
    affected: bool = False
    """Whether to measure only the cases that the change reaches."""
    tests: bool = False
    """Whether the repository's own tests and new benchmarks measure what no case does."""
    growth: str = "changed"
    """Which cases are checked at larger sizes: a few for the `changed` lines, `all` or `none`."""
    variants: tuple[Variant, Variant] = (Variant(), Variant())
    """Base's and head's. The workbench must have been made with them."""
    thresholds: Thresholds = field(default_factory=Thresholds)
    resolved: tuple[Commit, Commit] | None = None
    """The answer of `commits`, once it is known. A working tree is then read only once."""

    @property
    def remedy(self) -> str:
        """Advice on how to get more pairs from this command."""
        longer = "Raise --budget" if self.effort.budget else "Use `torchrl-bench gate --budget 20m`"
        fewer = ", or select fewer cases with -b" * (not self.patterns)
        return longer + ", or leave out --quick" * self.effort.quick + f"{fewer}."

    @property
    def runs_tests(self) -> bool:
        """Whether this run includes the repository's tests. Among shards, only the first does."""
        return self.tests and (not self.shard or self.shard.index == 1)

    def commits(self, repo: Repository) -> tuple[Commit, Commit]:
        if self.resolved:
            return self.resolved
        base, head = Commit.named(repo, self.base), Commit.named(repo, self.head)
        if self.merge_base:
            fork = Commit.named(repo, repo.merge_base(base.hash, head.hash))
            base = replace(fork, name=f"merge base with {self.base}")
        before, after = (
            replace(commit, python=variant.python, requirements=variant.requirements)
            for commit, variant in zip((base, head), self.variants, strict=True)
        )
        return before, after

    def left_out_edits(self, repo: Repository, base: Commit, head: Commit) -> tuple[str, ...]:
        """A note if --uncommitted may have been forgotten. It is an error if base equals head."""
        notes = head.left_out_edits(repo)
        if notes and base.hash == head.hash and not any(self.variants):
            raise BenchError(f"Base and head are the same commit, and {notes[0]}")
        return notes
