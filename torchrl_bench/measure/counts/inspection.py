"""The first look at a workload's counts and outputs. A count that rose needs more pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from ...base import store
from ...stats.decision import Interval, Verdict
from ...suite.catalog import Case, Judged
from ...worker.running import paired_case
from ...worker.running import saved_outputs as saving
from ..pairs.pair import Pair
from ..sides.process_pair import Side, Sides, set_up
from ..tracing.reach import Reach
from ..verdicts import tally
from ..verdicts.tally import CaseResult, Count
from . import equal_outputs, syncs
from .equal_outputs import Outputs

_STORED = TypeAdapter(dict[str, int | float])
_REPEATS_WITH_WORKERS = 5


@dataclass(frozen=True)
class Inspection:
    pairs: dict[Case, Pair]
    output_difference: str = ""
    equal: bool = False
    """Whether both sides return numbers, and the same ones."""

    def counts(self) -> tuple[Count, ...]:
        return tuple(
            Count(case.method, case.unit, pair.values[Side.BASE], pair.values[Side.HEAD])
            for case, pair in self.pairs.items()
            if len(pair.values) == len(Side)
        )

    def totals(self, case: Case) -> tuple[float, float] | None:
        """Base's and head's figure, if both have one."""
        values = self.pairs[case].values
        return (values[Side.BASE], values[Side.HEAD]) if len(values) == len(Side) else None

    def settle(self, case: Case, factor: float) -> CaseResult | None:
        """The result, unless it takes more pairs to say whether a difference is real."""
        pair, result = self.pairs[case], CaseResult(case, Verdict.SKIPPED, counts=self.counts())
        base, head = (pair.values.get(side) for side in Side)
        if base is None and head is None and case.follows_timing and not pair.skips:
            # The counter cannot follow all code. The timing says whether the workload is broken.
            return result.noting(f"It could not be counted.\n{pair.errors.get(Side.HEAD, '')}")
        if base is None or head is None:
            skipped = len(pair.skips) == len(Side)
            return result.noting(pair.skips[Side.HEAD]) if skipped else None
        is_exact = case.kind.shares_workload
        if case.judged is Judged.EVIDENCE:
            why = " Its unit does not say which way is worse." * (not is_exact)
            return result.noting(
                f"This figure supports other verdicts, and gets none of its own.{why}"
            )
        interval = Interval(*[pair.ratio or 1] * 3)
        verdict = interval.verdict(syncs.factor_for(case, tally.factor_for(case, factor, base)))
        # The suite's counts never vary, and a fall blocks nothing.
        if verdict is not Verdict.SAME and (verdict is not Verdict.FASTER or not is_exact):
            return None
        shown = interval if (base and head) or case.floor else None
        return CaseResult(case, verdict, shown, base=base, head=head, counts=self.counts())


def from_traces(cases: Sequence[Case], traced: Sequence[Case], reach: Reach) -> Inspection | None:
    """The inspection from the traces, or None unless they have all counts and equal outputs."""
    base, head = reach.base, reach.head
    if not (base and head and base.outputs and base.outputs == head.outputs):
        return None
    if list(cases) != list(traced):
        return None
    pairs = {}
    for case, *values in zip(cases, base.counts, head.counts, strict=True):
        found = {side: value for side, value in zip(Side, values, strict=True) if value is not None}
        pairs[case] = Pair(found, floor=case.floor)
    return Inspection(pairs, equal=base.outputs != saving.NOTHING)


def inspect(
    cases: Sequence[Case], sides: Sides, first: Side, timing: Case | None = None
) -> Inspection:
    """Compares the outputs of one workload, and its figures `cases`, on both sides.

    A workload that has no such figures is set up as its `timing`.
    """
    pairs, arrays = _look(cases, sides, first, timing)
    if not (differing := _differences(arrays)):
        return Inspection(pairs, equal=len(arrays) == len(Side) and all(arrays.values()))
    # A difference counts only if another pair repeats it. Workers that race may do so by chance.
    for _ in range(_REPEATS_WITH_WORKERS if timing else 1):
        _, again = _look(cases, sides, first.other, timing)
        if not (_differences(again) and equal_outputs.repeat(arrays[Side.BASE], again[Side.BASE])):
            return Inspection(pairs)
    return Inspection(pairs, equal_outputs.describe(differing))


def with_stored_base(
    cases: Sequence[Case], sides: Sides, first: Side, files: Mapping[Side, Path]
) -> Inspection:
    """Takes costly, exact figures such as graph breaks. Base's come from `files` if stored."""
    stored = store.load(files[Side.BASE], _STORED) or {}
    exact = [case for case in cases if case.judged is not Judged.EVIDENCE]
    known = all(case.method in stored for case in exact) and bool(exact)
    pairs, _ = _look(cases, {Side.HEAD: sides[Side.HEAD]} if known else sides, first)
    for case in exact if known else ():
        pairs[case].values[Side.BASE] = stored[case.method]
    for side, file in files.items():
        found = {c.method: pairs[c].values[side] for c in exact if side in pairs[c].values}
        store.save(file, _STORED, found)
    return Inspection(pairs)


def _look(
    cases: Sequence[Case], sides: Sides, first: Side, timing: Case | None = None
) -> tuple[dict[Case, Pair], dict[Side, Outputs]]:
    """Looks again after a crash, since a chance crash on base would hide a failure on head."""
    look = partial(_look_once, timing or cases[0], cases, sides, first)
    pairs, arrays = look()
    return look() if any(pair.errors for pair in pairs.values()) else (pairs, arrays)


def _look_once(
    built: Case, cases: Sequence[Case], sides: Sides, first: Side
) -> tuple[dict[Case, Pair], dict[Side, Outputs]]:
    with set_up(built, sides, first) as both:
        suite, ids = str(sides[Side.HEAD].host.suite), [case.asv_id for case in cases]
        figures = both.in_turn(paired_case.figures, suite, ids) if ids else {}
        errors, arrays = dict(both.errors), dict[Side, Outputs]()
        if both.whole:
            for side in both.in_turn(saving.save, "outputs.npz"):
                with np.load(both.workers[side].scratch / "outputs.npz") as saved:
                    arrays[side] = dict(saved)

    def values(index: int) -> dict[Side, float]:
        return {side: value for side, row in figures.items() if (value := row[index]) is not None}

    skips = {side: skip.reason for side, skip in both.skips.items()}
    pairs = {c: Pair(values(i), skips, errors, floor=c.floor) for i, c in enumerate(cases)}
    return pairs, arrays


def _differences(arrays: dict[Side, Outputs]) -> dict[str, str]:
    whole = len(arrays) == len(Side)
    return equal_outputs.differences(arrays[Side.BASE], arrays[Side.HEAD]) if whole else {}
