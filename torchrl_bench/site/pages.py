"""Turns the folder that asv has published into the whole site."""

import json
from pathlib import Path

from . import graphs, libraries, overview, regressions
from .contents import Contents
from .descriptions import describe
from .origin import Origin


def write(site: Path, contents: Contents, origin: Origin, suite: Path, address: str) -> None:
    names = dict.fromkeys(case.benchmark for case in contents.cases)
    descriptions = {name: describe(contents.listed[name], suite) for name in names}
    index = json.loads((site / "index.json").read_bytes())
    graphs.extend_index(index, contents, origin, descriptions)
    (site / "index.json").write_text(json.dumps(index, separators=(",", ":")))
    graphs.write(site)
    libraries.make_local(site)
    overview.write(site, contents, origin, descriptions)
    regressions.write_json(site, contents, index)
    regressions.write_feed(site, contents, origin, index["project"], address)
