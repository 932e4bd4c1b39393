"""Takes the figures that need no pair, such as counts and memory, on one side."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...process.launcher import Launcher
from ...process.processes import ProcessFailure
from ...suite.catalog import Case
from ...worker.running import paired_case
from ...worker.running.paired_case import Options, Skip

PROCESSES_FOR_MEMORY = 3


@dataclass
class Taken:
    samples: list[float] = field(default_factory=list)
    """One for each process."""
    skip: Skip | None = None
    error: str = ""


def take(launcher: Launcher, cases: Sequence[Case]) -> dict[Case, float | None] | Skip:
    """The figures of `cases`, which are all of one workload. Raises ProcessFailure."""
    suite, ids = str(launcher.host.suite), [case.asv_id for case in cases]
    timeout = max(case.timeout for case in cases)
    with launcher.worker(cases[0].cuda) as worker:
        answer = worker.call(paired_case.setup, suite, ids[0], Options(), timeout=timeout)
        if isinstance(answer, Skip):
            return answer
        try:
            values = worker.call(paired_case.figures, suite, ids, timeout=timeout)
        except ProcessFailure as failure:
            if skip := paired_case.skip_in(str(failure)):
                return skip
            raise
    return dict(zip(cases, values, strict=True))


def add(launcher: Launcher, cases: Sequence[Case], found: dict[Case, Taken]) -> None:
    """Adds one process's figures of a workload, or its skip or its error."""
    try:
        values = take(launcher, cases)
    except ProcessFailure as failure:
        for case in cases:
            found[case].error = str(failure)
        return
    for case in cases:
        if isinstance(values, Skip):
            found[case].skip = values
        elif (value := values[case]) is not None:
            found[case].samples.append(value)
