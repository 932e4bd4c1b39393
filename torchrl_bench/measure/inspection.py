"""What needs no sampling: a workload's counts and outputs, taken in fresh processes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..stats.decision import Interval, Verdict
from ..suite.catalog import Case, Judged
from . import outputs, pair, tally
from .outputs import Outputs
from .pair import Pair, Side, Sides
from .tally import CaseResult, Count


@dataclass(frozen=True)
class Inspection:
    """Of one workload. Each case has one pair, or two if the first showed a difference."""

    pairs: dict[Case, list[Pair]]
    output_difference: str = ""

    def counts(self) -> tuple[Count, ...]:
        return tuple(
            Count(case.method, case.unit, first.values[Side.BASE], first.values[Side.HEAD])
            for case, (first, *_) in self.pairs.items()
            if len(first.values) == len(Side)
        )


def _look(
    cases: Sequence[Case], sides: Sides, first: Side, with_outputs: bool
) -> tuple[dict[Case, Pair], dict[Side, Outputs]]:
    with pair.set_up(cases[0], sides, first) as duo:
        suite, ids = str(sides[first].host.suite), [case.asv_id for case in cases]
        figures = duo.in_turn("inside.paired_case.figures", suite, ids)
        errors, arrays = dict(duo.errors), dict[Side, Outputs]()
        if with_outputs and duo.whole:
            for side in duo.in_turn("inside.outputs.save", "outputs.npz"):
                with np.load(duo.workers[side].scratch / "outputs.npz") as saved:
                    arrays[side] = dict(saved)

    def values(index: int) -> dict[Side, Any]:
        found = {s: row[index] for s, row in figures.items() if isinstance(row[index], int | float)}
        return {side: value for side, value in found.items() if not np.isnan(value)}

    pairs = {c: Pair(values(i), duo.skips, errors, floor=c.floor) for i, c in enumerate(cases)}
    return pairs, arrays


def inspect(
    cases: Sequence[Case], sides: Sides, first: Side, factor: float, with_outputs: bool = True
) -> Inspection:
    """`cases` are the figures of one workload."""
    pairs, arrays = _look(cases, sides, first, with_outputs)
    differing = _differences(arrays)
    judged = [case for case in cases if case.judged is not Judged.EVIDENCE]
    changed = any(_compare(case, pairs[case], factor) is not Verdict.SAME for case in judged)
    if not (changed or differing or pairs[cases[0]].errors) or pairs[cases[0]].skips:
        return Inspection({case: [pairs[case]] for case in cases})
    # Only what a second process repeats is the commit's doing.
    again, arrays_again = _look(cases, sides, first.other, bool(differing))
    steady = bool(_differences(arrays_again)) and outputs.repeat(
        arrays[Side.BASE], arrays_again[Side.BASE]
    )
    both = {case: [pairs[case], again[case]] for case in cases}
    return Inspection(both, outputs.describe(differing) if steady else "")


def _differences(arrays: dict[Side, Outputs]) -> dict[str, str]:
    whole = len(arrays) == len(Side)
    return outputs.differences(arrays[Side.BASE], arrays[Side.HEAD]) if whole else {}


def _interval(found: Pair) -> Interval | None:
    ratio = found.ratio
    return None if ratio is None else Interval(ratio, ratio, ratio)


def _compare(case: Case, found: Pair, factor: float) -> Verdict:
    if len(found.values) < len(Side):
        return Verdict.UNDECIDED
    base, head = found.values[Side.BASE], found.values[Side.HEAD]
    if case.judged is Judged.EXACT and (interval := _interval(found)):
        return interval.verdict(factor)
    return Verdict.SLOWER if head > base else Verdict.FASTER if head < base else Verdict.SAME


def judge(case: Case, inspection: Inspection, factor: float) -> CaseResult:
    pairs = inspection.pairs[case]
    result = CaseResult(case, Verdict.SKIPPED, counts=inspection.counts())
    if trouble := tally.trouble(pairs):
        if case.follows_timing and trouble[0] is not Verdict.SKIPPED:
            # The counter cannot follow all code. The timing says whether the workload is broken.
            return replace(result, note=f"It could not be counted:\n{trouble[1]}")
        return replace(result, verdict=trouble[0], note=trouble[1])
    if case.judged is Judged.EVIDENCE:
        return replace(result, note="This figure is evidence, and gets no verdict of its own.")
    verdicts = {_compare(case, found, factor) for found in pairs}
    if len(verdicts) > 1:
        return replace(result, verdict=Verdict.UNDECIDED, note="Two processes disagree on it.")
    base = pairs[0].values.get(Side.BASE)
    return replace(result, verdict=verdicts.pop(), interval=_interval(pairs[0]), base=base)
