"""`asv publish` and `asv preview`."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv.commands import publish as asv_publish

from ..base.errors import BenchError
from ..history import results_folder
from ..history.stored import RAW_LABEL
from ..site import escaping, folder, libraries
from ..site.overview import Overview
from ..suite import catalog
from . import thumbnails  # noqa: F401  (asv finds its publishers among the imported classes)
from .environment import project_of
from .repository import Clone

log = logging.getLogger(__name__)


# It keeps asv's name for the class, by which asv lists its commands.
class Publish(asv_publish.Publish):
    @staticmethod
    def iter_results(conf: Any, repo: Any, range_spec: str | None = None) -> Iterator[Any]:
        """Leaves out the commits that a rebase has removed, on which asv crashes."""
        known = set(conf.history.repository.git("rev-list", "--all").split())
        for result in asv_publish.Publish.iter_results(conf, repo, range_spec):
            if result.commit_hash in known:
                result.params.update(RAW_LABEL | result.params)
                yield result
            elif hint := conf.history.repository.shallow_hint():
                raise BenchError(
                    f"{result.commit_hash[:8]} has results, and is not in the clone.{hint}"
                )
            else:
                log.warning("Left out %s: no branch or tag holds it", result.commit_hash[:8])


def publish(_: Callable[..., Any], conf: Any, args: Any) -> None:
    _write_site(conf, Path(args.html_dir or conf.html_dir).resolve(), args.range)


def preview(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    site = Path(args.html_dir or conf.html_dir).resolve()
    if not (site / "index.html").exists():
        log.info("There is no site yet; publishing it")
        project_of(conf).fetch = False
        _write_site(conf, site, None)
    return original(conf, args)


def _write_site(conf: Any, site: Path, range_spec: str | None) -> None:
    project = project_of(conf)
    repo, results = project.history.repository, Path(conf.results_dir)
    overview = Overview(results_folder.read(results), catalog.load(project.suite))
    if overview.is_empty:
        raise BenchError(f"{results} has no results. Measure some: `torchrl-bench run`.")
    axes = {name: entry.param_names for name, entry in results_folder.benchmarks(results).items()}
    with folder.replacing(site) as new:
        conf.html_dir, conf.dvcs = str(new), Clone.dvcs
        Publish.run(conf, range_spec, pull=False)
        overview.write(new, repo, conf.branches[0], conf.show_commit_url, axes)
        escaping.escape_names(new)
        libraries.make_local(new)
    conf.html_dir = str(site)
