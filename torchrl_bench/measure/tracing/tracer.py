"""Finds the cases that a change reaches, by tracing them on each side or from cached traces."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ...base import store
from ...process.launcher import Launcher
from ...process.processes import Process, ProcessFailure, ProcessTimeout
from ...repo import edits
from ...repo.outline import TOP_LEVEL
from ...suite import catalog
from ...suite.catalog import Case
from ...worker.kinds.benchmark import REFUSAL
from ...worker.running import paired_case
from ...worker.tracing import recording
from ...worker.tracing.recording import Trace
from ..sides import import_timing
from ..sides.lanes import ImportFailure, Job, Subjects
from ..sides.process_pair import Side, Sides
from ..verdicts import long_run
from .definitions import Definitions, Importer
from .footprints import Footprint, Footprints
from .reach import Change, Reach

_LEAST_SECONDS, _USUAL_SECONDS, _MOST_SECONDS = 0.1, 0.5, 2
"""How long a trace makes calls: with many cases, with few, and while a changed line has not run."""
_SHARES = 2
"""Up to this many traces each get the full time. More traces divide the same total among them."""
_CALLS_FOR_COUNTS = 4
_IMPORTED_FIRST = ("envs", "modules", "objectives", "collectors")
"""The subpackages that programs import first. The suite itself begins with `data`."""


@dataclass
class Tracer:
    subjects: Subjects
    importer: Importer
    once_each: Callable[[str, Sequence[Case], Job], object]
    failing: dict[Case, str] = field(default_factory=dict)
    """The error of each case that fails on base, and that the change does not reach."""
    _reached: dict[Case, Reach | None] = field(default_factory=dict)

    @cached_property
    def definitions(self) -> dict[Side, Definitions]:
        """Raises ImportFailure."""
        with suppress(ProcessFailure):
            found = self.importer.of(list(self.subjects.values()))
            return dict(zip(self.subjects, found, strict=True))
        # One failure may be the machine's fault. Importing each side alone also shows which one
        # fails.
        each, errors = {}, {}
        for side, subject in self.subjects.items():
            try:
                (each[side],) = self.importer.of([subject])
            except ProcessFailure as failure:
                errors[side] = str(failure)
        if errors:
            raise ImportFailure(errors)
        return each

    def check_imports(self) -> None:
        """Raises ImportFailure if a module that imports on base fails to import on head."""
        base, head = (self.definitions[side].imported for side in Side)
        for module, error in head.unimportable.items():
            if module in base.importable:
                raise ImportFailure({Side.HEAD: f"{module} imports on base only:\n{error}"})

    def packages_with_new_imports(self) -> list[str]:
        """The subpackages to try as a first import, if any module's top level changed."""
        base, head = (self.definitions[side] for side in Side)
        changed = [
            file
            for file in head.files
            if base.digests.get(key := f"code {file}:{TOP_LEVEL}") != head.digests[key]
        ]
        own = {file.split("/")[1] for file in changed}
        names = {f"torchrl.{name}" for name in (*own, *_IMPORTED_FIRST)} if changed else set()
        return sorted(names & {*base.imported.importable} & {*head.imported.importable})

    @cached_property
    def change(self) -> Change:
        base, head = (self.definitions[side] for side in Side)
        before, after = (self.subjects[side].dependencies for side in Side)
        return Change(base, head, edits.between(base.sources, head.sources), before != after)

    @cached_property
    def _caches(self) -> dict[Side, Footprints]:
        return {
            side: Footprints(self.importer.cache_folder(subject), self.definitions[side])
            for side, subject in self.subjects.items()
        }

    @cached_property
    def _counts(self) -> dict[tuple[str, ...], list[Case]]:
        return catalog.unsampled_by_workload(
            c for c in catalog.load(self.importer.suite) if c.follows_timing
        )

    def counts_of(self, case: Case) -> list[Case]:
        """The counts that a trace of this case takes."""
        is_plain = case.measure == "time" and not case.compiles
        return self._counts.get(case.workload, []) if is_plain else []

    def files_for_counts(self, cases: Sequence[Case], reach: Reach) -> dict[Side, Path] | None:
        """Where to keep each side's figures of these cases, for as long as its footprint holds."""
        if not (reach.base and reach.head):
            return None
        names = [(case.name, case.version) for case in cases]
        return {
            side: self._caches[side].folder / f"counts-{store.key(names, found.key)}"
            for side, found in zip(Side, (reach.base, reach.head), strict=True)
        }

    def footprints(self, cases: Sequence[Case], side: Side) -> dict[Case, Footprint | None]:
        found = {case: self._caches[side].get(case) for case in cases}
        traced = self._trace([case for case in cases if not found[case]], side)
        return found | {case: footprint for case, (footprint, _) in traced.items()}

    def reached(self, cases: Sequence[Case]) -> dict[Case, Reach]:
        """Those of the cases that the change reaches. A case is traced at its own size."""
        change, own = self.change, dict.fromkeys(case.at_own_size for case in cases)
        if change and (new := [case for case in own if case not in self._reached]):
            on_base = self.footprints(new, Side.BASE)
            beside = change.beside(on_base)
            # If base's trace was long, one on head adds only changed lines, which are awaited.
            brief = [case for case in beside if not _is_long(on_base[case])]
            doubtful = [c for c in new if change.may_reach(on_base[c]) or c in brief]
            on_head = self._trace(doubtful, Side.HEAD, on_base, brief)
            self._reached |= dict.fromkeys(new)
            for case in doubtful:
                head, trace = on_head.get(case, (None, None))
                self._reached[case] = change.reach(case, on_base[case], head, trace)
            for case, found in on_base.items():
                if not (found and found.failure) or self._reached[case]:
                    continue
                if REFUSAL in found.failure:
                    # Its trace ended at the refusal, so it may run anything.
                    self._reached[case] = Reach(frozenset({REFUSAL}), found)
                else:
                    self.failing[case] = found.failure
        return {case: reach for case in cases if (reach := self._reached.get(case.at_own_size))}

    def _trace(
        self,
        cases: Sequence[Case],
        side: Side,
        on_base: Mapping[Case, Footprint | None] | None = None,
        longest: Sequence[Case] = (),
    ) -> dict[Case, tuple[Footprint, Trace]]:
        """Traces the cases, and stores each footprint at once, so that an interruption loses none.

        With the footprints `on_base`, it also times the changed lines, and waits for rare ones.
        """
        # Nothing is timed, so workers need no cores of their own.
        ordered = _slowest_at_both_ends(cases, on_base or {}, longest)
        on_one_core = {replace(c, multiprocess=False): c for c in ordered if not c.kind.is_process}
        share = _SHARES / max(_SHARES, len(cases))
        usual, patience = (max(_LEAST_SECONDS, share * s) for s in (_USUAL_SECONDS, _MOST_SECONDS))
        changed = self.change.lines_by_file if on_base else {}
        cache, found = self._caches[side], {}

        def trace(as_run: Case, sides: Sides, _: Side) -> None:
            case = on_one_core[as_run]
            request = recording.Request(
                str(sides[side].subject.path),
                str(self.importer.suite),
                case.asv_id,
                is_timing=case.measure == "time",
                count_ids=[count.asv_id for count in self.counts_of(case)],
                changed=changed,
                calls=long_run.CALLS,
                seconds=_MOST_SECONDS if case in longest else usual,
                awaited=self.change.awaited(on_base[case]) if on_base else (),
                patience=patience,
            )
            if seen := import_timing.trace(case, sides, side, request) or record(
                case, sides[side], request
            ):
                found[case] = cache.add(case, seen), seen

        self.once_each(f"Tracing {{}} cases on {side}", list(on_one_core), trace)
        return found


