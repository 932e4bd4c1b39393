"""Copies figures between commits, for the cases that the diff between them does not reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..base.errors import BuildError
from ..base.progress import counted
from ..measure.engine import Engine
from ..measure.sides.lanes import ImportFailure
from ..measure.tracing.reach import Reach
from ..suite import catalog, selection
from ..suite.catalog import Case
from .recorder import Mode
from .result_file import Point, ResultFile
from .stored import Series
from .subjects import Subjects


@dataclass
class Carrier:
    subjects: Subjects
    engine: Engine
    series: Series
    places: Mapping[str, int]
    """Each point's position in the repository's history."""
    mode: Mode
    settled: dict[str, set[Case]] = field(default_factory=dict)
    """By commit, the cases that this run has finished, including failed and skipped ones."""
    expected: dict[Case, Point] = field(default_factory=dict)
    """The neighbour's figures of the cases that the last `carry` left to be measured."""

    def carry(self, file: ResultFile, cases: Sequence[Case]) -> list[Case]:
        """Stores what needs no measuring, and returns the other cases. Raises BuildError."""
        file.content, left = self.subjects.content(file), list(cases)
        self.expected = {}
        others = [other for other in self.series.files.values() if other is not file]
        for twin in (other for other in others if other.content == file.content):
            left = self._copy(twin, file, left, self._known(twin, file, left))
        if len(left) < len(cases):
            self.engine.progress.say("Its package and dependencies were measured before")
        elif self.mode.carries and (neighbour := self._nearest(file, others, left)):
            left = self._from_neighbour(neighbour, file, left)
        if len(left) < len(cases):
            self.series.save(file)
        return left

    def _known(self, source: ResultFile, file: ResultFile, cases: Sequence[Case]) -> list[Case]:
        """The cases whose result `file` may take from `source`.

        A figure that is to be measured again, or was removed, can come only from this run.
        """
        settled = self.settled.get(source.commit, ())
        if not self.mode.carries:
            return [
                case
                for case in cases
                if not ((point := source.point(case)) and point.origin)
                if case in settled
                or (source.measured(case) and not (self.mode.again and file.has(case)))
            ]

        def is_stored(case: Case) -> bool:
            is_own = (point := source.point(case)) and point.origin == file.commit[:8]
            return source.has(case) and not (is_own or file.has(case))

        return [case for case in cases if case in settled or is_stored(case)]

    def _nearest(
        self, file: ResultFile, others: list[ResultFile], cases: Sequence[Case]
    ) -> ResultFile | None:
        """The closest commit that can supply any of the cases. A commit of this run wins a tie."""
        place = self.places.get(file.commit, 0)
        ranked = sorted(
            (other for other in others if other.commit in self.places),
            key=lambda f: (abs(self.places[f.commit] - place), f.commit not in self.settled),
        )
        return next((other for other in ranked if self._known(other, file, cases)), None)

    def _from_neighbour(
        self, source: ResultFile, file: ResultFile, cases: list[Case]
    ) -> list[Case]:
        if source.followed != file.followed:
            return cases
        # Failures are not carried: a trace may end before the cause, such as a syntax error.
        # Nor is a measured figure replaced, since it may show a change that traces miss.
        known = [
            case
            for case in self._known(source, file, cases)
            if (source.has(case) or not source.point(case)) and not file.measured(case)
        ]
        try:
            base = self.subjects.build(self.series, source)
            self.engine.use(base, self.subjects.build(self.series, file, like=base))
            # The neighbour's figures hold only for the libraries that it was measured with.
            if base.content != source.content or self.engine.tracer.change.everywhere:
                return cases
            reached = self.engine.tracer.reached(catalog.distinct_work(known))
        except (BuildError, ImportFailure):
            # If it is this commit's fault, measuring it will say so.
            return cases
        affected = selection.with_counts(reached, known)
        untouched = [case for case in known if case not in affected]
        self.engine.progress.say(
            f"{len(untouched)} of {counted('{} figures', len(cases))} carried over "
            f"from {source.commit[:8]}"
        )
        points = {case: source.point(case) for case in affected}
        self.expected = {case: p.carried_from(source) for case, p in points.items() if p}
        counts = self._traced_counts(reached)
        for case in counts.keys() & set(cases):
            file.set(case, Point(counts[case]))
        return [case for case in self._copy(source, file, cases, untouched) if case not in counts]

    def _traced_counts(self, reached: dict[Case, Reach]) -> dict[Case, float]:
        """The counts that were taken while this commit was traced, and so need no measuring."""
        return {
            count: value
            for case, reach in reached.items()
            if reach.head
            for count, value in zip(
                self.engine.tracer.counts_of(case), reach.head.counts, strict=False
            )
            if value is not None
        }

    def _copy(
        self, source: ResultFile, file: ResultFile, cases: list[Case], chosen: list[Case]
    ) -> list[Case]:
        """Copies the chosen cases, and returns the others."""
        for case in chosen:
            if source.absent.get(case.name) == case.version:
                file.set_absent(case)
            # A failure must not replace a measured figure, and no copy may replace the reference.
            elif (point := source.point(case)) and not (
                file.measured(case)
                and (point.value is None or self.series.is_reference(file, case))
            ):
                file.set(case, point.carried_from(source))
            file.versions = file.versions or source.versions
        copied = set(chosen)
        return [case for case in cases if case not in copied]
