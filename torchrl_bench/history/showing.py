"""Finds the stored results of some commits, and prints them as a table."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..base import table
from ..base.errors import BenchError, did_you_mean
from ..phrases import amounts
from ..stats.decision import Verdict
from ..suite.catalog import Case, Judged
from . import results_folder, steps
from .result_file import ResultFile
from .steps import Policy
from .stored import LABEL, Series
from .timeline import Timeline

_MOST_COLUMNS = 6


class NothingToShow(BenchError):
    pass


def is_paired(file: ResultFile) -> bool:
    return LABEL.items() <= file.params.items()


def series_for(
    folder: Path, cases: Sequence[Case], machine: str | None, own_machine: str
) -> Series:
    """This machine's newest series of these cases, or else the fullest. Paired ones come first."""
    found: dict[tuple[str, str], list[ResultFile]] = defaultdict(list)
    for file in results_folder.read(folder):
        found[file.params["machine"], file.env_name].append(file)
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
        return is_own, count > 0, is_paired(files[0]), started if is_own else count

    name, environment = max(found, key=rank)
    return Series(folder / name, environment)


def lines(
    files: Sequence[ResultFile], cases: Sequence[Case], timeline: Timeline, policy: Policy
) -> list[str]:
    """A row for each time or size, and a column for each of the newest files, oldest first."""
    shown, rows, verdicts = files[-_MOST_COLUMNS:], [], []
    paired = is_paired(shown[-1])
    for case in (case for case in cases if case.judged is Judged.SAMPLED):
        # Unpaired figures carry the machine's drift, which would pass for steps.
        found = steps.find(case, shown, policy) if paired else []
        marks = {step.after: f" {_percent(step)}" for step in found}
        verdicts += [step.verdict for step in found]
        cells = [_figure(case, file) + marks.get(file.commit, "") for file in shown]
        if set(cells) != {"-"}:
            newest = shown[-1].point(case)
            work = amounts.throughput(newest and newest.value, case)
            rows.append([*cells, case.name + f"   {work}" * bool(work)])
    if not rows:
        raise NothingToShow(
            "These commits have no time or size of these cases. `run` measures them."
        )
    params, header = shown[-1].params, [timeline.commits[file.commit].label for file in shown]
    told = [
        f"{params['machine']}: torch {params.get('torch')}, python {params['python']}, "
        f"cpu {params.get('cpu')}",
        *table.aligned([[*header, "case"], *rows]),
    ]
    if not paired:
        told.append("These figures are unpaired, so no change is marked.")
    elif len(shown) > 1:
        told.append(
            f"{verdicts.count(Verdict.SLOWER)} slower, {verdicts.count(Verdict.FASTER)} faster. "
            "A percentage marks a change beyond both the threshold and the noise."
        )
    older = len(files) - len(shown)
    return told + [f"{older} older commits are left out. Name them in a range."] * bool(older)


def _figure(case: Case, file: ResultFile) -> str:
    point = file.point(case)
    return (amounts.figure(point.value, case) or "failed") if point else "-"


def _percent(step: steps.Step) -> str:
    ratio = 1 / step.interval.ratio if step.case.rate else step.interval.ratio
    return f"({ratio - 1:+.0%})"
