"""Measures commits in pairs with a reference, and stores each case as soon as it is finished."""

import functools
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..base.errors import BenchError, BuildError
from ..base.progress import counted
from ..environments.builds import Subject
from ..measure.counts.figures import PROCESSES_FOR_MEMORY, Taken
from ..measure.engine import Engine
from ..measure.pairs.pair import Pair
from ..measure.sides.lanes import ImportFailure
from ..measure.sides.process_pair import Side
from ..measure.verdicts import tally
from ..stats import blocks, decision
from ..stats.decision import Verdict
from ..stats.precision import Precision
from ..suite.catalog import Case, Judged
from ..worker.running.paired_case import Skip
from . import absolute, conditions
from .confirming import confirms
from .result_file import CONFIDENCE, Point, ResultFile
from .result_schema import Observation
from .stored import Series, is_derived
from .subjects import Subjects

log = logging.getLogger(__name__)

_FAILED = Point(None)
_TAKEN_ONCE = Precision(fewest_pairs=decision.FEWEST_PAIRS, most_pairs=decision.FEWEST_PAIRS)
"""For a time that a process gives only once, such as that of compiling."""


@dataclass(frozen=True)
class Mode:
    precision: Precision
    again: bool = False
    """Whether to measure cases that already have a figure. A failure replaces no measured one."""
    retries: bool = True
    """Whether to measure the cases that failed before."""
    keeps_samples: bool = False
    shows_output: bool = False
    carries: bool = True
    """Whether a figure may come from a commit with another package, now or in an earlier run."""

    def wanted(self, series: Series, commit: str, cases: Sequence[Case]) -> list[Case]:
        file = series.files.get(commit)
        inferred = set() if self.carries else series.inferred(commit, cases)

        def is_wanted(case: Case) -> bool:
            if case in inferred:
                return True
            if file and file.has(case):
                return self.again
            return self.retries or not (file and file.point(case))

        return list(filter(is_wanted, cases))


