"""tensordict's history as the thing to bisect, under one commit of TorchRL."""

from dataclasses import dataclass, replace

from ..base.errors import BuildError
from ..environments import own_tensordict
from ..environments.builds import Subject
from ..environments.own_tensordict import Unbuildable
from ..measure.workbench import Workbench
from ..repo.git import Repository


@dataclass(frozen=True, kw_only=True)
class TensordictBench(Workbench):
    """A workbench whose commits are tensordict's."""

    history: Repository
    torchrl: str
    """The commit of TorchRL that every subject has."""
    package = "tensordict"

    @classmethod
    def on(cls, bench: Workbench, history: Repository, torchrl: str) -> "TensordictBench":
        return cls(**vars(bench), history=history, torchrl=bench.repo.commit(torchrl))

    @property
    def repo(self) -> Repository:
        return self.history

    def subjects(self, base: str, head: str) -> tuple[Subject, Subject]:
        return self._subject(base), self._subject(head)

    def _subject(self, commit: str) -> Subject:
        chosen = own_tensordict.at_commit(self.history, commit)
        try:
            return replace(self.builder, own_tensordict=chosen).build(self.torchrl)
        except Unbuildable as error:
            # Here tensordict is the commit under test, so the search may step over it.
            raise BuildError(str(error)) from None