def _is_long(found: Footprint | None) -> bool:
    """Whether its trace went on for as long as any does."""
    if not found:
        return False
    return found.calls >= long_run.CALLS or found.calls * found.seconds[1] >= _MOST_SECONDS


def _slowest_at_both_ends(
    cases: Sequence[Case], known: Mapping[Case, Footprint | None], longest: Sequence[Case]
) -> list[Case]:
    """Puts slow cases at both ends, where lanes start, so that no lane waits long at the finish."""

    def seconds(case: Case) -> float:
        if case in longest or case.measure != "time":
            return math.inf
        found = known.get(case)
        return sum(found.seconds) if found else case.multiprocess

    ordered = sorted(cases, key=seconds, reverse=True)
    return ordered[::2] + ordered[1::2][::-1]


def record(case: Case, launcher: Launcher, request: recording.Request) -> Trace | None:
    """Traces a case. Returns None if it cannot be traced, or fails only under the trace."""
    trace = None
    with suppress(ProcessFailure), launcher.worker(case.cuda) as worker:
        try:
            trace = worker.call(recording.record, request, timeout=case.timeout)
        except ProcessFailure as failure:
            trace = recording.up_to_its_end(worker.scratch, request.build, str(failure))
    for _ in range(2 if trace and trace.failure else 0):
        try:
            with launcher.worker(case.cuda) as worker:
                _run_untraced(case, worker, request)
        except ProcessTimeout:
            break
        except ProcessFailure:
            continue
        return None
    return trace


def _run_untraced(case: Case, worker: Process, request: recording.Request) -> None:
    """Makes at least as many calls as the trace did, since a failure may come late."""
    if not worker.call(paired_case.run_once, request.suite, case.asv_id, timeout=case.timeout):
        return
    until = time.monotonic() + max(request.seconds, request.patience)
    for call in range(request.calls * request.is_timing):
        if call >= _CALLS_FOR_COUNTS and time.monotonic() > until:
            break
        worker.call(paired_case.block, 1, timeout=case.timeout)
