"""index.html: the pages that say what got slower, when and why. One file, data included."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from ..history import levels, steps, whose
from ..history.changes import Change, Standing
from ..history.steps import Step
from ..phrases.findings import Finding
from ..stats.decision import Interval, Verdict
from ..suite import classes
from ..suite.catalog import Case
from . import templates
from .contents import Contents, Failure, Measured
from .descriptions import Description
from .origin import Origin

_T = TypeVar("_T")
_UNBOUNDED = 1e99
"""Stands for infinity, which JSON cannot hold."""


def address(case: Case) -> str:
    """The URL of the case's page, relative to the site."""
    return f"index.html#/case?name={quote(case.name)}"


def write(
    site: Path, contents: Contents, origin: Origin, descriptions: Mapping[str, Description]
) -> None:
    data = _Data(contents, origin, descriptions).as_json()
    (site / "index.html").write_text(templates.render("index.html", data=data), encoding="utf-8")


class _Data:
    """The page's data. Commits, cases, classes and texts are referred to by their index."""

    def __init__(
        self, contents: Contents, origin: Origin, descriptions: Mapping[str, Description]
    ) -> None:
        self._contents, self._origin, self._descriptions = contents, origin, descriptions
        measured = {file.commit for one in contents.series for file in one.files}
        self._commits = _numbered(c for c in contents.timeline.commits if c in measured)
        self._cases = _numbered(contents.cases)
        # Each series that is shown only on request gets findings of its own.
        self._findings: list[Finding[Any]] = [*contents.findings, *contents.failing(contents.shown)]
        for one in contents.series:
            if all(one is not shown for shown in contents.shown):
                self._findings += steps.as_findings(step for step in one.steps if step.is_open)
                self._findings += contents.failing([one])
        self._parts: dict[tuple[object, ...], dict[str, object]] = {}
        for number, finding in enumerate(self._findings):
            for rise in finding.rises:
                part: dict[str, object] = {"id": number}
                if isinstance(rise.source, Step):
                    part["size"] = rise.size
                self._parts.setdefault(_key(rise.source), part)

    def as_json(self) -> dict[str, Any]:
        contents, used = self._contents, {case: classes.used_by(case) for case in self._cases}
        class_sets = _numbered(used.values())
        sources = _numbered(about.source for about in self._descriptions.values())
        return {
            "commits": [
                {"hash": c.hash, "label": c.label, "date": c.date, "subject": c.subject}
                | {"link": self._origin.link(c), "tagged": bool(c.tag)}
                | {"onMain": c.on_main, "fork": contents.timeline.fork(c)}
                for c in map(contents.timeline.commits.__getitem__, self._commits)
            ],
            "findings": [
                {"subject": f.subject, "cases": len(f.rises), "cause": f.cause and vars(f.cause)}
                | {"also": f.sizes[1:] if isinstance(f.worst.source, Step) else []}
                for f in self._findings
            ],
            "sources": list(sources),
            "classSets": [sorted(names) for names in class_sets],
            "benchmarks": {
                name: vars(about)
                | {"source": sources[about.source], "axes": contents.listed[name].param_names}
                | {"outdated": name in contents.outdated}
                for name, about in self._descriptions.items()
            },
            "cases": [
                {
                    "benchmark": case.benchmark,
                    "params": case.params,
                    "family": case.family,
                    "unit": case.unit,
                    "throughput": case.throughput,
                    "rate": case.rate,
                    "floor": case.floor,
                    "sizes": case.axes,
                    "judged": case in contents.judged,
                    "classes": class_sets[used[case]],
                }
                for case in self._cases
            ],
            "series": [self._series(one) for one in contents.series if one.cases],
        }

    def _series(self, series: Measured) -> dict[str, Any]:
        newest = series.files[-1]
        return {
            "labels": series.graph_labels,
            "paired": series.paired,
            "shown": any(series is one for one in self._contents.shown),
            "cpu": newest.params.get("cpu"),
            "commits": [self._commits[file.commit] for file in series.files],
            "line": [self._commits[file.commit] for file in series.line],
            "versions": list(map(whose.versions, series.files)),
            "figures": {
                self._cases[case]: _figures(case, series)
                | (_changes(case, series) if case in self._contents.judged else {})
                for case in series.cases
            },
            "steps": [self._step(step, series) for step in series.steps],
            "failures": [self._failure(failure) for failure in series.failures],
        }

    def _failure(self, failure: Failure) -> dict[str, Any]:
        case, before, after = failure.case, failure.before, failure.after
        can_gate = before != after and case in self._contents.judged
        return {
            "case": self._cases[case],
            "from": self._commits[before],
            "to": self._commits[after],
            "kind": "failed",
            "finding": self._parts.get(_key(failure)),
            "commands": can_gate and self._origin.commands(case, before, after)[:1],
        }

    def _step(self, step: Step, series: Measured) -> dict[str, Any]:
        judged, rise = step.case in self._contents.judged, steps.as_rise(step)
        return {
            "case": self._cases[step.case],
            "from": self._commits[step.before],
            "to": self._commits[step.after],
            "ratio": _ratios(step.interval),
            "kind": step.verdict,
            "state": step.state,
            "stateAt": self._commits[step.state_at],
            "since": _ratios(step.since)[0],
            "harm": round(abs(rise.harm), 4),
        } | {
            key: value
            for key, value in {
                "open": step.is_open,
                "finding": step.is_open and self._parts.get(_key(step)),
                "gradual": step.gradual,
                "accepted": step.accepted,
                "causes": step.causes and step.causes.model_dump(exclude={"base", "version"}),
                "cause": rise.cause and vars(rise.cause),
                "whose": judged and series.paired and series.whose(step).words,
                "commands": judged
                and self._origin.commands(step.case, step.before, step.after, step.factor),
            }.items()
            if value
        }


