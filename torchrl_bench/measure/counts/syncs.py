"""Whether a rise in host synchronisations fails the gate.

It does if the call had none, or if loops add more than three. A loop is a call stack that
synchronises more than three times in one call, as it does for each step, item, env or agent.
A loop over two or three items shows in a second count, with every axis of the case larger.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...stats.decision import DEFAULT_FACTOR, Interval, Verdict
from ...suite.catalog import Case, Judged
from ...worker.profiling import profiles
from ..sides.process_pair import Side, Sides, set_up
from ..verdicts.tally import CaseResult

FEW = 3
"""Up to this many repeats count as fixed keys or networks. The suite's teams have four agents."""
CONSTANT = "the rise is constant, which does not fail the gate"
_TRIES = 2
_UNPLACED = "The places of its synchronisations could not be found, so they may be in a loop."


def is_counted_by(case: Case) -> bool:
    is_exact = case.judged is Judged.LIMIT and case.kind.shares_workload
    return is_exact and case.method == "track_host_syncs"


def factor_for(case: Case, factor: float) -> float:
    """The factor is 1 for host syncs, so that each one counts, unless the user has raised it."""
    return 1 if is_counted_by(case) and factor <= DEFAULT_FACTOR else factor


def blocks(base: Sequence[int], head: Sequence[int]) -> bool:
    """Whether the rise fails the gate. Each side has the number of syncs of each call stack.

    Only totals are compared, so a synchronisation that moves or is reworded adds nothing.
    """
    added = sum(head) - sum(base)
    in_loops = sum(n for n in head if n > FEW) - sum(n for n in base if n > FEW)
    return added > 0 and (not base or min(added, in_loops) > FEW)


def confirm(case: Case, seen: tuple[float, float], sides: Sides, first: Side) -> CaseResult | None:
    """The result for a rise that two pairs agree on, or an undecided one if no new pair ran.

    `seen` is the first pair's totals. Returns None if the count varies between pairs.
    """
    looks, error = [seen], ""
    for _ in range(_TRIES):
        with set_up(case, sides, first) as both:
            repeats = both.in_turn(profiles.host_sync_repeats)
        error = next(iter(both.errors.values()), error)
        if len(repeats) == len(Side):
            base, head = (repeats[side] for side in Side)
            if (totals := (sum(base), sum(head))) in looks and sum(head) > sum(base):
                result = _slower(case, base, head)
                return _at_larger_size(result, sides, first) if result.advisory else result
            looks.append(totals)
    if len(looks) > 1:
        return None
    return CaseResult(case, Verdict.UNDECIDED, note=f"{error}\n{_UNPLACED}".strip())


def _slower(case: Case, base: Sequence[int], head: Sequence[int]) -> CaseResult:
    before, after = sum(base), sum(head)
    interval = Interval(*[after / before] * 3) if before else None
    result = CaseResult(case, Verdict.SLOWER, interval, base=before, head=after)
    return result if blocks(base, head) else replace(result, advisory=CONSTANT)


def _at_larger_size(constant: CaseResult, sides: Sides, first: Side) -> CaseResult:
    """Counts a rise that looks constant again at a larger size. It fails the gate if it grows."""
    larger = constant.case
    for axis in (axis for axis in larger.axes if axis.real > axis.own):
        larger = larger.at(axis.name, min(axis.real, max(FEW + 1, 2 * axis.own)))
    if not larger.size:
        return constant
    for _ in range(_TRIES):
        with set_up(larger, sides, first) as both:
            repeats = both.in_turn(profiles.host_sync_repeats)
        if len(repeats) == len(Side):
            break
    else:
        note = f"{larger.name} did not run, so the rise may still grow with the input's size."
        if both.errors.keys() == {Side.HEAD}:
            return replace(constant, advisory="", note=f"{both.errors[Side.HEAD]}\n{note}")
        return constant.noting(note)
    base, head = (repeats[side] for side in Side)
    if not (
        blocks(base, head) and sum(head) - sum(base) > (constant.head or 0) - (constant.base or 0)
    ):
        return constant
    note = f"The rise grows with the size: from {sum(base)} to {sum(head)} in {larger.name}."
    return replace(constant, advisory="", note=note)


def without_places(sampled: CaseResult, failed: CaseResult) -> CaseResult:
    """Fails a rise that `confirm` could not locate, if the sampled pairs show it too."""
    rose = sampled.base is not None and sampled.head is not None and sampled.head > sampled.base
    if rose and sampled.verdict in (Verdict.SAME, Verdict.SLOWER):
        return replace(sampled, verdict=Verdict.SLOWER, note=failed.note)
    return sampled
