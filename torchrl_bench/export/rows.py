"""The figures of a gate, of `time` and of the stored results, in one shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..base.errors import BenchError
from ..gate.outcome import Outcome
from ..history.result_file import ResultFile
from ..history.timeline import Timeline
from ..measure.sides.process_pair import Side
from ..measure.verdicts.tally import COUNTS_OF_ONE_TIMING, CaseResult
from ..repo.commit import Commit
from ..stats.decision import Interval
from ..suite import selection
from ..suite.catalog import Case
from ..timing.run import Measurement


@dataclass(frozen=True)
class Row:
    """One case on one commit."""

    case: Case
    value: float | None
    low: float | None = None
    high: float | None = None
    samples: tuple[float, ...] = ()
    """Each process's figure. The stored results keep none."""
    processes: int | None = None
    verdict: str = ""
    interval: Interval | None = None
    """The ratio of head to base."""
    note: str = ""


@dataclass(frozen=True)
class Sheet:
    """One commit's rows."""

    commit: Commit
    rows: list[Row]
    side: str = ""
    machine: dict[str, str] = field(default_factory=dict)

    def only(self, patterns: Sequence[str]) -> "Sheet":
        """The rows that match a pattern, or all if there is none."""
        names = [row.case.name for row in self.rows]
        chosen = set[str]()
        for text in patterns:
            if not (found := selection.matching_names(names, text)):
                raise BenchError(f"The report has no case that matches {text!r}.")
            chosen.update(found)
        return replace(self, rows=[r for r in self.rows if r.case.name in chosen or not patterns])


def _sampled(case: Case, value: float | None, samples: tuple[float, ...], note: str = "") -> Row:
    low, high = (min(samples), max(samples)) if len(samples) > 1 else (None, None)
    return Row(case, value, low, high, samples, len(samples) or None, note=note)


def of_time(commit: Commit, measurements: Sequence[Measurement]) -> Sheet:
    rows = [
        _sampled(m.case, m.median if m.samples else None, m.samples, m.error or m.skip)
        for m in measurements
    ]
    return Sheet(commit, rows)


def of_gate(outcome: Outcome) -> list[Sheet]:
    """Base's sheet and head's, which has the verdicts. Counts get rows of their own."""
    sheets = []
    for side, commit in zip(Side, (outcome.base, outcome.head), strict=True):
        rows: dict[str, Row] = {}
        for result in *outcome.results, *outcome.tests:
            for count in result.counts:
                is_own = count.name in COUNTS_OF_ONE_TIMING
                owner = result.case.benchmark if is_own else result.case.workload[0]
                name = f"{owner}.{count.name}"
                counted = replace(result.case, benchmark=name, unit=count.unit, rate="")
                rows.setdefault(counted.name, Row(counted, getattr(count, side)))
            row, counted_too = _of_result(result, side), rows.get(result.case.name)
            # A figure without a verdict is only among the counts.
            lacking = row.value is None and counted_too
            rows[result.case.name] = replace(row, value=lacking.value) if lacking else row
        if commit:
            sheets.append(Sheet(commit, list(rows.values()), side))
    return sheets


def _of_result(result: CaseResult, side: Side) -> Row:
    value = result.base if side is Side.BASE else result.head
    if value is None and result.base is not None and result.interval:
        # Reports of the first release have only base's figure.
        value = result.base * result.interval.ratio
    row = _sampled(result.case, value, result.samples.get(side, ()))
    if side is Side.BASE:
        return row
    return replace(row, verdict=result.verdict, interval=result.interval, note=result.note)


def of_stored(file: ResultFile, cases: Sequence[Case], timeline: Timeline) -> Sheet:
    rows = []
    for case in cases:
        if point := file.point(case):
            # An absolute time's interval includes the uncertainty of the reference's time.
            wider = math.exp(point.level_error or 0)
            low, high = point.low and point.low / wider, point.high and point.high * wider
            bounds = (low, high) if low != high else (None, None)
            carried = point.origin and f"carried over from {point.origin}"
            note = "failed" if point.value is None else carried
            rows.append(Row(case, point.value, *bounds, processes=point.repeat, note=note))
    known = timeline.commits[file.commit]
    commit = Commit(known.label, file.torchrl, known.subject, versions=file.versions)
    return Sheet(commit, rows, machine=file.params)