def _key(found: Step | Failure) -> tuple[object, ...]:
    """Identifies a step or a failure, whichever series saw it."""
    return type(found), found.case, found.before, found.after


def _figures(case: Case, series: Measured) -> dict[str, Any]:
    """For each commit of the series: the value, "failed" or None, and the margin on a log scale."""
    found = {figure.first.commit: figure for figure in levels.figures(case, series.files)}
    values: list[float | str | None] = []
    margins = []
    for file in series.files:
        if figure := found.get(file.commit):
            values.append(figure.value)
        else:
            values.append("failed" if file.point(case) else None)
        margins.append(round(min(figure.margin, _UNBOUNDED), 5) if figure else 0)
    newest = next(reversed(found.values()), None)
    point = newest and newest.first.point(case)
    level_error = round(point.level_error or 0, 3) if point else 0
    carried = "".join("c" if (p := file.point(case)) and p.origin else "-" for file in series.files)
    return {
        "factor": series.courses[case].factor,
        "values": values,
        "margins": margins if any(margins) else [],
        "levelError": level_error,
        "carried": carried.rstrip("-"),
    }


def _changes(case: Case, series: Measured) -> dict[str, Any]:
    """The change between any two commits, as a table. Equal standings share a row."""
    course = series.courses[case]
    distinct: dict[tuple[float, ...], tuple[int, Standing]] = {}
    rows = {}
    for commit, standing in course.standings.items():
        key = tuple(x for part in standing for x in (part.floored, part.margin, len(part.points)))
        rows[commit], _ = distinct.setdefault(key, (len(distinct), standing))
    standings = [standing for _, standing in distinct.values()]
    return {
        "rows": [rows.get(file.commit) for file in series.files],
        "means": {row: s.figure.value for row, s in enumerate(standings) if s.figure.points},
        "changes": [[_cell(course.between(old, new)) for new in standings] for old in standings],
    }


def _cell(change: Change) -> list[object]:
    """The pages show the interval only where it is the reason for the verdict."""
    ratios = _ratios(change.interval)
    return [change.verdict, *(ratios if change.verdict is Verdict.UNDECIDED else ratios[:1])]


def _ratios(interval: Interval) -> list[float]:
    ratios = interval.ratio, interval.low, interval.high
    return [float(f"{ratio:.6g}") if math.isfinite(ratio) else _UNBOUNDED for ratio in ratios]


def _numbered(items: Iterable[_T]) -> dict[_T, int]:
    return {item: index for index, item in enumerate(dict.fromkeys(items))}
