"""What a gate is asked to compare, and the two commits that this names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..base.errors import BenchError
from ..base.sharding import Shard
from ..environments.variant import Variant
from ..measure.sampling import Effort
from ..repo.git import Repository
from ..stats.decision import DEFAULT_FACTOR
from ..suite.thresholds import Thresholds
from .outcome import Commit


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
    """Asks for the evidence that a run of this many cases needs, if that is more."""
    shard: Shard | None = None
    affected: bool = False
    """Whether to measure only the cases that the change reaches."""
    variants: tuple[Variant, Variant] = (Variant(), Variant())
    """Base's and head's. The workbench must have been made with them."""
    thresholds: Thresholds = field(default_factory=Thresholds)

    def commits(self, repo: Repository) -> tuple[Commit, Commit]:
        base = repo.commit(self.base)
        head = repo.snapshot() if self.head is None else repo.commit(self.head)
        if self.merge_base:
            base = repo.merge_base(base, head)
        base_name = f"merge base with {self.base}" if self.merge_base else self.base
        plain = (
            Commit(base_name, base, repo.subject(base)),
            Commit(self.head or "working tree", head, repo.subject(head), self.head is None),
        )
        before, after = (
            replace(commit, python=variant.python, requirements=variant.requirements)
            for commit, variant in zip(plain, self.variants, strict=True)
        )
        return before, after

    def left_out_edits(self, repo: Repository, base: Commit, head: Commit) -> tuple[str, ...]:
        """A note if --uncommitted may have been forgotten; an error if nothing else is compared."""
        if head.uncommitted or not repo.has_edits_beyond(head.hash):
            return ()
        message = "torchrl/ has uncommitted edits, which head lacks. --uncommitted measures them."
        if base.hash == head.hash and not any(self.variants):
            raise BenchError(f"Base and head are the same commit, and {message}")
        return (message,)
