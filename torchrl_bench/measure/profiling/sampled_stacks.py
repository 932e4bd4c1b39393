"""Takes samples of a case's call stacks, and adds them up."""

from collections.abc import Iterable
from dataclasses import replace

from ...process.processes import ProcessFailure
from ...suite.catalog import Case
from ...worker.profiling import stack_sampling
from ...worker.profiling.line_times import Step, Trace
from ...worker.profiling.rows import Row, Stacks
from ...worker.profiling.stack_sampling import Sample, Samples
from ...worker.running import paired_case
from ..sides.process_pair import Side, Sides, set_up

_MOST_CALLS = 1_000_000


def take(case: Case, sides: Sides, seconds: float) -> dict[Side, Samples]:
    with set_up(case, sides, Side.HEAD, before=stack_sampling.install) as both:
        if not (both.warm or both.once):
            both.in_turn(paired_case.block, 1)
        most = 1 if case.kind.is_process or both.once else _MOST_CALLS
        found = both.in_turn(stack_sampling.record, seconds, most)
    if problems := [*both.errors.values(), *(skip.reason for skip in both.skips.values())]:
        raise ProcessFailure(problems[0])
    return found


def as_trace(taken: Iterable[Sample], calls: int) -> Trace:
    steps, found = Trace(), dict[tuple[int, str, int], int]()
    for sample in taken:
        index = -1
        for function, line, source in sample.stack:
            if (path := (index, function.key, line)) not in found:
                found[path] = len(steps)
                steps.append(Step(index, replace(function, line=line, source=source), 0))
            index = found[path]
        if sample.stack:
            steps[index] = steps[index]._replace(
                native=steps[index].native + sample.seconds / calls
            )
    return steps


def stacks(taken: Iterable[Sample], calls: int) -> Stacks:
    """Seconds per call by call stack, under a row for each thread. The caller's waits count too."""
    found: Stacks = {}
    for sample in taken:
        stack: tuple[str, ...] = ()
        for row in Row(sample.thread, sample.thread), *(place.function for place in sample.stack):
            stack += (row.key,)
            found.setdefault(stack, replace(row))
        found[stack].own += (sample.seconds + sample.waiting) / calls
    return found
