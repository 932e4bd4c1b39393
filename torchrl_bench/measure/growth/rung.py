"""Both sides of a case at one size: their exact counts, and one short look at their times."""

import math
import statistics
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from ...process.processes import ProcessFailure
from ...suite.catalog import Case
from ...worker.running import paired_case, work_counts
from ...worker.running.work_counts import Counted
from ..pairs.pair import BLOCK_SECONDS
from ..sides import cap
from ..sides.process_pair import ProcessPair, Side, Sides

_TIMED_SECONDS = 0.02


@dataclass(frozen=True)
class Rung:
    counted: dict[Side, Counted] = field(default_factory=dict)
    call_seconds: dict[Side, float] = field(default_factory=dict)
    errors: dict[Side, str] = field(default_factory=dict)
    """The error, or the reason for a skip."""

    @property
    def has_counts(self) -> bool:
        return not self.errors and all(found.call for found in self.counted.values())


def take(
    case: Case,
    sides: Sides,
    first: Side,
    changed: Mapping[str, Sequence[int]],
    counts: bool = True,
    is_full: bool = False,
) -> Rung:
    """Counts and times both sides. `is_full` takes the peak and heaviest line, and no times."""
    both, counted = ProcessPair(case), {}
    with ExitStack() as stack:
        for side in first, first.other:
            try:
                both.workers[side] = stack.enter_context(sides[side].worker(case.cuda))
            except ProcessFailure as failure:
                return Rung(errors=dict.fromkeys(Side, str(failure)))
            stack.enter_context(cap.holding(both.workers[side], case.cuda))
        for side in list(both.workers):
            request = work_counts.Request(
                *(str(sides[side].subject.path), str(sides[side].host.suite), case.asv_id),
                *(not case.needs_whole_machine, counts),
                *(changed if side is Side.HEAD else {}, is_full),
            )
            for answer in both._ask([side], work_counts.take, (request,)).values():
                if isinstance(answer, paired_case.Skip):
                    both.skips[side] = answer
                    del both.workers[side]
                else:
                    counted[side] = answer
        fixed = max((found.number for found in counted.values()), default=0)
        seconds = _times(both, fixed) if both.whole and not is_full else {}
        if not case.kind.shares_workload:
            both.in_turn(paired_case.tear_down)
    errors = both.errors | {side: skip.reason for side, skip in both.skips.items()}
    # Some code cannot run under the counter, and its time can still be compared.
    if counts and not is_full and not all(map(cap.exceeded, both.errors.values())):
        return take(case, sides, first, changed, counts=False)
    return Rung(counted, seconds, errors)


def _times(both: ProcessPair, fixed_number: int) -> dict[Side, float]:
    blocks = [both.in_turn(paired_case.block, fixed_number or 1)]
    call = max([1e-7, *(reading.seconds for reading in blocks[0].values())])
    number = fixed_number or math.ceil(BLOCK_SECONDS / call)
    count = min(round(_TIMED_SECONDS / BLOCK_SECONDS), int(2 * _TIMED_SECONDS / (number * call)))
    blocks += [both.in_turn(paired_case.block, number) for _ in range(count)]
    if not both.whole:
        return {}
    # Ratios divide by these, and a coarse clock can read zero.
    return {s: max(1e-9, statistics.median(block[s].seconds for block in blocks)) for s in Side}
