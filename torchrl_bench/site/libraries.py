"""Replaces the CDN links of asv's pages with local copies from npm, where npm is present."""

import logging
import re
import shutil
import tarfile
from pathlib import Path

from ..base import scratch, shell, store
from ..base.errors import BenchError
from .graphs import PAGE

log = logging.getLogger(__name__)

# The file name in asv's link, then the npm package and its member that stand in for it.
_LIBRARIES = {
    "jquery-3.3.1.min.js": ("jquery@3.3.1", "dist/jquery.min.js"),
    "jquery.flot.min.js": ("flot@0.8.3", "jquery.flot.js"),
    "jquery.flot.time.min.js": ("flot@0.8.3", "jquery.flot.time.js"),
    "jquery.flot.selection.min.js": ("flot@0.8.3", "jquery.flot.selection.js"),
    "jquery.flot.categories.min.js": ("flot@0.8.3", "jquery.flot.categories.js"),
    "jquery.flot.orderBars.js": ("flot-orderbars@1.0.0", "js/jquery.flot.orderBars.js"),
    "bootstrap.min.js": ("bootstrap@3.1.1", "dist/js/bootstrap.min.js"),
    "bootstrap.min.css": ("bootstrap@3.1.1", "dist/css/bootstrap.min.css"),
}


def _download(into: Path) -> None:
    log.info("Fetching the site's script libraries with npm")
    for package in sorted({package for package, _ in _LIBRARIES.values()}):
        with scratch.folder() as folder:
            shell.run(
                *("npm", "pack", "--ignore-scripts", "--fetch-retries=0", "--fetch-timeout=20000"),
                package,
                cwd=folder,
                failure=f"npm could not fetch {package}.",
            )
            with tarfile.open(next(folder.glob("*.tgz"))) as archive:
                for name, (owner, member) in _LIBRARIES.items():
                    if owner == package and (content := archive.extractfile(f"package/{member}")):
                        (into / name).write_bytes(content.read())


def make_local(site: Path) -> None:
    try:
        libraries = store.folder("site-libraries", store.key(_LIBRARIES), _download)
    except BenchError as error:
        log.warning("The graphs will load their scripts from CDNs. %s", str(error).splitlines()[0])
        return
    shutil.copytree(libraries, site / "lib")
    page = (site / PAGE).read_text(encoding="utf-8")
    for name in _LIBRARIES:
        link = rf'"https://[^"]*/{re.escape(name)}" integrity="[^"]*" crossorigin="anonymous"'
        page = re.sub(link, f'"lib/{name}"', page)
    (site / PAGE).write_text(page, encoding="utf-8")
