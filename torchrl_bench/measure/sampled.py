"""Takes samples of a case's call stacks, and adds them up."""

from collections.abc import Iterable
from dataclasses import replace

from ..process.processes import ProcessFailure
from ..suite import kinds
from ..suite.catalog import Case
from ..worker import samples
from ..worker.rows import Profile, Row, Stacks
from ..worker.samples import Sample, Samples
from .process_pair import Side, Sides, set_up

_MOST_CALLS = 1_000_000
_NOT_THE_USERS = ("torch/", "tensordict/", "numpy/", "multiprocessing/", "concurrent/")


def take(case: Case, sides: Sides, seconds: float) -> dict[Side, Samples]:
    with set_up(case, sides, Side.HEAD, before=samples.install) as both:
        most = 1 if case.kind is kinds.PROGRAM else _MOST_CALLS
        found = both.in_turn(samples.record, seconds, most)
    if problems := [*both.errors.values(), *(skip.reason for skip in both.skips.values())]:
        raise ProcessFailure(problems[0])
    return found


def functions(taken: Iterable[Sample], calls: int) -> Profile:
    """The CPU time of one call."""
    rows: Profile = {}
    for sample in taken:
        for key, function in {place.function.key: place.function for place in sample.stack}.items():
            rows.setdefault(key, replace(function)).total += sample.seconds / calls
        rows[sample.stack[-1].function.key].own += sample.seconds / calls
    return rows


def lines(taken: Iterable[Sample], calls: int) -> Profile:
    """The same by the nearest line of TorchRL, or else of the user's code."""
    rows: Profile = {}
    for sample in taken:
        places = sample.stack[::-1]
        ours = (place for place in places if place.function.file.startswith("torchrl/"))
        users = (place for place in places if not place.function.file.startswith(_NOT_THE_USERS))
        function, line, source = next(ours, None) or next(users, places[0])
        row = rows.setdefault(f"{function.key}:{line}", replace(function, line=line, source=source))
        row.own += sample.seconds / calls
    return rows


def stacks(taken: Iterable[Sample], calls: int) -> Stacks:
    """Below a row for each thread. The calling thread's waits count too."""
    found: Stacks = {}
    for sample in taken:
        stack: tuple[str, ...] = ()
        for row in Row(sample.thread, sample.thread), *(place.function for place in sample.stack):
            stack += (row.key,)
            found.setdefault(stack, replace(row))
        found[stack].own += (sample.seconds + sample.waiting) / calls
    return found
