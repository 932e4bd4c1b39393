"""`asv publish`: builds the site aside, and swaps it in only when it is whole."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.commands.preview import Preview
from asv.commands.publish import Publish
from asv.machine import Machine

from ..base import store
from ..base.errors import BenchError
from ..history.result_file import ResultFile
from ..history.stored import RAW_LABEL
from ..project import config
from ..site import libraries
from ..site.overview import Overview
from ..suite import catalog
from .environment import project_of
from .patching import wrap

log = logging.getLogger(__name__)


def _publish(original: Callable[..., Any], conf: Any, **options: Any) -> None:
    overview = Overview(_checked_results(conf), catalog.load(config.suite(conf)))
    site = Path(conf.html_dir).resolve()
    site.mkdir(parents=True, exist_ok=True)
    if _generated(site) and not any((site / name).exists() for name in ("asv.js", ".partial")):
        raise BenchError(f"{site} holds files that are no asv site. Empty it, or choose another.")
    with store.locked(f"site-{store.key(str(site))}", f"publishing {site}"):
        _replace_site(original, conf, options, overview, site)


def _replace_site(
    original: Callable[..., Any], conf: Any, options: dict[str, Any], overview: Overview, site: Path
) -> None:
    # Inside the site, which may be a mount of its own, so that the swap only renames.
    scratch = site / ".partial"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        new = scratch / "new"
        conf.html_dir = str(new)
        original(conf, **options)
        axes = {name: entry["param_names"] for name, entry in Benchmarks.load(conf).items()}
        repo = conf.history.repository
        overview.write(new, repo, conf.branches[0], conf.show_commit_url, axes)
        libraries.make_local(new)
        _swap(site, new, scratch / "old")
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    conf.html_dir = str(site)


def _generated(site: Path) -> list[Path]:
    return [e for e in site.iterdir() if not e.name.startswith(".") and e.name != "CNAME"]


def _swap(site: Path, new: Path, old: Path) -> None:
    old.mkdir()
    moves = [(entry, old / entry.name) for entry in _generated(site)]
    moves += [(entry, site / entry.name) for entry in new.iterdir()]
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


def _checked_results(conf: Any) -> Iterator[ResultFile]:
    """asv would leave an unreadable file out of the site and exit 0."""
    files = sorted(Path(conf.results_dir).glob("*/*-*.json"))
    if not files:
        raise BenchError(f"{conf.results_dir} has no results. Measure some: `torchrl-bench run`.")
    for file in files:
        result = ResultFile.read(file)
        try:
            machine = util.load_json(str(file.with_name("machine.json")), Machine.api_version)
        except (util.UserError, OSError) as error:
            raise BenchError(f"{error}\nRestore it from git, or remove those results.") from None
        if machine.get("machine") != result.params.get("machine"):
            raise BenchError(f"{file} is of another machine than its folder. Move it back.")
        yield result


def _known_results(original: Callable[..., Any], conf: Any, *args: Any) -> Iterator[Any]:
    """asv crashes on results of a commit that a rebase has removed."""
    known = set(conf.history.repository.git("rev-list", "--all").split())
    for result in original(conf, *args):
        if result.commit_hash in known:
            result.params.update(RAW_LABEL | result.params)
            yield result
        elif hint := conf.history.repository.shallow_hint():
            raise BenchError(
                f"{result.commit_hash[:8]} has results, and is not in the clone.{hint}"
            )
        else:
            log.warning("Left out %s: no branch or tag holds it", result.commit_hash[:8])


def _preview(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    if not Path(conf.html_dir, "index.html").exists():
        log.info("There is no site yet; publishing it")
        project = project_of(conf)
        project.fetch = False
        _ = project.history
        Publish.run(conf)
    return original(conf, **options)


def install() -> None:
    wrap(Preview, "run", _preview)
    wrap(Publish, "run", _publish)
    wrap(Publish, "iter_results", _known_results)
