"""Whether a change reaches a case, and how far, from what the case runs on each side."""

import math
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from ...repo.edits import Edits, Line
from ...repo.outline import Function
from ...suite.catalog import Case
from ...worker.tracing.bindings import ALIAS
from ...worker.tracing.recording import Awaited, Trace
from ...worker.tracing.trace_hook import CALLS, COUNTS
from .accounts import Accounts, value_key
from .definitions import DATA, PATCHES, Definitions
from .footprints import Footprint

_UNTRACED, _DEPENDENCIES, _OTHER_WORK = "no trace", "the dependencies", "other work"
_BESIDE_EACH, _BESIDE_ALL = 3, 8


@dataclass(frozen=True)
class Reach:
    """How the change reaches one case."""

    reasons: frozenset[Hashable]
    """The changed lines that it runs, and the names of the changed functions and values."""
    base: Footprint | None = None
    head: Footprint | None = None
    changed_seconds: tuple[float, float] = (0, math.inf)
    """What the changed lines take of the set-up, and of a call, under the trace."""
    by_phase: Mapping[int, Set[Line]] = field(default_factory=dict)
    """The changed lines that it runs, by the phase of its trace."""

    @property
    def timed(self) -> Set[Line]:
        """The changed lines whose time is part of its figure."""
        return self.by_phase.get(CALLS, frozenset())

    @property
    def lines(self) -> set[Line]:
        return {reason for reason in self.reasons if isinstance(reason, Line)}

    @property
    def runs(self) -> bool:
        """False if it skips or fails on a side."""
        return not any(side and (side.skipped or side.failure) for side in (self.base, self.head))

    @property
    def breaks(self) -> bool:
        """Whether it runs on base, and skips or fails on head."""
        return not self.runs and bool(self.base and not (self.base.skipped or self.base.failure))

    @property
    def weight(self) -> float:
        """The changed lines' share of the set-up or of the call, whichever is larger."""
        wholes = self.head.seconds if self.head else ()
        parts = zip(self.changed_seconds, wholes, strict=False)
        return min(1, max((part / whole for part, whole in parts if whole), default=1))


