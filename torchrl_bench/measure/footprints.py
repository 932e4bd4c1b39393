"""What a case depends on, from a trace, and the cache of that.

A footprint holds for every build in which all that it read has the same digest.
"""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from ..base import store
from ..repo.outline import Function
from ..suite.catalog import Case
from ..worker.tracing import Trace
from .definitions import DATA, PATCHES, REGISTRIES, RELEASE, Definitions

_KEPT = 4
"""Footprints of one case: the main branch's, and those of a few pull requests."""


@dataclass(frozen=True)
class Footprint:
    reads: dict[str, str | None]
    """The digest of the code that ran and the values that it read, by key. None if absent."""
    watches: dict[str, str | None]
    """The same for what may send it another way. Only a new trace can tell if it does."""
    statements: dict[str, list[int]]
    """The positions of those that ran, by `file:function`. Unlike lines, they outlast edits."""
    classes: list[str]
    """The names of TorchRL's classes of which it had an instance, with their bases."""
    mentions: frozenset[str]
    own_mentions: frozenset[str]
    first_calls: str
    operators: dict[str, tuple[int, float]] | None
    counts: list[float | None]
    outputs: str
    seconds: tuple[float, float]
    """These are as in `Trace`."""
    skipped: bool
    failure: str

    def holds_for(self, build: Definitions) -> bool:
        digests = build.digests
        return all(
            digests.get(k) == v for kind in (self.reads, self.watches) for k, v in kind.items()
        )

    def unlike(self, other: Definitions) -> set[tuple[str, str | None]]:
        """What it read that the other build has otherwise, by name and without its place."""
        differing = (item for item in self.reads.items() if other.digests.get(item[0]) != item[1])
        return {(key.rpartition(":")[2] or key, digest) for key, digest in differing}

    def ran(self, function: Function) -> bool:
        return ":".join(function) in self.statements


def of_trace(trace: Trace, build: Definitions) -> Footprint:
    functions = {build.function(*place) for place in trace.functions}
    reads = {PATCHES, DATA, *(f"code {file}:{name}" for file, name in functions)}
    reads |= {f"value {key}" for key in trace.reads | trace.classes}
    watches = {REGISTRIES, *(f"methods {key}" for key in trace.classes)}
    watches |= {f"home {key}" for key in trace.reads} & build.digests.keys()
    if trace.skip:
        watches.add(RELEASE)

    def positions(function: Function) -> list[int]:
        ran, spans = trace.lines.get(function[0], set()), build.statements(function)
        return [n for n, (a, b) in enumerate(spans) if not ran.isdisjoint(range(a, b + 1))]

    return Footprint(
        {key: build.digests.get(key) for key in sorted(reads)},
        {key: build.digests.get(key) for key in sorted(watches)},
        {":".join(function): positions(function) for function in functions},
        sorted({key.partition(":")[2] for key in trace.classes}),
        frozenset(trace.mentions),
        frozenset(trace.own_mentions),
        trace.first_calls,
        trace.operators,
        trace.counts,
        trace.outputs,
        trace.seconds,
        bool(trace.skip),
        trace.failure,
    )


_STORED = TypeAdapter(Footprint)


@dataclass(frozen=True)
class Footprints:
    """The cache, as it holds for one build."""

    folder: Path
    build: Definitions

    def _files(self, case: Case) -> list[Path]:
        """The most recently used first."""
        files = self._folder_of(case).glob("[!.]*")
        return sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)

    def _folder_of(self, case: Case) -> Path:
        return self.folder / store.key(case.name, case.version)

    def get(self, case: Case) -> Footprint | None:
        for file in self._files(case):
            if (found := store.load(file, _STORED)) and found.holds_for(self.build):
                file.touch()
                return found
        return None

    def add(self, case: Case, trace: Trace) -> Footprint:
        found = of_trace(trace, self.build)
        # What the machine lacks or fails at today, it may manage tomorrow.
        if not trace.failure and (not trace.skip or trace.skip.absent_api):
            store.save(
                self._folder_of(case) / store.key(found.reads, found.watches), _STORED, found
            )
            for old in self._files(case)[_KEPT:]:
                old.unlink()
        return found
