"""graphs.html: asv's grid and graphs, in our layout.

asv's scripts have no hooks, so this edits the published copy of each. www/graphs.js holds the
functions that the edits call.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base.errors import BenchError
from ..suite import classes
from . import templates
from .contents import Contents
from .descriptions import Description
from .origin import Origin

PAGE = "graphs.html"
_REPLACED = ("summarylist.js", "summarylist.css", "regressions.js", "regressions.css")
"""The files of asv's list and Regressions pages. index.html has our pages at their addresses."""

# By script, the expressions that asv pastes into HTML. Each is in «», with enough around it to
# find it. Escaping the data instead would break the links that are made from the same strings.
_UNESCAPED = {
    "asv_ui.js": ["""panel-heading">' + «heading»"""],
    "graphdisplay.js": [
        "title: «contents»",
        "details.push(«key + ': ' + val»)",
        '+ «tag» + "</div>"',
    ],
    "summarygrid.js": [
        """href="#' + «bm.name»""",
        """id="summarygrid-' + «bm.name»""",
        "+ «display_name» +",
        "title: «bm.name»",
        "title: «bm.code»",
        "'<h1>' + «group»",
    ],
}
_EDITS = {
    "asv.js": {'"airspeed velocity of an unladen " + index.project': '"Graphs"'},
    "asv_ui.js": {
        """'<a class="btn btn-default btn-xs active" role="button"/>'""": (
            """'<button type="button" class="btn btn-default btn-xs active"/>'"""
        ),
    },
    "graphdisplay.js": {
        # Only the series, filters and lines that have figures, and raw ones on request.
        "var index = $.asv.main_json;": "var index = indexOf(current_benchmark);",
        "$.asv.main_json.graph_param_list": "indexOf(current_benchmark).graph_param_list",
        "$.each($.asv.main_json.params,": "$.each(indexOf(current_benchmark).params,",
        "param == 'branch'": "(param == 'branch' || param == 'figures')",
        "orig_graphs.push({": "if (series.some((point) => point[1] != null)) orig_graphs.push({",
        "display_benchmark(benchmark, state_selection,": (
            "if (isPublished(benchmark)) display_benchmark(benchmark, state_selection || {},"
        ),
        "data: series,": "data: series, raw: item[0].includes('/figures-raw/'),",
        "        update_tags();\n        update_range();\n    }": (
            "update_tags(); update_range(); describeGraph(current_benchmark, graphs); }"
        ),
        "max_curves = 8": "max_curves = 32",
        "(v / multiplier).toPrecision(3)": "String(Number((v / multiplier).toPrecision(3)))",
        # Releases by name, and links that lead somewhere.
        '" @ " + commit_hash': '" @ " + commitLabel(commit_hash)',
        "window.open(": "if (commitLink(commit_hash)) window.open(",
        "$.asv.main_json.show_commit_url + previous_hash": "commitLink(commit_hash)",
        '""+$.asv.get_commit_hash(timestamp)': "commitLabel($.asv.get_commit_hash(timestamp))",
        "revisions.sort();": "revisions.sort((a, b) => a - b);",
        "text($.asv.get_commit_hash(rev)": "text(commitLabel($.asv.get_commit_hash(rev))",
        # asv lists a bar chart's commits before their figures have loaded.
        "$.each(item[1],": (
            "if (x_coordinate_axis && lacksCommits(current_revisions)) "
            "replace_benchmark_params_ui(); $.each(item[1],"
        ),
        # flot's orderBars subtracts the categories' names, and so loses bars.
        "bars: { order: count, },": "",
        "colors: $.asv.colors,": "colors: $.asv.colors, hooks: {processDatapoints: [sideBySide]},",
        # Remove the tree of benchmarks: the grid does the same job, and works by keyboard.
        "$.asv.ui.make_panel(nav, 'benchmark')": "$('<div/>')",
        "$.each(benchmark_keys,": "$.each([],",
        'position: "nw",': "container: $('#legend').empty(),",
        '"<div style=\'position:absolute;"': "\"<div class='tag' style='position:absolute;\"",
    },
    "summarygrid.js": {
        "        make_summary();": "make_summary(); filterGrid(params.q?.[0] ?? '');",
        "[{data: data}]": "[{data: data, points: {show: data.length < 3}}]",
        "'<h1>' + asText(group) + '</h1>'": "'<h2>' + asText(group) + '</h2>'",
    },
}


def measured_benchmarks(listed: Mapping[str, Any], contents: Contents) -> dict[str, Any]:
    """asv's benchmarks, without the benchmarks and parameter values that have no figure."""
    values: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for series in contents.series:
        for case in series.plotted:
            values[case.benchmark].update(enumerate(case.params))
    return {
        name: listed[name]
        | {
            "params": [
                [value for value in axis if (number, value) in values[name]]
                for number, axis in enumerate(listed[name]["params"])
            ]
        }
        for name in sorted(values)
    }


def extend_index(
    index: dict[str, Any],
    contents: Contents,
    origin: Origin,
    descriptions: Mapping[str, Description],
) -> None:
    """Adds to asv's index.json what www/graphs.js needs."""
    commits = (contents.timeline.commits[commit] for commit in index["revision_to_hash"].values())
    index["commit_links"] = {c.hash: origin.link(c) for c in commits}
    used: dict[str, set[str]] = defaultdict(set)
    for case in contents.cases:
        used[case.benchmark] |= classes.used_by(case)
    for name, entry in index["benchmarks"].items():
        about = descriptions[name]
        summary = f"{about.topic} {about.workload} {about.figure}"
        entry |= {"code": " ".join(summary.split()), "series": []}
        entry["classes"] = " ".join(sorted(used[name]))
        entry["unit"] = entry.get("rate") or entry.get("unit", "")
    for series in contents.series:
        own = [n for n, params in enumerate(index["graph_param_list"]) if series.has_graph(params)]
        for name, case in {case.benchmark: case for case in series.plotted}.items():
            if entry := index["benchmarks"].get(name):
                entry["series"] += own
                entry["floor"] = case.floor
                entry["paired"] = entry.get("paired") or series.paired
    for name, entry in list(index["benchmarks"].items()):
        if not entry["series"]:
            # Measured only on branches that asv does not plot.
            del index["benchmarks"][name]
        elif not entry["paired"]:
            entry["pretty_name"] = f"{entry.get('pretty_name') or name.partition('.')[2]} (raw)"


def write(site: Path) -> None:
    """Turns the index.html that asv wrote into graphs.html."""
    for name, places in _UNESCAPED.items():
        edits = {re.sub("[«»]", "", p): p.replace("«", "asText(").replace("»", ")") for p in places}
        _edit(site / name, edits)
    for name, edits in _EDITS.items():
        _edit(site / name, edits)
    head = (site / "index.html").read_text(encoding="utf-8").partition("</head>")[0]
    tags = re.findall(r"<script\b.*?</script>|<link [^>]*stylesheet[^>]*>", head, re.DOTALL)
    unused = (*_REPLACED, "stupidtable", "md5.min")
    kept = [tag for tag in tags if not any(name in tag for name in unused)]
    (site / PAGE).write_text(templates.render(PAGE, asv_tags=kept), encoding="utf-8")
    for name in _REPLACED:
        (site / name).unlink()


def _edit(file: Path, edits: Mapping[str, str]) -> None:
    script = file.read_text(encoding="utf-8")
    for original, replacement in edits.items():
        if original not in script:
            raise BenchError(
                f"{file.name} belongs to another version of asv. Install torchrl-bench again."
            )
        script = script.replace(original, replacement)
    file.write_text(script, encoding="utf-8")
