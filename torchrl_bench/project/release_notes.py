"""Lists the changes between two versions, and can measure whether TorchRL caused each of them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from ..base import store
from ..base.errors import BenchError
from ..environments import variant
from ..gate.attribution import Attributor, Effect
from ..history import ranges, showing, whose
from ..history.result_file import ResultFile
from ..history.stored import Series
from ..history.timeline import Timeline
from ..history.whose import Share, Split, Splits
from ..measure import engine
from ..measure.sides.process_pair import Side
from ..measure.verdicts.sequential import Effort
from ..measure.workbench import Workbench
from ..site import notes
from ..site.origin import Origin
from ..stats.decision import DEFAULT_FACTOR
from ..suite.catalog import Case, Judged
from . import variants
from .project import Project

log = logging.getLogger(__name__)

_NO_PACKAGES = ("python", "cpu", "gpu", "driver")
_AT_ONCE = 20
"""The cases in a batch. Each batch is stored when it ends, so an interrupted command resumes."""


def lines(
    project: Project, series: Series, cases: Sequence[Case], text: str, measures: bool
) -> list[str]:
    repo, (old, new, _) = project.history.repository, ranges.ends(text, None)
    if old == text:
        raise BenchError("Release notes compare two versions. Name them as OLD..NEW.")
    timeline = Timeline(repo, project.branches[0])
    files = timeline.ordered(series.shown.values())
    before, after = (_file(series, files, name, repo.commit(name)) for name in (old, new or "HEAD"))
    if timeline.commits[before.commit].position >= timeline.commits[after.commit].position:
        raise BenchError(f"{text!r} holds no commit. In OLD..NEW, the older one comes first.")
    origin = Origin(timeline, project.history.name is None, project.conf.show_commit_url, ())
    splits = Splits(series.folder, series.env_name)

    # A plain count is left out, since neither a rise nor a fall is known to be better.
    judged = [case for case in cases if case.judged is not Judged.EVIDENCE]

    def found() -> notes.Notes:
        return notes.find(files, before, after, judged, timeline, project.policy, splits)

    if measures and (unknown := [e.case for e in found().entries if e.whose.open_to]):
        if not series.env_name.startswith(f"{project.environment.name}-paired-"):
            raise BenchError(
                f"These results are of {series.env_name}, and the present settings give "
                f"{project.environment.name}. --measure needs the settings that `run` had."
            )
        _measure(project, before, after, unknown, splits)
    return notes.as_markdown(found(), origin)


def _file(series: Series, files: Sequence[ResultFile], name: str, commit: str) -> ResultFile:
    """A commit's result file. If it was measured with several dependencies, the newest counts."""
    file = {file.torchrl: file for file in files}.get(commit)
    if not (file and showing.is_paired(file)):
        raise BenchError(
            f"{series.folder} has no paired results for {name}. `torchrl-bench run '{name}^!'` "
            "measures them, and --machine takes another machine's."
        )
    return file


def _workbench(project: Project, before: ResultFile, after: ResultFile) -> Workbench:
    """A workbench with the dependencies that each version was measured with, not today's choice."""
    if before.followed and after.followed:
        bench, at = project.workbench(), project.environment.at
        base, head = (at(side).builder(bench.repo) for side in (before.followed, after.followed))
        return replace(bench, builder=head, base_builder=base)
    moved = whose.differences(before, after)
    if fixed := [name for name in moved if name in _NO_PACKAGES or name.startswith("$")]:
        raise BenchError(
            f"The two versions were measured with another {fixed[0]}, which cannot be installed. "
            "Measure both again here, with `asv run`."
        )
    # What follows a + names the build, such as torch's for the CPU.
    pins = [[f"{n}=={pair[side].split('+')[0]}" for n, pair in moved.items()] for side in (0, 1)]
    old, new = (variant.parse(side, None, texts) for side, texts in zip(Side, pins, strict=True))
    return variants.workbench(project, old, new)


def _measure(
    project: Project, before: ResultFile, after: ResultFile, cases: Sequence[Case], splits: Splits
) -> None:
    bench, stored = _workbench(project, before, after), whose.differences(before, after)
    subjects = bench.subjects(before.torchrl, after.torchrl)
    cases = [replace(case, own_factor=project.policy.factor(case)) for case in cases]
    with store.measuring(), engine.start(bench, cases) as measuring:
        attributor = Attributor(bench, measuring, subjects, DEFAULT_FACTOR, Effort(), math.inf)
        for start in range(0, len(cases), _AT_ONCE):
            measuring.progress.say(f"Attributing changes: {start} of {len(cases)} cases are done")
            batch = cases[start : start + _AT_ONCE]
            found, obstacles = attributor.split(batch, "changed")
            for obstacle in obstacles:
                log.warning("%s", obstacle)
            splits.add(
                Split(
                    case=case.name,
                    version=case.version,
                    before=before.commit,
                    after=after.commit,
                    differences=stored,
                    machine=project.machine_name,
                    torchrl=_share(attribution.torchrl),
                    dependencies=_share(attribution.dependencies),
                )
                for case in batch
                if (attribution := found.get(case.name))
            )


def _share(effect: Effect) -> Share:
    ratio = round(effect.interval.ratio, 4) if effect.interval else None
    return Share(verdict=effect.verdict, ratio=ratio)
