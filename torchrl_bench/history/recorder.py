"""Measures commits beside a reference, and stores each case as soon as it is finished."""

import functools
import logging
import math
import statistics
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..base.errors import BenchError, BuildError
from ..base.progress import Progress
from ..environments.builds import Builder, Subject
from ..measure import figures, tally
from ..measure.lanes import ImportFailure, Lanes
from ..measure.pair import Pair, Side, Sides
from ..measure.sampling import Precision, Sampler
from ..process.processes import ProcessFailure
from ..stats import decision
from ..stats.decision import Verdict
from ..suite import catalog
from ..suite.catalog import Case, Judged
from .result_file import Point, ResultFile
from .stored import Series, is_derived

log = logging.getLogger(__name__)

_CONFIDENCE = 0.99
"""What asv's columns are named for."""
_PROCESSES_FOR_A_SIZE = 3
_FAILED = Point(None)


@dataclass
class Recorder:
    builder: Builder
    lanes: Lanes
    series: Series
    precision: Precision
    progress: Progress = field(default_factory=Progress)
    failures: int = 0
    to_retry: set[str] = field(default_factory=set)
    """Commits that lack a figure through no fault of their own."""

    def __post_init__(self) -> None:
        self._exists = functools.cache(self.builder.repo.has)

    def record(self, commit: str, cases: Sequence[Case]) -> None:
        """Leaves alone the cases that have a figure."""
        file = self.series.file(commit, self.builder.repo.date(commit))

        def missing() -> list[Case]:
            return self.series.missing(commit, cases)

        try:
            if missing():
                self._reuse(file, missing())
            if missing():
                self._measure(file, missing(), self.builder.build(commit))
        except BuildError as error:
            log.error("%s", error)
            for case in missing():
                file.set(case, _FAILED)
            self.failures += 1
            self.series.save(file)

    def _reuse(self, file: ResultFile, cases: list[Case]) -> None:
        content = self.builder.content(file.commit)
        twins = [other for other in self.series.files.values() if other.content == content]
        reused = False
        for case in cases:
            if twin := next((twin for twin in twins if twin.has(case)), None):
                if point := twin.point(case):
                    file.set(case, point)
                else:
                    file.absent[case.name] = case.version
                file.versions, reused = file.versions or twin.versions, True
        file.content = content
        if reused:
            self.progress.say("Its package and dependencies were measured before")
            self.series.save(file)

    def _measure(self, file: ResultFile, cases: list[Case], build: Subject) -> None:
        groups: dict[str | None, dict[Case, Point | None]] = {}
        for case in filter(is_derived, cases):
            commit, point = self.series.reference(case, self._exists) or (None, None)
            groups.setdefault(commit, {})[case] = point
        base = build
        try:
            for reference, anchors in groups.items():
                base = self._reference_build(reference) if reference else build
                self.lanes.use({Side.BASE: base, Side.HEAD: build})
                self._compare(file, reference, anchors)
            if direct := [case for case in cases if not is_derived(case)]:
                self.lanes.use({Side.HEAD: build})
                self._take(file, direct)
        except ImportFailure as failure:
            if Side.HEAD not in failure.errors or (Side.BASE in failure.errors and base != build):
                raise BenchError(f"The reference does not import:\n{failure}") from None
            raise BuildError(f"It does not import:\n{failure.errors[Side.HEAD]}") from None

    def _reference_build(self, commit: str) -> Subject:
        try:
            return self.builder.build(commit)
        except BuildError as error:
            raise BenchError(f"The reference built before, and does not now. {error}") from None

    def _compare(
        self, file: ResultFile, reference: str | None, anchors: dict[Case, Point | None]
    ) -> None:
        """A case without an anchor meets its own commit, once, and so becomes the reference."""
        sampler = Sampler(self.lanes, list(anchors), self.progress)
        unfinished = list(anchors)
        while unfinished:
            sampler.round(unfinished, f"{len(unfinished)} timings", self.precision.seconds)
            if reference:
                self._check_versions(self.series.files[reference], Side.BASE)
            self._check_versions(file)
            unfinished = [
                case
                for case in unfinished
                if not self._finish(file, case, sampler.pairs[case], anchors[case])
            ]
            self.series.save(file)

    def _finish(
        self, file: ResultFile, case: Case, pairs: list[Pair], anchor: Point | None
    ) -> bool:
        ratios = [pair.log_ratio for pair in pairs if pair.log_ratio is not None]
        if reason := next((p.skips[Side.HEAD] for p in pairs if Side.HEAD in p.skips), None):
            self._skip(file, case, reason)
        elif trouble := tally.trouble(pairs):
            # The reference ran it before. If it cannot now, the machine is at fault.
            ours = trouble[0] is Verdict.BROKEN or anchor is None
            self._fail(file, case, trouble[1] if ours else f"On the reference: {trouble[1]}", ours)
        elif anchor is None and ratios:
            value = statistics.median(value for pair in pairs for value in pair.values.values())
            file.set(case, Point(value, value, value, len(pairs)))
        elif not self.precision.is_reached(case, ratios, len(pairs)):
            return False
        elif anchor and len(ratios) >= decision.FEWEST_PAIRS:
            centre, margin = decision.trimmed_mean(ratios, _CONFIDENCE)
            margin = math.hypot(margin, anchor.margin)
            value, low, high = (math.exp(centre + step) for step in (0, -margin, margin))
            file.set(case, Point(value, low, high, len(ratios)).scaled(anchor.value or 0))
        else:
            self._fail(file, case, "Too few of its processes gave a figure.")
        return True

    def _take(self, file: ResultFile, cases: list[Case]) -> None:
        groups = {group[0]: group for group in catalog.unsampled_by_workload(cases).values()}
        noisy = [case for case in cases if case.judged is Judged.SAMPLED]
        values: dict[Case, list[float]] = {case: [] for case in cases}
        saving = threading.Lock()

        def take(case: Case, sides: Sides, _: Side) -> None:
            group = groups.get(case, [case])
            try:
                taken = figures.take(sides[Side.HEAD], group)
            except (figures.Skipped, ProcessFailure) as reason:
                note = self._skip if isinstance(reason, figures.Skipped) else self._fail
                with saving:
                    for member in group:
                        note(file, member, str(reason))
            else:
                with saving:
                    for member, value in taken.items():
                        self._add_value(file, member, values[member], value)
                    self.series.save(file)
            self.progress.advance()

        with self.progress.step(f"{len(cases)} counts and sizes", len(groups) + 3 * len(noisy)):
            self.lanes.reload()
            self._check_versions(file)
            self.lanes.run([*groups, *noisy], take, twice=False)
            self.lanes.run([case for case in noisy if values[case]], take)
        self.series.save(file)

    def _add_value(self, file: ResultFile, case: Case, values: list[float], value: object) -> None:
        if not isinstance(value, int | float):
            return
        values.append(value)
        if case.judged is not Judged.SAMPLED:
            file.set(case, Point(value))
        elif len(values) == _PROCESSES_FOR_A_SIZE:
            centre, margin = decision.trimmed_mean(values, _CONFIDENCE)
            file.set(case, Point(centre, max(0, centre - margin), centre + margin, len(values)))

    def _check_versions(self, file: ResultFile, side: Side = Side.HEAD) -> None:
        loaded = self.lanes.versions[side]
        for name, before in file.versions.items():
            if name != "torchrl" and loaded.get(name, before) != before:
                raise BenchError(
                    f"{file.commit[:8]} was measured with {name} {before}, and this run loads "
                    f"{loaded[name]}. Remove its file from {self.series.folder}, or start another "
                    "series with TORCHRL_BENCH_MACHINE."
                )
        file.versions = loaded

    def _skip(self, file: ResultFile, case: Case, reason: str) -> None:
        # Any other reason is the machine's, and may be gone next time.
        if "newer than this commit" in reason:
            file.absent[case.name] = case.version
        if not case.follows_timing:
            log.info("Skipped %s: %s", case.name, reason)

    def _fail(self, file: ResultFile, case: Case, message: str, stored: bool = True) -> None:
        log.error("%s failed:\n%s", case.name, message)
        self.failures += 1
        if stored:
            file.set(case, _FAILED)
        else:
            self.to_retry.add(file.commit)
