"""Finds the stored results of some commits, and prints them as a table."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..base import table
from ..base.errors import BenchError, did_you_mean
from ..phrases import amounts
from ..stats.decision import Verdict
from ..suite.catalog import Case, Judged
from ..worker.standalone.list_cases import REVISED
from . import results_folder, steps
from .result_file import ResultFile
from .steps import Policy
from .stored import LABEL, Series
from .timeline import Timeline

log = logging.getLogger(__name__)

_MOST_COLUMNS = 6


class NothingToShow(BenchError):
    pass


def is_paired(file: ResultFile) -> bool:
    return LABEL.items() <= file.params.items()


def series_for(
    folder: Path, cases: Sequence[Case], machine: str | None, own_machine: str, commit: str = ""
) -> Series:
    """The series to show: this machine's newest with these cases, or else the fullest one.

    It prefers a series that has `commit`, and a paired one to a raw one.
    """
    found = results_folder.by_series(results_folder.read(folder))
    if not found:
        raise BenchError(f"{folder} holds no results. `torchrl-bench run` measures some.")
    machines = sorted({name for name, _ in found})
    if machine and machine not in machines:
        known = did_you_mean(machine, machines) or f" It has those of {', '.join(machines)}."
        raise BenchError(f"{folder} has no results of the machine {machine!r}.{known}")

    def rank(key: tuple[str, str]) -> tuple[int, ...]:
        files, is_own = found[key], key[0] == (machine or own_machine)
        count = sum(file.point(case) is not None for file in files for case in cases)
        started = max((row.started_at or 0 for f in files for row in f.rows.values()), default=0)
        has_commit = any(file.torchrl == commit for file in files)
        return is_own, count > 0, is_paired(files[0]), has_commit, started if is_own else count

    ranks = {key: rank(key) for key in found}
    name, environment = best = max(found, key=ranks.__getitem__)
    if any(key != best and key[0] == name and ranks[key][:3] == ranks[best][:3] for key in found):
        log.info("Of the series of %s, this is %s", name, environment)
    return Series(folder / name, environment)


def as_stored(folder: Path, cases: list[Case]) -> list[Case]:
    """Gives a case its earlier version, if only an earlier release of the tool measured it."""
    if not any(case.version.endswith(REVISED) for case in cases):
        return cases
    files = results_folder.read(folder)
    stored = {(name, row.version) for file in files for name, row in file.rows.items()}
    earlier = {
        case: replace(case, version=version)
        for case in cases
        if (case.benchmark, case.version) not in stored
        and (case.benchmark, version := case.version.removesuffix(REVISED)) in stored
    }
    if earlier:
        log.warning(
            "An earlier release of torchrl-bench measured these in another way, so `run` will "
            "start their histories again: %s",
            ", ".join(dict.fromkeys(case.benchmark for case in earlier)),
        )
    return [earlier.get(case, case) for case in cases]


def lines(
    series: Series,
    files: Sequence[ResultFile],
    cases: Sequence[Case],
    timeline: Timeline,
    policy: Policy,
) -> list[str]:
    """The table for some `files` of a series: each time and size, and the steps that end there."""
    cases = [c for c in cases if c.judged is Judged.SAMPLED and any(f.point(c) for f in files)]
    if not cases:
        raise NothingToShow(
            "These commits have no time or size of these cases. `run` measures them."
        )
    paired = is_paired(files[-1])
    # Unpaired figures carry the machine's drift, which would pass for steps.
    found = _steps(series, files, cases, timeline, policy) if paired else []
    shown = _columns(files, found)
    header = [timeline.commits[file.commit].label for file in shown]
    previous = {new.commit: old.commit for old, new in itertools.pairwise(shown)}
    marks = {}
    for step in found:
        since = f" since {timeline.commits[step.before].label}"
        mark = f" ({_percent(step)}{since * (previous.get(step.after) != step.before)})"
        marks[step.case, step.after] = mark
    rows = []
    for case in cases:
        cells = [_figure(case, file) + marks.pop((case, file.commit), "") for file in shown]
        newest = shown[-1].point(case)
        work = amounts.throughput(newest and newest.value, case)
        rows.append([*cells, case.name + f"   {work}" * bool(work)])
    params = shown[-1].params
    told = [
        f"{params['machine']}: torch {params.get('torch')}, python {params['python']}, "
        f"cpu {params.get('cpu')}",
        *table.aligned([[*header, "case"], *rows]),
    ]
    if len(shown) < len(files):
        told.append(
            f"The table has {len(shown)} of the {len(files)} commits. `export --csv` has all."
            + " The other commits have these steps:" * bool(marks)
        )
        told += table.aligned(
            [[timeline.commits[at].label + mark, case.name] for (case, at), mark in marks.items()]
        )
    if not paired:
        return [*told, "These figures are unpaired, so no change is marked."]
    if found or len(files) > 1:
        slower = sum(step.verdict is Verdict.SLOWER for step in found)
        told.append(
            f"Steps: {slower} slower, {len(found) - slower} faster. "
            "A percentage marks a change beyond both the threshold and the noise."
        )
    return told


def _steps(
    series: Series,
    files: Sequence[ResultFile],
    cases: Sequence[Case],
    timeline: Timeline,
    policy: Policy,
) -> list[steps.Step]:
    """The steps that end in `files`, sought on the main line as on the site, then on branches."""
    found, left, every = [], list(files), series.shown.values()
    line = timeline.main_line(every)
    while True:
        here = {file.commit for file in line} & {file.commit for file in left}
        found += [s for case in cases for s in steps.find(case, line, policy) if s.after in here]
        if not (left := [file for file in left if file.commit not in here]):
            return found
        line = timeline.line_to(left[-1], every)


def _columns(files: Sequence[ResultFile], found: Sequence[steps.Step]) -> list[ResultFile]:
    """The commits to show: the two ends, then those around the largest steps, then the newest."""
    by_commit = {file.commit: file for file in files}
    largest = sorted(found, key=lambda step: -abs(steps.as_rise(step).harm))
    wanted = [
        *(files[0].commit, files[-1].commit),
        *(commit for step in largest for commit in (step.after, step.before)),
        *reversed(by_commit),
    ]
    kept = list(dict.fromkeys(filter(by_commit.__contains__, wanted)))[:_MOST_COLUMNS]
    return [file for file in files if file.commit in kept]


def _figure(case: Case, file: ResultFile) -> str:
    point = file.point(case)
    return (amounts.figure(point.value, case) or "failed") if point else "-"


def _percent(step: steps.Step) -> str:
    ratio = step.interval.ratio
    return f"{(1 / ratio if step.case.rate else ratio) - 1:+.0%}" if ratio < math.inf else "from 0"
