"""Finds the generated files of a site that does not list them: an older site, or plain asv's."""

import json
from contextlib import suppress
from pathlib import Path

from asv.graph import Graph

_OF_EVERY_SITE = (
    *("asv.css", "asv.js", "asv_ui.js", "error.html", "graphdisplay.js", "index.html"),
    *("index.json", "info.json", "jquery.flot.axislabels.js", "regressions.json"),
    *("regressions.xml", "summarygrid.js", "swallow.ico", "swallow.png"),
)
_OF_ASVS_PAGES = ("regressions.css", "regressions.js", "summarylist.css", "summarylist.js")
_LIBRARIES = (
    *("bootstrap.min.css", "bootstrap.min.js", "jquery-3.3.1.min.js", "jquery.flot.min.js"),
    *("jquery.flot.categories.min.js", "jquery.flot.orderBars.js", "jquery.flot.time.min.js"),
    *("jquery.flot.selection.min.js", "md5.min.js", "stupidtable.min.js"),
)


def generated(site: Path) -> set[str]:
    """asv's fixed files, and those that the pages and index name. Any other is the user's."""
    first_page, graphs_page = _text(site / "index.html"), _text(site / "graphs.html")
    found = set(_OF_EVERY_SITE)
    if has_asvs_pages := 'src="summarylist.js"' in first_page:
        found.update(_OF_ASVS_PAGES)
    pages = "graphs.html", "overview.html"
    found.update(name for name in pages if f'href="{name}' in first_page)
    libraries = (f"lib/{name}" for name in _LIBRARIES)
    found.update(name for name in libraries if f'"{name}"' in first_page + graphs_page)
    with suppress(ValueError, KeyError, TypeError):
        index = json.loads(_text(site / "index.json"))
        graphs = [*index["benchmarks"], *["summary"] * has_asvs_pages]
        for params in *index["graph_param_list"], {"summary": ""}:
            found.update(f"{Graph.get_file_path(params, name)}.json" for name in graphs)
    return found


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
