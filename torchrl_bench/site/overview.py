"""overview.html: what got slower, when, and whether it still is. One file, data included."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2

from ..history import ranges
from ..history.result_file import ResultFile
from ..history.stored import LABEL, RAW_LABEL
from ..repo.git import Repository
from ..stats.decision import DEFAULT_FACTOR
from ..suite.catalog import Case, Judged

PAGE = "overview.html"
_SCALE = 1000
"""The page holds each figure as its logarithm times this, rounded to an integer."""
_FAILED = "failed"
_WIDEST = 10
"""The log margin that stands for an unbounded interval, which JSON cannot hold."""


class _Series:
    """One machine and environment's figures, reduced so that a long history fits in memory."""

    def __init__(self, first: ResultFile) -> None:
        self.params, self.env_name = RAW_LABEL | first.params, first.env_name
        self.paired = LABEL.items() <= first.params.items()
        self.measured_at = 0
        self.versions: dict[str, dict[str, str]] = {}
        self.figures: dict[Case, dict[str, Any]] = {}

    def add(self, file: ResultFile, cases: Sequence[Case]) -> None:
        self.versions[file.commit] = {k: v for k, v in file.versions.items() if k != "torchrl"}
        self.measured_at = max([self.measured_at, *(r.started_at or 0 for r in file.rows.values())])
        for case in cases:
            row = file.rows.get(case.benchmark)
            if not row or not (point := row.points.get(case.params)):
                continue
            if point.value is None:
                self.figures.setdefault(case, {})[file.commit] = _FAILED
            elif (value := max(point.value, case.floor)) > 0:
                low, high = (max(bound or 0, case.floor) for bound in (point.low, point.high))
                margin = point._replace(low=low, high=high).margin if point.repeat else 0
                scaled = [round(_SCALE * x) for x in (math.log(value), min(margin, _WIDEST))]
                self.figures.setdefault(case, {})[file.commit] = [*scaled, row.version]


def _commits(repo: Repository, main: str) -> dict[str, dict[str, Any]]:
    """Every commit of the repository by hash, oldest first."""
    on_main, commits = set(ranges.of_branch(repo, main)), {}
    log = repo.git(
        *("log", "--all", "--date-order", "--reverse", "--no-show-signature", "--decorate=short"),
        "--format=%H%x00%D%x00%at%x00%s",
    )
    for line in log.split("\n"):
        commit, refs, date, subject = line.split("\0", 3)
        tag = re.search(r"tag: ([^ ]+?)(?:, |$)", refs)
        commits[commit] = {
            "hash": commit,
            "tag": tag and tag[1],
            "date": int(date),
            "subject": subject,
            "main": commit in on_main,
        }
    return commits


def _graph_link(case: Case, series: _Series, axes: dict[str, list[str]]) -> str:
    state = {key: series.params[key] for key in ("machine", "figures")}
    named = zip(axes.get(case.benchmark, []), case.params, strict=False)
    state |= {f"p-{axis}": value for axis, value in named}
    return f"index.html#{quote(case.benchmark)}?{urlencode(state, quote_via=quote)}"


def _data(series: _Series, commits: dict[str, Any], axes: dict[str, list[str]]) -> dict[str, Any]:
    order = [commit for commit in commits if commit in series.versions]
    kind = "paired" if series.paired else "raw"
    return {
        "name": f"{series.params['machine']}, torch {series.params.get('torch')}, {kind}",
        "machine": series.params["machine"],
        "environment": series.env_name,
        "cpu": series.params.get("cpu"),
        "torch": series.params.get("torch"),
        "paired": series.paired,
        "measuredAt": series.measured_at,
        "commits": [commits[commit] | {"versions": series.versions[commit]} for commit in order],
        "cases": [
            {
                "name": case.name,
                "family": case.family,
                "unit": case.unit,
                "graph": _graph_link(case, series, axes),
                "figures": [figures.get(commit) for commit in order],
            }
            for case, figures in series.figures.items()
        ],
    }


class Overview:
    def __init__(self, files: Iterable[ResultFile], cases: Sequence[Case], publisher: str) -> None:
        """`publisher` is this machine's name. Its series is shown first."""
        self._publisher = publisher
        # Version 1 of the `peakmem_` figures is mostly torch's import, and counts have no verdict.
        shown = [c for c in cases if c.judged is Judged.SAMPLED and c.measure != "peakmem"]
        self._series: dict[tuple[str, str], _Series] = {}
        for file in files:
            key = file.params["machine"], file.env_name
            if key not in self._series:
                self._series[key] = _Series(file)
            self._series[key].add(file, shown)

    @property
    def is_empty(self) -> bool:
        return not self._series

    def write(
        self, site: Path, repo: Repository, main: str, commit_url: str, axes: dict[str, list[str]]
    ) -> None:
        """`axes` holds each benchmark's parameter names."""
        commits = _commits(repo, main)
        data = {
            "factor": DEFAULT_FACTOR,
            "scale": _SCALE,
            "publisher": self._publisher,
            "commitUrl": commit_url if commit_url.startswith(("https://", "http://")) else None,
            "series": [_data(series, commits, axes) for series in self._series.values()],
        }
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
        )
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        page = templates.get_template("overview.html.jinja").render(data=data)
        (site / PAGE).write_text(page, encoding="utf-8")
        index, grid = site / "index.html", '<li id="nav-li-" '
        link = f'<li><a href="{PAGE}"><b>Overview</b></a></li>\n'
        index.write_text(index.read_text("utf-8").replace(grid, link + grid), encoding="utf-8")