@dataclass(frozen=True)
class Change:
    """All that differs between two builds."""

    base: Definitions
    head: Definitions
    edits: Edits
    of_dependencies: bool

    def __bool__(self) -> bool:
        return self.of_dependencies or self.base.digests != self.head.digests

    @property
    def everywhere(self) -> str:
        """The reason why the change reaches every case, or an empty string."""
        if self.of_dependencies:
            return "the dependencies differ"
        if self.base.digests[DATA] != self.head.digests[DATA]:
            return "a data file of the package changed"
        if self.base.digests[PATCHES] == self.head.digests[PATCHES]:
            return ""
        base, head = self.base.imported, self.head.imported
        if patches := base.patches.items() ^ head.patches.items():
            return f"importing TorchRL changes {min(patches)[0].replace(':', '.')} differently"
        places = (
            place
            for side, other in ((head, base), (base, head))
            for digest, place in side.effects.items()
            if digest not in other.effects
        )
        if place := next(places, None):
            return f"the import acts on another library differently, in {place}"
        return "the native extension changed, and it registers operators"

    @property
    def values(self) -> set[tuple[str, str]]:
        """The module and name of each constant or class of TorchRL that is no longer the same."""
        before, after = self.base.imported.values, self.head.imported.values
        keys = (key.partition(":") for key in before if after.get(key, before[key]) != before[key])
        return {(module, name) for module, _, name in keys if module.startswith("torchrl")}

    @cached_property
    def accounts(self) -> Accounts:
        return Accounts(self.base, self.head, self.edits)

    @property
    def lines_by_file(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for line in self.edits.lines:
            if not line.removed:
                found.setdefault(line.function[0], []).extend(line.numbers)
        return found

    def awaited(self, base: Footprint | None) -> list[Awaited]:
        """The changed statements that a trace of this case on head should wait for."""
        found = []
        for line in self.edits.lines:
            if not (line.raises or line.removed) and (spans := self.head.statements(line.function)):
                body = range(min(spans)[0], max(last for _, last in spans) + 1)
                is_entered = base and ":".join(line.function) in base.timed
                found.append(Awaited(line.function[0], line.numbers, None if is_entered else body))
        return found

    def may_reach(self, base: Footprint | None) -> bool:
        """False only if head has all that the case ran and read on base."""
        if self.of_dependencies or not (base and base.holds_for(self.head)):
            return True
        if any(_may_import(base, alias) for alias in self._new_aliases):
            return True
        return bool(base.failure) and self._is_named(base)

    @cached_property
    def _new_aliases(self) -> set[str]:
        """Module aliases that only head has. A new one can only make a failing import work."""
        new = self.head.imported.values.keys() - self.base.imported.values.keys()
        return {key.removeprefix(ALIAS) for key in new if key.startswith(ALIAS)}

    def _is_named(self, case: Footprint) -> bool:
        """Whether the case's own method names an edited function."""
        return any(case.own_mentions >= set(name.split(".")) for _, name in self.edits.functions)

    def reach(
        self,
        case: Case,
        base: Footprint | None,
        head: Footprint | None,
        trace: Trace | None,
    ) -> Reach | None:
        """How the change reaches the case. None if both sides run the same code on equal values."""
        if not (head and trace):
            return Reach(frozenset([_UNTRACED]), base)
        by_phase = self.accounts.by_phase(base, trace)
        lines = set[Line]().union(*by_phase.values())
        if not case.is_timed:
            by_phase[COUNTS] = by_phase.pop(CALLS) | by_phase[COUNTS]
        if not base:
            return Reach(frozenset([_UNTRACED, *lines]), None, head, by_phase=by_phase)
        # A definition that has only moved is in both sets, so it cancels.
        names = {name for name, *_ in base.unlike(self.head) ^ head.unlike(self.base)}
        names -= {alias for alias in self._new_aliases if not _may_import(base, alias)}
        # A function that has moved reads the globals of its new module.
        if not names and base.unlike(self.head):
            names = {name for name, _ in head.values ^ base.values}
        if self.of_dependencies:
            names = {_DEPENDENCIES}
        elif not names and _work(base) != _work(head):
            names = {_OTHER_WORK}
        if not names and not (head.failure and self._is_named(head)):
            return None
        return Reach(frozenset(lines | names), base, head, trace.changed_seconds, by_phase)

    def was_there(self, function: Function) -> bool:
        """Whether base has this function, or the value that this name belongs to."""
        return f"code {':'.join(function)}" in self.base.digests or (
            value_key(function) in self.base.digests and function not in self.edits.functions
        )

    def lines_run(self, base: Footprint | None, head: Trace) -> set[Line]:
        """The changed lines that the timed calls of these traces run."""
        return self.accounts.in_phase(CALLS, base, head)

    def beside(self, footprints: Mapping[Case, Footprint | None]) -> list[Case]:
        """A few cases that, traced for longer, may run an edited function that no case has run."""
        known = {case: found for case, found in footprints.items() if found}
        timed = [c for c, found in known.items() if c.measure == "time" and found.seconds[1]]
        files = {c: {key.partition(":")[0] for key in known[c].statements} for c in timed}
        chosen: dict[Case, int] = {}
        for function in self.edits.functions:
            if self.was_there(function) and not any(
                found.ran(function) for found in known.values()
            ):
                near = {c: _nearness(function, known[c], files[c]) for c in timed}
                ranked = sorted(
                    filter(near.get, near), key=lambda c: (-near[c], known[c].seconds[1])
                )
                chosen |= {c: max(near[c], chosen.get(c, 0)) for c in ranked[:_BESIDE_EACH]}
        return sorted(chosen, key=chosen.__getitem__, reverse=True)[:_BESIDE_ALL]


def _may_import(case: Footprint, module: str) -> bool:
    last = module.rpartition(".")[2]
    return any(last in name.split(".") for name in case.mentions)


def _nearness(function: Function, case: Footprint, files: set[str]) -> int:
    """2 if the case's code names the function, 1 if it only uses its class or file, or else 0."""
    file, (owner, _, name) = function[0], function[1].rpartition(".")
    is_used = owner in case.classes or owner in case.mentions if owner else file in files
    return 2 if name in case.mentions and (is_used or not owner) else int(is_used)


def _work(case: Footprint) -> object:
    return case.first_calls, case.operators or {}, case.skipped, bool(case.failure)
