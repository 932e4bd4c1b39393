"""What the site shows: the measured cases, each series' figures, and their steps."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..history import results_folder, steps, whose
from ..history.changes import Change, Course
from ..history.result_file import ResultFile
from ..history.result_schema import Benchmark, StoredGrowth
from ..history.steps import Policy, State, Step
from ..history.stored import LABEL, RAW_LABEL
from ..history.timeline import Timeline
from ..history.whose import Splits, Whose
from ..measure import engine
from ..phrases.findings import Finding, Rise
from ..suite import catalog
from ..suite.catalog import Case
from ..suite.kinds import FUNCTION

_DESCRIPTIVE = {"arch", "cpu", "hardware", "num_cpu", "os", "ram"}
"""Parameters that describe a machine. asv would make a filter of each."""


@dataclass(frozen=True)
class Failure:
    """A case that fails at its series' newest commit."""

    case: Case
    before: str
    """The last commit at which the case worked, or `after` if there is none."""
    after: str
    """The first failing commit after that."""


@dataclass
class Measured:
    """One machine and environment's results."""

    files: list[ResultFile]
    """Oldest first."""
    line: list[ResultFile]
    """The files of the main line, along which steps are sought."""
    labels: dict[str, str]
    """The parameters that tell this series from the others in asv's graphs."""
    courses: dict[Case, Course]
    """The course of each case that has a figure or a failure."""
    steps: list[Step]
    splits: Splits

    @property
    def cases(self) -> list[Case]:
        return list(self.courses)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {file.commit: place for place, file in enumerate(self.line)}

    def whose(self, step: Step) -> Whose:
        files = self.line[self._places[step.before] : self._places[step.after] + 1]
        change = Change(step.old, step.new, step.interval, step.verdict)
        return whose.find(self.courses[step.case], files, change, self.splits)

    @cached_property
    def plotted(self) -> list[Case]:
        """The cases with a figure."""
        return [
            case
            for case in self.cases
            if any((point := file.point(case)) and point.value is not None for file in self.files)
        ]

    @cached_property
    def failures(self) -> list[Failure]:
        found = []
        for case in self.cases:
            if self.line and (newest := self.line[-1].point(case)) and newest.value is None:
                tried = [(f.commit, p.value) for f in self.line[::-1] if (p := f.point(case))]
                failed = len(list(itertools.takewhile(lambda entry: entry[1] is None, tried)))
                before = tried[min(failed, len(tried) - 1)][0]
                found.append(Failure(case, before, tried[failed - 1][0]))
        return found

    @property
    def graph_labels(self) -> dict[str, str]:
        """`labels` and the environment's variables, as asv's index.json has them."""
        variables = {f"env-{name}": value for name, value in self.files[-1].env_vars.items()}
        return {k: "" if v is None else v for k, v in (self.labels | variables).items()}

    def has_graph(self, params: Mapping[str, str | None]) -> bool:
        """Whether an entry of asv's `graph_param_list` is this series, on any branch."""
        given = {name: value for name, value in params.items() if value is not None}
        return given == self.graph_labels | {"branch": params["branch"]}

    @property
    def machine(self) -> str:
        return self.labels["machine"]

    def continues(self, other: "Measured") -> bool:
        """Whether it differs from the other only in hardware, or began after the other ended."""
        names = {one.files[-1].env_name.partition("-paired-")[0] for one in (self, other)}
        own, others = (
            [row.started_at or 0 for file in one.files for row in file.rows.values()]
            for one in (self, other)
        )
        follows = min(own, default=0) > max(others, default=0)
        return self.machine == other.machine and (len(names) == 1 or follows)

    @property
    def paired(self) -> bool:
        return LABEL.items() <= self.labels.items()


