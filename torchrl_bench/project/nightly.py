"""Describes the open steps of this machine's history, and bisects the newly measured ones."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BenchError
from ..bisect import report
from ..bisect.run import bisect
from ..bisect.tensordict import TensordictBench
from ..github.issue import Notice
from ..history import results_folder, showing, steps
from ..history.steps import Step
from ..history.timeline import Commit, Timeline
from ..measure import engine
from ..measure.workbench import Workbench
from ..process.processes import ProcessFailure
from ..repo.git import Repository
from ..site.origin import Origin
from ..stats.decision import Verdict
from ..suite.catalog import Judged
from .project import Project

log = logging.getLogger(__name__)


def notices(project: Project, most_bisections: int) -> Iterator[list[Notice]]:
    """Yields all notices, the largest harm first, and again after each bisection.

    A job that runs out of time thus keeps what it found.
    """
    timeline = Timeline(project.history.repository, project.branches[0])
    origin = Origin(timeline, project.history.name is None, project.conf.show_commit_url, ())
    own, others = _open_steps(project, timeline)
    found, to_bisect = [], dict[tuple[str, str], tuple[Step, Notice]]()
    status = "status", "--porcelain", "--ignored", "-uall", "--", project.conf.results_dir
    uncommitted = Repository(Path.cwd()).ask(*status)

    def moves_of(step: Step) -> dict[str, str]:
        return timeline.commits[step.after].moves_from(timeline.commits[step.before])

    for finding, step in ((f, rise.source) for f in steps.as_findings(own) for rise in f.rises):
        moves = moves_of(step)
        seen = [
            o.after for o in others if step.overlaps(o, timeline) and moves.keys() & moves_of(o)
        ]
        # Series meet a new torch at different commits, so its version identifies the step.
        seen += [moves["torch"].partition("→ ")[2]] if moves.keys() == {"torch"} else []
        text = "\n".join(origin.describe(step, project.machine_name))
        title = finding.title(timeline.commits[step.after].label)
        found.append(
            Notice(case=step.case.name, commits=[step.after, *seen], text=text, finding=title)
        )
        is_new = not seen and (uncommitted is None or step.after[:8] in uncommitted)
        if is_new and step.case.judged is Judged.SAMPLED:
            to_bisect.setdefault((step.before, step.after), (step, found[-1]))
    yield found
    searches = [
        (step, notice, search)
        for step, notice in to_bisect.values()
        for search in _searches(project, *(timeline.commits[c] for c in (step.before, step.after)))
    ]
    for search in searches[:most_bisections]:
        _bisect(*search)
        yield found


class _Search(NamedTuple):
    package: str
    bench: Callable[[], Workbench]
    good: str
    bad: str


def _searches(project: Project, before: Commit, after: Commit) -> Iterator[_Search]:
    """The bisections that may find a step's commit. torch has none, as it cannot be built."""

    def bench(point: Commit) -> Workbench:
        today = project.workbench()
        environment = point.followed and project.environment.at(point.followed)
        return replace(today, builder=environment.builder(today.repo)) if environment else today

    old, new, own = before.followed, after.followed, project.environment.own_tensordict
    if old and new and old.tensordict != new.tensordict and own and own.path:
        history = Repository(own.path)
        yield _Search(
            "tensordict",
            lambda: TensordictBench.on(bench(before), history, before.hash),
            old.tensordict,
            new.tensordict,
        )
    if len(project.history.repository.first_parents(f"{before.hash}..{after.hash}")) > 1:
        yield _Search("TorchRL", lambda: bench(after), before.hash, after.hash)


def _open_steps(project: Project, timeline: Timeline) -> tuple[list[Step], list[Step]]:
    """The open steps of this series, and those of the machine's other paired series."""
    series, siblings = project.open_series(), defaultdict(list)
    for file in results_folder.read(series.folder.parent):
        is_own = file.params["machine"] == project.machine_name and showing.is_paired(file)
        if is_own and file.env_name != series.env_name:
            siblings[file.env_name].append(file)
    cases = engine.reported(project.cases("full", ()))
    own, *others = (
        [step for case in cases for step in steps.find(case, line, project.policy) if step.is_open]
        for line in map(timeline.main_line, [list(series.shown.values()), *siblings.values()])
    )
    return own, [step for found in others for step in found]


def _bisect(step: Step, notice: Notice, search: _Search) -> None:
    """Adds the commit behind a step, and that commit's causes, to the step's notice."""
    try:
        bench = search.bench()
        finding = bisect(bench, search.good, search.bad, [step.case], step.factor)
    except (BenchError, ProcessFailure) as error:
        log.warning("%s could not be bisected: %s", step.case.name, error)
        return
    if largest := finding.largest(Verdict.SLOWER):
        notice.commits.append(largest.candidate.commit)
        # An issue has little room for each step, so the one that matters comes first.
        finding = replace(finding, steps=sorted(finding.steps, key=lambda s: s is not largest))
    told = report.lines(finding, bench.repo, step.factor, Verdict.SLOWER)
    title = "Bisected:" if search.package == "TorchRL" else f"Bisected in {search.package}:"
    notice.text = "\n".join([notice.text, "", title, *(line[:200] for line in told)])
