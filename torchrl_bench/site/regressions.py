"""The front page's regressions in asv's formats: regressions.json and the Atom feed."""

import itertools
import json
import os
from contextlib import suppress
from datetime import datetime, timezone
from html import escape
from pathlib import Path
from typing import Any

from asv import feed
from asv.graph import Graph

from ..history.steps import Step
from ..phrases.findings import Finding
from . import overview
from .contents import Contents, Measured
from .origin import Origin


def public_address(site: Path) -> str:
    """The URL at which GitHub Pages will serve the folder, or "" if that is not known.

    The git remote is not used, since most clones are of someone else's repository and site.
    """
    with suppress(OSError):
        if domain := (site / "CNAME").read_text("utf-8-sig", "replace").split():
            return f"https://{domain[0]}/"
    owner, _, name = os.environ.get("GITHUB_REPOSITORY", "").partition("/")
    if not name or os.environ.get("GITHUB_SERVER_URL") != "https://github.com":
        return ""
    host = f"{owner.lower()}.github.io"
    return f"https://{host}/" + f"{name}/" * (name.lower() != host)


def write_feed(site: Path, contents: Contents, origin: Origin, project: str, address: str) -> None:
    """Without an address the links are relative, which Atom resolves against the feed's own."""
    series = {id(step): one for one, step in contents.regressions()}
    entries = [_entry(series[id(f.worst.source)], f, origin, address) for f in contents.findings]
    file, title = str(site / "regressions.xml"), f"{project} performance regressions"
    feed.write_atom(file, entries, project, title, f"{project}.asv", link=f"{address}index.html")


def _entry(series: Measured, finding: Finding[Step], origin: Origin, address: str) -> Any:
    step, *others = (rise.source for rise in finding.rises)
    case, after = step.case, origin.timeline.commits[step.after]
    machine = series.machine + ("" if series.paired else ", raw: it may be noise")
    lines = [
        *origin.describe(step, machine, series.whose(step)),
        *(origin.describe(s, machine)[0] for s in others),
    ]
    date = datetime.fromtimestamp(after.date, timezone.utc)
    return feed.FeedEntry(
        title=finding.title(after.label),
        updated=date,
        link=address + overview.address(case),
        content="<br>".join(map(escape, lines)),
        id_context=[case.name, step.before, step.after, series.machine, series.files[-1].env_name],
        id_date=date,
    )


def write_json(site: Path, contents: Contents, index: dict[str, Any]) -> None:
    """Writes regressions.json. Its entries refer to the revisions and graphs of asv's `index`."""
    revisions = {commit: int(number) for number, commit in index["revision_to_hash"].items()}
    entries = []
    for series, step in contents.regressions():
        if graphs := list(filter(series.has_graph, index["graph_param_list"])):
            case, branches = step.case, index["params"]["branch"]
            params = min(graphs, key=lambda params: branches.index(params["branch"]))
            grid = itertools.product(*index["benchmarks"][case.benchmark]["params"])
            position = list(grid).index(case.params) if case.params else None
            old, new, now = (case.as_given(value) for value in (step.old, step.new, step.now))
            ends = (contents.timeline.commits[end].hash for end in (step.before, step.after))
            jump = [*map(revisions.__getitem__, ends), old, new]
            graph = Graph.get_file_path(params, case.benchmark) + ".json"
            entries.append([case.name, graph, params, position, now, old, [jump]])
    (site / "regressions.json").write_text(json.dumps({"regressions": entries}))