class Contents:
    def __init__(
        self,
        files: Iterable[ResultFile],
        listed: Mapping[str, Benchmark],
        suite: Sequence[Case],
        timeline: Timeline,
        policy: Policy,
        publisher: str,
        results: Path,
    ) -> None:
        """`listed` is benchmarks.json. As in asv, figures of other versions are left out."""
        self.timeline, self.listed, self.policy, self._results = timeline, listed, policy, results
        self._cases = {(case.benchmark, case.params): case for case in _cases(listed, suite)}
        current = {case.benchmark: case.version for case in suite}
        self.outdated = {
            name
            for name, entry in listed.items()
            if current.get(name, entry.version) != entry.version
        }
        """The benchmarks that the suite has changed since benchmarks.json. They get no steps."""
        self.series = sorted(
            map(self._measured, results_folder.by_series(timeline.ordered(files)).values()),
            key=lambda one: (not one.paired, one.machine != publisher, -len(one.cases)),
        )
        """In order of preference: by default, a case is shown from the first that has it."""
        _tell_apart(self.series)
        paired = [one for one in self.series if one.paired]
        _close_undone(paired, timeline)
        _close_fixed(paired, timeline)
        self.cases = sorted(
            {case for one in self.series for case in one.cases},
            key=lambda c: (c.benchmark, c.index),
        )
        self.judged = set(engine.reported(list(self._cases.values())))
        """All cases except the counts that only explain the steps of their workload."""

    @property
    def shown(self) -> list[Measured]:
        """The paired series. Raw ones are shown on request, or if there is nothing else."""
        return [one for one in self.series if one.paired and one.cases] or self.series

    def regressions(self) -> list[tuple[Measured, Step]]:
        """The open regressions that the front page and the feed list, newest first."""
        found = [
            (one, step)
            for one in self.shown
            for step in one.steps
            if step.is_open and step.case in self.judged
        ]
        return sorted(found, key=lambda entry: -self.timeline.commits[entry[1].after].position)

    @cached_property
    def findings(self) -> list[Finding[Step]]:
        return steps.as_findings(step for _, step in self.regressions())

    def failing(self, series: Iterable[Measured]) -> list[Finding[Failure]]:
        """Groups failures into findings by their first commit, since they have no stored cause."""
        began = defaultdict(list)
        for failure in dict.fromkeys(failure for one in series for failure in one.failures):
            if (case := failure.case) in self.judged and case.benchmark not in self.outdated:
                began[failure.after].append(Rise(failure, case, case.unit, 0, 0, math.inf))
        return list(map(Finding, began.values()))

    def _measured(self, files: list[ResultFile]) -> Measured:
        points: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for file in files:
            for name in file.rows.keys() & self.listed.keys():
                row, version = file.rows[name], self.listed[name].version or ""
                # asv takes a row without a version for the listed one.
                row.version = row.version or version
                if row.version == version:
                    points[name].update(row.points)
        cases = [case for (name, params), case in self._cases.items() if params in points[name]]
        line = self.timeline.main_line(files)
        on_line = {file.commit for file in line}
        beside = [file for file in files if file.commit not in on_line]
        courses = {case: Course(case, line, self.policy.factor(case), beside) for case in cases}
        current = (courses[case] for case in cases if case.benchmark not in self.outdated)
        found = [_in_own_unit(step) for course in current for step in steps.of(course, self.policy)]
        labels = {k: v for k, v in (RAW_LABEL | files[-1].params).items() if k not in _DESCRIPTIVE}
        splits = Splits(self._results / labels["machine"], files[-1].env_name)
        return Measured(files, line, labels, courses, found, splits)


def _in_own_unit(step: Step) -> Step:
    """Drops times from the causes of a step in memory, since they do not explain it."""
    if not step.causes or step.case.unit != "bytes":
        return step

    def in_bytes(growths: list[StoredGrowth]) -> list[StoredGrowth]:
        return [g.model_copy(update={"seconds": 0}) for g in growths if g.bytes or not g.seconds]

    lists = {kind: in_bytes(value) for kind, value in step.causes if isinstance(value, list)}
    return replace(step, causes=step.causes.model_copy(update=lists))


def _cases(listed: Mapping[str, Benchmark], suite: Sequence[Case]) -> Iterable[Case]:
    """The cases of benchmarks.json, with what the suite says of those that it still has."""
    exact = {(case.benchmark, case.params): case for case in suite}
    similar = {case.benchmark: case for case in suite}
    for name, entry in listed.items():
        unknown = similar.get(name) or Case(
            name, (), 0, (), "", entry.unit, 0, False, entry.judged, entry.floor, kind=FUNCTION
        )
        for index, params in enumerate(itertools.product(*entry.params)):
            case = exact.get((name, params), unknown)
            yield replace(
                case,
                params=params,
                index=index,
                version=entry.version or "",
                rate=case.rate or entry.rate,
                axes=case.axes if case is not unknown and case.version == entry.version else (),
                throughput=case.throughput
                if case is not unknown
                else catalog.throughput_at(entry.throughput, index),
            )


def _close_undone(series: Sequence[Measured], timeline: Timeline) -> None:
    """Marks a step as undone if another series saw it undone after the step's own series ended."""
    undone = defaultdict(list)
    for one in series:
        for step in one.steps:
            if step.state is State.UNDONE:
                undone[step.case].append(step)

    def closed(step: Step) -> Step:
        last = timeline.commits[step.state_at].position
        for other in undone[step.case] if step.state is State.HOLDS else ():
            if step.overlaps(other, timeline) and timeline.commits[other.state_at].position > last:
                return replace(step, state=State.UNDONE, state_at=other.state_at)
        return step

    for one in series:
        one.steps = list(map(closed, one.steps))


def _close_fixed(series: Sequence[Measured], timeline: Timeline) -> None:
    """Drops a failure if a series that continues its own has run the case on a later commit."""
    for one in (one for one in series if one.failures):
        last = timeline.commits[one.line[-1].commit].position
        later = [
            file
            for other in series
            if other.continues(one)
            for file in other.line
            if timeline.commits[file.commit].position > last
        ]
        one.failures = [f for f in one.failures if not any(file.has(f.case) for file in later)]


def _tell_apart(series: Sequence[Measured]) -> None:
    """Adds the environment's name to series with equal labels, which asv would average.

    Labels are equal when, for example, a runner's processor changes.
    """
    keys = [frozenset(one.graph_labels.items()) for one in series]
    counts = Counter(keys)
    for one, key in zip(series, keys, strict=True):
        if counts[key] > 1:
            one.labels["environment"] = one.files[-1].env_name
