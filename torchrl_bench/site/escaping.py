"""Makes asv's pages show names as text.

asv's scripts paste tags, benchmark and parameter names, units, source code and the machine's
description into HTML. This edits the published copy of each such expression. Escaping the data
instead would break the links and file names that are made from the same strings.
"""

from pathlib import Path

from ..base.errors import BenchError

_AS_TEXT = """
function asText(value) {
    return String(value ?? "").replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
"""
_MACHINE_DETAILS = "details.push(«key + ': ' + val»)"
_SOURCE_CODE = "title: «bm.code»"
# By script, the expressions that reach HTML. Each is in «», with enough around it to find it.
_UNESCAPED = {
    "asv_ui.js": ["""panel-heading">' + «heading»"""],
    "graphdisplay.js": [
        "+ «parts[j]» +",
        """href="#' + «bm_name» + '">' + «name»""",
        _SOURCE_CODE,
        "title: «contents»",
        _MACHINE_DETAILS,
        '+ «tag» + "</div>"',
    ],
    "summarygrid.js": [
        """href="#' + «bm.name»""",
        """id="summarygrid-' + «bm.name»""",
        "+ «display_name» +",
        "title: «bm.name»",
        _SOURCE_CODE,
        "'<h1>' + «group»",
    ],
    "summarylist.js": [_MACHINE_DETAILS],
}


def escape_names(site: Path) -> None:
    for name, places in _UNESCAPED.items():
        script = (site / name).read_text(encoding="utf-8")
        for place in places:
            original = place.replace("«", "").replace("»", "")
            if original not in script:
                raise BenchError(f"{name} is of another asv version. Install torchrl-bench again.")
            script = script.replace(original, place.replace("«", "asText(").replace("»", ")"))
        (site / name).write_text(script + _AS_TEXT, encoding="utf-8")
