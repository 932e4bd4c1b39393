"""A commit as the user named it, and what it ran with."""

from dataclasses import dataclass, field

from .git import Repository


@dataclass(frozen=True)
class Commit:
    name: str
    """As the user typed it."""
    hash: str
    subject: str
    uncommitted: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    python: str = ""
    """What --base-python or --head-python named."""
    requirements: tuple[str, ...] = ()
    """What --base-with or --head-with named."""

    @classmethod
    def named(cls, repo: Repository, name: str | None) -> "Commit":
        """Resolves a name. None stands for the working tree."""
        commit = repo.snapshot() if name is None else repo.commit(name)
        return cls(name or "working tree", commit, repo.subject(commit), name is None)

    @property
    def title(self) -> str:
        return f"{self.hash[:8]} ({self.name}) {self.subject}"

    def left_out_edits(self, repo: Repository) -> tuple[str, ...]:
        """A note, if --uncommitted may have been forgotten."""
        forgotten = not self.uncommitted and repo.has_edits_beyond(self.hash)
        return ("torchrl/ has uncommitted edits. --uncommitted measures them.",) * forgotten
