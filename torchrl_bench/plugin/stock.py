"""The commands that use asv's own runner: `asv profile -o`, and stock `continuous`."""

import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv import runner
from asv.benchmarks import Benchmarks

from ..base import scratch, store
from ..base.errors import BenchError
from ..project import config, profiling
from ..suite import catalog, selection
from .asv_environments import SharedTorch, project_of, single
from .patching import wrap
from .spawner import Spawner

log = logging.getLogger(__name__)


def continuous(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    # A bad pattern fails here, before anything is installed.
    _selected(conf, args.bench)
    if args.launch_method:
        log.warning("--launch-method is ignored: memory figures depend on how processes start")
    # Its figures are unpaired, so they stay out of the history.
    with store.measuring(), scratch.folder() as folder:
        conf.results_dir = str(folder)
        return original(conf, args)


def profile(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    if args.revision:
        conf.history.repository.commit(args.revision)
    if not (args.output or args.gui):
        project, revision = project_of(conf), args.revision or "HEAD"
        project.environment, project.listed_on = single(conf, args.env_spec), (revision, revision)
        return profiling.show(
            project.workbench(), revision, [args.benchmark], Path(profiling.FOLDER)
        )
    try:
        with store.measuring():
            return original(conf, args)
    except StopIteration:
        raise BenchError(
            "Name the commit to profile. Without one, asv takes only an environment of its own "
            "Python version."
        ) from None


def _selected(conf: Any, regex: str | list[str] | None, profile: str = "") -> list[catalog.Case]:
    if own := project_of(conf).own_suite:
        raise BenchError(f"This asv command cannot take {own.path}.")
    patterns = [regex] if isinstance(regex, str) else regex or []
    cases = catalog.load(config.suite(conf))
    return selection.select(cases, profile or project_of(conf).settings.profile, patterns)


def _discover(
    original: Callable[..., Any],
    conf: Any,
    repo: Any,
    environments: list[SharedTorch],
    commits: list[str],
    regex: str | list[str] | None = None,
    check: bool = False,
) -> Any:
    if check:
        return original(conf, repo, environments, commits, regex, check)
    # Listing imports no commit, so a commit that does not import is just a failed point.
    discovered = catalog.as_asv_discovers(config.suite(conf))
    # A single string comes from `asv profile`, which names one benchmark, of any profile.
    cases = _selected(conf, regex, "full" if isinstance(regex, str) else "")
    has_gpu = any(env.runtime.has_gpu for env in environments)
    cases = selection.runnable(cases, has_gpu)
    return _narrowed(Benchmarks(conf, discovered), cases)


def _narrowed(benchmarks: Any, cases: list[catalog.Case]) -> Any:
    narrowed = benchmarks.filter_out(set(benchmarks) - {case.benchmark for case in cases})
    for name, group in itertools.groupby(cases, lambda case: case.benchmark):
        if benchmarks[name]["params"]:
            narrowed.benchmark_selection[name] = [case.index for case in group]
    return narrowed


def install() -> None:
    wrap(Benchmarks, "discover", _discover)
    runner.get_spawner = lambda env, benchmark_dir, launch_method: Spawner(env, benchmark_dir)
