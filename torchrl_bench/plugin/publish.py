"""`asv publish`, `asv preview` and `asv gh-pages`."""

import itertools
import logging
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.commands import publish as asv_publish
from asv.graph import GraphSet
from asv.plugins import github
from asv.plugins.regressions import Regressions
from asv.plugins.summarygrid import SummaryGrid
from asv.plugins.summarylist import SummaryList

from ..base import store
from ..base.errors import BenchError
from ..history import ranges, results_folder
from ..history.timeline import Timeline
from ..project import Project
from ..project.own_suite import OwnSuite
from ..site import folder, graphs, pages, regressions
from ..site.contents import Contents
from ..site.origin import Origin
from ..suite import catalog
from . import thumbnails  # noqa: F401  (asv finds its publishers among the imported classes)
from .asv_environments import project_of
from .patching import wrap
from .repository import Clone

log = logging.getLogger(__name__)

_RESULTS_ID = "results-id.txt"
"""A file in the site that identifies the results it shows, without naming a local path."""


# The class keeps asv's name, because asv lists its commands by class name.
class Publish(asv_publish.Publish):
    @classmethod
    def run(cls, conf: Any, range_spec: str | None = None) -> None:
        project, site = project_of(conf), Path(conf.html_dir).resolve()
        contents = conf.site_contents = _contents(project, range_spec)
        own, is_releases = project.own_suite, project.history.name is None
        origin = Origin(contents.timeline, is_releases, conf.show_commit_url, _options(own))
        with folder.replacing(site) as new:
            conf.html_dir, conf.dvcs = str(new), Clone.dvcs
            super().run(conf, range_spec, pull=False)
            suite = own.path if own else project.suite
            pages.write(new, contents, origin, suite, regressions.public_address(site))
            (new / _RESULTS_ID).write_text(_results_id(project))
        conf.html_dir = str(site)

    @staticmethod
    def iter_results(conf: Any, repo: Any, range_spec: str | None = None) -> Iterator[Any]:
        """Yields each result with its series' labels, except for commits that a rebase removed."""
        labels = {
            (one.machine, one.files[-1].env_name): one.labels for one in conf.site_contents.series
        }
        # Show only a commit's last point: asv's graphs would show the mean of all its points.
        hidden = {
            (one.machine, earlier.name)
            for one in conf.site_contents.series
            for earlier, later in itertools.pairwise(one.files)
            if earlier.torchrl == later.torchrl
        }
        for result in asv_publish.Publish.iter_results(conf, repo, range_spec):
            if Path(result._filename).parts in hidden:
                continue
            if result.commit_hash in conf.site_contents.timeline.commits:
                own = labels[result.params["machine"], result.env_name]
                result.params.clear()
                result.params.update(own)
                yield result
            elif hint := conf.history.repository.shallow_hint():
                raise BenchError(
                    f"{result.commit_hash[:8]} has results, and is not in the clone.{hint}"
                )
            else:
                log.warning("Left out %s: no branch or tag holds it", result.commit_hash[:8])


def _contents(project: Project, range_spec: str | None) -> Contents:
    repo, results = project.history.repository, Path(project.conf.results_dir)
    files = results_folder.read(results)
    if not files:
        raise BenchError(f"{results} has no results. Measure some: `torchrl-bench run`.")
    if range_spec is not None:
        wanted = set(repo.first_parents(*ranges.words(range_spec)))
        files = [file for file in files if file.torchrl in wanted]
    return Contents(
        files,
        results_folder.benchmarks(results),
        () if project.own_suite else catalog.load(project.suite),
        Timeline(repo, project.branches[0]),
        project.policy,
        publisher=project.machine_name,
        results=results,
    )


def _results_id(project: Project) -> str:
    own = project.own_suite
    return store.key(project.history.name, own and own.name, project.settings.results)


def _options(own: OwnSuite | None) -> list[str]:
    """Names the suite without its folder, so that no local path is published."""
    if own and own.kind == "script":
        return ["--script", shlex.join([own.path.name, *own.arguments])]
    return ["--suite", own.path.name] if own else []


class _MeasuredBenchmarks:
    @staticmethod
    def load(conf: Any) -> dict[str, Any]:
        return graphs.measured_benchmarks(Benchmarks.load(conf), conf.site_contents)


def publish(_: Callable[..., Any], conf: Any, args: Any) -> None:
    conf.html_dir = args.html_dir or conf.html_dir
    Publish.run(conf, args.range)


def preview(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    conf.html_dir = args.html_dir or conf.html_dir
    project, site = project_of(conf), Path(conf.html_dir)
    project.fetch, settings, shown = False, project.settings, site / _RESULTS_ID
    if not (site / "index.html").exists():
        log.info("There is no site yet; publishing it")
        Publish.run(conf)
    elif (settings.repo or settings.results or project.own_suite) and not (
        shown.exists() and shown.read_text() == _results_id(project)
    ):
        log.info("%s is not the site of the results that were asked for; publishing that", site)
        Publish.run(conf)
    return original(conf, args)


def _gh_pages(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    if (repository := Path(conf.html_dir, ".git")).exists():
        raise BenchError(
            f"`asv gh-pages` would remove {repository}. Use `asv publish`, and commit the site in "
            "that repository."
        )
    return original(conf=conf, **options)


def install() -> None:
    github.Publish = Publish
    wrap(github.GithubPages, "run", _gh_pages)
    asv_publish.Benchmarks = _MeasuredBenchmarks
    # history/steps.py finds the steps, and our own pages replace these publishers' output.
    GraphSet.detect_steps = lambda *args, **options: None
    for publisher in SummaryGrid, SummaryList, Regressions:
        publisher.publish = lambda *args: None