@dataclass
class Recorder:
    subjects: Subjects
    engine: Engine
    series: Series
    mode: Mode
    failures: int = 0
    to_retry: set[str] = field(default_factory=set)
    """Commits that lack a figure because the reference failed, and so stay unfinished."""

    def measure(
        self, file: ResultFile, cases: list[Case], expected: Mapping[Case, Point] | None = None
    ) -> bool:
        """Measures and stores the cases. Returns False if the commit does not build or import.

        A timing keeps its `expected` figure if its pairs confirm that figure.
        """
        replaced = [case for case in cases if file.measured(case)]
        try:
            self._measure(file, cases, self.subjects.build(self.series, file), expected or {})
        except BuildError as error:
            self.fail_unbuilt(file, cases, error)
            return False
        self._update_copies(file, replaced)
        return True

    def _update_copies(self, source: ResultFile, cases: Sequence[Case]) -> None:
        points = {
            case: point.carried_from(source) for case in cases if (point := source.point(case))
        }
        for file in self.series.files.values():
            stale = [
                case
                for case, point in points.items()
                if (copy := file.point(case)) and copy.origin == point.origin and copy != point
            ]
            for case in stale:
                file.set(case, points[case])
            if stale:
                self.series.save(file)

    def fail_unbuilt(self, file: ResultFile, cases: Sequence[Case], error: BuildError) -> None:
        log.error("%s", error)
        for case in (case for case in cases if not file.has(case)):
            file.set(case, _FAILED)
        self.failures += 1
        self.series.save(file)

    def _measure(
        self, file: ResultFile, cases: list[Case], build: Subject, expected: Mapping[Case, Point]
    ) -> None:
        groups: dict[str | None, dict[Case, Point | None]] = {}
        for case in filter(is_derived, cases):
            commit, point = self.series.reference(case, self.subjects.exists) or (None, None)
            groups.setdefault(commit, {})[case] = point
        base = build
        try:
            for reference, anchors in groups.items():
                base = self._reference_build(reference, build) if reference else build
                self.engine.use(base, build)
                self._compare(
                    file, reference, anchors, expected if reference != file.commit else {}
                )
            if direct := [case for case in cases if not is_derived(case)]:
                self.engine.use(None, build)
                # Counts and sizes need no reference: they do not drift with the machine.
                self.engine.figures(direct, functools.partial(self._store, file))
        except ImportFailure as failure:
            if Side.HEAD not in failure.errors or (Side.BASE in failure.errors and base != build):
                raise BenchError(f"The reference does not import:\n{failure}") from None
            raise BuildError(f"It does not import:\n{failure.errors[Side.HEAD]}") from None

    def _reference_build(self, commit: str, like: Subject) -> Subject:
        try:
            return self.subjects.build(self.series, self.series.files[commit], like)
        except BuildError as error:
            raise BenchError(f"The reference commit no longer builds. {error}") from None

    def _compare(
        self,
        file: ResultFile,
        reference: str | None,
        anchors: dict[Case, Point | None],
        expected: Mapping[Case, Point],
    ) -> None:
        """Pairs the commit with the reference, or with itself for cases that have none yet."""
        sampler, unfinished = self.engine.sampler(list(anchors)), list(anchors)
        while unfinished:
            sampler.round(
                unfinished,
                counted("{} timings", len(unfinished)),
                lambda case: self.mode.precision.seconds(len(sampler.pairs[case])),
            )
            if reference:
                self._check_versions(self.series.files[reference], Side.BASE)
            self._check_versions(file)
            for case in expected.keys() & set(unfinished):
                pairs, anchor = sampler.pairs[case], anchors[case]
                if not anchor or file.measured(case):
                    continue
                is_confirmed = confirms(case, pairs, expected[case], anchor.value or 0)
                if is_confirmed and not _has_no_ratio(case, pairs, anchor):
                    file.set(case, expected[case])
                    self._observe(file, case, _level(pairs, [Side.BASE]), anchor)
                    unfinished.remove(case)
            unfinished = [
                case
                for case in unfinished
                if not self._finish(file, case, sampler.pairs[case], anchors[case], reference)
            ]
            self.series.save(file)

    def _observe(
        self, file: ResultFile, case: Case, level: tuple[float, float], anchor: Point
    ) -> None:
        """Notes how long the reference took in this run. No stored figure changes."""
        is_time = case.measure in ("time", "timeraw")
        # The run that measured the reference has its vote in the stored times.
        if is_time and level[0] > 0 and anchor.value and case not in self.series.begun:
            seconds, stored, error = (float(f"{x:.4g}") for x in (level[0], anchor.value, level[1]))
            seen = file.observations(case)
            seen += [
                Observation(at=self.series.opened, seconds=seconds, stored=stored, error=error)
            ]
            del seen[: -absolute.VOTERS]

    def _finish(
        self,
        file: ResultFile,
        case: Case,
        pairs: list[Pair],
        anchor: Point | None,
        reference: str | None,
    ) -> bool:
        """Stores the case's result, or returns False if the case needs more pairs."""
        ratios = tally.log_ratios(pairs)
        precision = self.mode.precision if case.judged is Judged.SAMPLED else _TAKEN_ONCE
        with_itself = reference in (None, file.commit)
        if reason := tally.skip(pairs, Side.HEAD):
            self._skip(file, case, Skip(reason, any(Side.HEAD in p.too_old for p in pairs)))
        elif failure := tally.failure(pairs):
            # The reference ran this case before. If it fails today, the machine is at fault.
            ours = failure[0] is Verdict.BROKEN or anchor is None
            self._fail(file, case, failure[1] if ours else f"On the reference: {failure[1]}", ours)
        elif not (
            with_itself and len(ratios) >= precision.fewest_pairs
        ) and not precision.is_reached(ratios, len(pairs), case.multiprocess):
            return False
        elif len(ratios) < decision.FEWEST_PAIRS:
            self._fail(file, case, "Too few of its processes gave a figure.")
        elif _has_no_ratio(case, pairs, anchor):
            if not (with_itself and anchor):
                own = tally.samples(pairs, Side.HEAD)
                centre, margin = decision.trimmed_mean(own, CONFIDENCE)
                point = Point(centre, centre - margin, centre + margin, len(own))
                file.set(case, point._replace(samples=self._samples(own)))
        else:
            level = _level(pairs, list(Side) if with_itself else [Side.BASE])
            if anchor is None:
                # This commit becomes the reference. Its ratio to itself is exactly 1.
                point = Point(1, 1, 1, len(pairs), level[1], self._samples(map(math.exp, ratios)))
                file.set(case, point.scaled(level[0]))
                self.series.begun.add(case)
            else:
                if not with_itself:
                    file.set(case, self._derived(ratios, anchor))
                self._observe(file, case, level, anchor)
        if self.mode.shows_output and pairs[0].output:
            log.info("%s printed:\n%s", case.name, pairs[0].output)
        return True

    def _derived(self, ratios: list[float], anchor: Point) -> Point:
        centre, margin = decision.trimmed_mean(ratios, CONFIDENCE)
        margin = math.hypot(margin, anchor.margin)
        value, low, high = (math.exp(centre + step) for step in (0, -margin, margin))
        samples = self._samples(map(math.exp, ratios))
        point = Point(value, low, high, len(ratios), anchor.level_error, samples)
        return point.scaled(anchor.value or 0)

    def _samples(self, values: Iterable[float]) -> tuple[float, ...] | None:
        return tuple(values) if self.mode.keeps_samples else None

    def _store(self, file: ResultFile, workload: dict[Case, Taken]) -> None:
        self._check_versions(file)
        for number, (case, taken) in enumerate(workload.items()):
            if taken.skip:
                self._skip(file, case, taken.skip)
            elif taken.error:
                # All counts of a workload fail together.
                self._fail(file, case, "As above." if number else taken.error)
            elif case.judged is not Judged.SAMPLED and taken.samples:
                file.set(case, Point(taken.samples[0]))
            elif len(taken.samples) == PROCESSES_FOR_MEMORY:
                centre, margin = decision.trimmed_mean(taken.samples, CONFIDENCE)
                point = Point(centre, max(0, centre - margin), centre + margin, len(taken.samples))
                file.set(case, point._replace(samples=self._samples(taken.samples)))
        self.series.save(file)

    def _check_versions(self, file: ResultFile, side: Side = Side.HEAD) -> None:
        loaded = self.engine.versions[side]
        conditions.check_versions(file.versions, loaded, str(self.series.folder / file.name))
        file.versions = loaded

    def _skip(self, file: ResultFile, case: Case, skip: Skip) -> None:
        if skip.absent_api:
            file.set_absent(case)
        elif not file.has(case):
            file.remove(case)
        if not case.follows_timing:
            log.info("Skipped %s: %s", case.name, skip.reason)

    def _fail(self, file: ResultFile, case: Case, message: str, stored: bool = True) -> None:
        log.error("%s failed:\n%s", case.name, message)
        self.failures += 1
        if not stored:
            self.to_retry.add(file.commit)
        elif not file.measured(case):
            file.set(case, _FAILED)


def _has_no_ratio(case: Case, pairs: Sequence[Pair], anchor: Point | None) -> bool:
    """Whether either side is at or under the case's floor. Such a figure is stored as measured."""
    figures = [value for side in Side for value in tally.samples(pairs, side)]
    return min(figures) <= case.floor or (anchor is not None and (anchor.value or 0) <= case.floor)


def _level(pairs: Sequence[Pair], sides: Sequence[Side]) -> tuple[float, float]:
    """The figure of these sides on a quiet machine, and its uncertainty on a log scale."""
    means = [value for side in sides for value in tally.samples(pairs, side)]
    quiet = [pair.quiet[side] for pair in pairs for side in sides if side in pair.quiet]
    return blocks.level(quiet or means, means)
