"""What a case depends on, from a trace, and the cache of that.

A footprint holds for every build in which all that it read has the same digest, as long as the
environment variables that it read keep their values.
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from ...base import store
from ...repo.outline import TOP_LEVEL, Function
from ...suite.catalog import Case
from ...worker.tracing.bindings import ALIAS
from ...worker.tracing.recording import Trace
from ...worker.tracing.trace_hook import CALLS
from .definitions import DATA, PATCHES, REGISTRIES, RELEASE, Definitions, variables

_KEPT = 4
"""How many footprints to keep for a case: the main branch's, and those of a few pull requests."""
_FAULT_OF_THE_CODE = re.compile(r"(Type|Attribute|Key|Index)Error\b")
"""No NameError: a trace does not record the name that was missing, so its fix would not show."""
_FAILURE_SECONDS = 24 * 3600
"""How long such a failure stays cached. Even these errors can be the machine's fault."""


@dataclass(frozen=True)
class Footprint:
    reads: dict[str, str | None]
    """The digest of the code that ran and the values that it read, by key. None if absent."""
    watches: dict[str, str | None]
    """Digests of what may make it run other code, such as a new method. A change needs a trace."""
    variables: dict[str, str]
    """A digest of each environment variable that it or the import read."""
    statements: dict[str, list[int]]
    """Executed statements by `file:function`, as positions, which unlike lines outlast edits."""
    timed: dict[str, list[int]]
    """The same for the timed calls alone."""
    classes: list[str]
    """The names of TorchRL's classes of which it had an instance, with their bases."""
    mentions: frozenset[str]
    own_mentions: frozenset[str]
    first_calls: str
    operators: dict[str, int] | None
    counts: list[float | None]
    outputs: str
    calls: int
    seconds: tuple[float, float]
    """The fields from `mentions` to here are as in `Trace`."""
    skipped: bool
    failure: str
    traced_at: float = field(default_factory=time.time, compare=False)

    def holds_for(self, build: Definitions) -> bool:
        digests = build.digests
        return all(
            digests.get(k) == v for kind in (self.reads, self.watches) for k, v in kind.items()
        )

    @property
    def holds_today(self) -> bool:
        if self.failure and not 0 <= time.time() - self.traced_at < _FAILURE_SECONDS:
            return False
        return self.variables == variables(self.variables)

    @property
    def key(self) -> str:
        return store.key(self.reads, self.watches, self.variables)

    @property
    def values(self) -> set[tuple[str, str | None]]:
        """The name and digest of each value that it read, without its module."""
        read = (item for item in self.reads.items() if item[0].startswith("value "))
        return {(key.partition(":")[2], digest) for key, digest in read}

    def unlike(self, other: Definitions) -> set[tuple[str, str | None, str]]:
        """The name, digest and key of each thing that the case read and that differs in `other`.

        The key is empty if `other` lacks the thing, so that a move looks the same from both builds.
        """
        return {
            (key.rpartition(":")[2], digest, key * (key in other.digests))
            for key, digest in self.reads.items()
            if other.digests.get(key) != digest
        }

    def ran(self, function: Function) -> bool:
        return ":".join(function) in self.statements


def of_trace(trace: Trace, build: Definitions) -> Footprint:
    functions = {build.function(*place) for place in trace.functions}
    inspected = {build.function(*place) for place in trace.inspected}
    reads = {PATCHES, DATA, *(f"code {file}:{name}" for file, name in functions | inspected)}
    reads |= {f"value {key}" for key in trace.reads | trace.classes}
    reads |= {f"value {ALIAS}{name}" for name in build.imported.modules} & build.digests.keys()
    reads |= {f"file {file}" for files in trace.files.values() for file in files}
    # A call with the wrong arguments never enters the function, which only the error names.
    if called := re.search(r"^TypeError: ([\w.]+?)(\.<locals>\S+)?\(\)", trace.failure, re.M):
        names = f":{called[1]}", f".{called[1]}"
        reads |= {key for key in build.digests if key.startswith("code ") and key.endswith(names)}
    if trace.reads_prose:
        reads |= {f"prose {key}" for key in trace.reads | trace.classes}
        # A module that the case imports itself has no digests of its values.
        reads |= {f"file {file}" for file, name in functions if name == TOP_LEVEL}
    watches = {REGISTRIES, *(f"methods {key}" for key in trace.reads | trace.classes)}
    if trace.skip or trace.failure:
        watches.add(RELEASE)
    by_phase = {phase: statements_run(trace, phase, build) for phase in trace.lines}

    def positions(function: Function) -> list[int]:
        return sorted({n for ran in by_phase.values() for n in ran.get(function, ())})

    return Footprint(
        {key: build.digests.get(key) for key in sorted(reads)},
        {key: build.digests.get(key) for key in sorted(watches & build.digests.keys())},
        variables({*trace.variables, *build.imported.variables}),
        {":".join(function): positions(function) for function in functions},
        {":".join(function): ran for function, ran in by_phase.get(CALLS, {}).items()},
        sorted({key.partition(":")[2] for key in trace.classes}),
        frozenset(trace.mentions),
        frozenset(trace.own_mentions),
        trace.first_calls,
        trace.operators,
        trace.counts,
        trace.outputs,
        trace.calls,
        trace.seconds,
        bool(trace.skip),
        trace.failure,
    )


def statements_run(trace: Trace, phase: int, build: Definitions) -> dict[Function, list[int]]:
    """The positions of the statements that ran in a phase, by function."""
    found, lines = {}, trace.lines.get(phase, {})
    for function in {build.function(*place) for place in trace.functions if place[0] in lines}:
        ran, spans = lines[function[0]], enumerate(build.statements(function))
        if positions := [n for n, (a, b) in spans if not ran.isdisjoint(range(a, b + 1))]:
            found[function] = positions
    return found


def is_worth_keeping(trace: Trace) -> bool:
    """Whether to cache a trace. A skip or failure that the machine may have caused is not kept."""
    if not trace.failure:
        return not trace.skip or trace.skip.absent_api
    errors = re.findall(r"^[\w.]+(?:Error|Exception)\b", trace.failure, re.MULTILINE)
    # A process that died may have printed any error before.
    is_raised = bool(_FAULT_OF_THE_CODE.match(trace.failure.rpartition("\n")[2]))
    return is_raised and all(map(_FAULT_OF_THE_CODE.match, errors))


_STORED = TypeAdapter(Footprint)


@dataclass(frozen=True)
class Footprints:
    """The cached footprints that are valid for one build."""

    folder: Path
    build: Definitions

    def _files(self, case: Case) -> list[Path]:
        """The most recently used first."""
        used = {}
        for file in self._folder_of(case).glob("[!.]*"):
            # Another node that shares the cache may remove a file at any time.
            with suppress(FileNotFoundError):
                used[file] = file.stat().st_mtime
        return sorted(used, key=used.__getitem__, reverse=True)

    def _folder_of(self, case: Case) -> Path:
        return self.folder / store.key(case.name, case.version)

    def get(self, case: Case) -> Footprint | None:
        for file in self._files(case):
            found = store.load(file, _STORED)
            if found and found.holds_for(self.build) and found.holds_today:
                file.touch()
                return found
        return None

    def add(self, case: Case, trace: Trace) -> Footprint:
        found = of_trace(trace, self.build)
        if is_worth_keeping(trace):
            store.save(self._folder_of(case) / found.key, _STORED, found)
            for old in self._files(case)[_KEPT:]:
                old.unlink(missing_ok=True)
        return found
