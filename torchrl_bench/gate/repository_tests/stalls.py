"""Confirms that head times out where base does not, which gives a lower bound on the slowdown."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...measure.sides.process_pair import Side, Sides
from ...measure.verdicts.tally import CaseResult
from ...process.processes import ProcessFailure, ProcessTimeout
from ...stats.decision import Verdict
from ...suite.catalog import Case
from ...worker.kinds.repository_tests import import_file

_REPEATS = 2
"""With the timeout that raised the suspicion, head must stall in three processes in a row."""
_LEAST_SECONDS, _TIMES_BASE = 5, 7
_SECONDS_FOR_BASE = 30


class Stall(NamedTuple):
    base: float
    """The seconds that base took."""
    head: float
    """The seconds after which head was stopped."""


def patience(base: float) -> float:
    """Head's time limit for work that takes base this many seconds. It is far beyond any noise."""
    return max(_LEAST_SECONDS, _TIMES_BASE * base)


def of_import(sides: Sides, suite: Path, file: str) -> list[Stall]:
    """Head's stalls in fresh processes. Empty unless base always ends and head always times out."""
    found = []
    for _ in range(_REPEATS):
        with sides[Side.BASE].worker(cuda=False) as worker:
            began = time.monotonic()
            try:
                worker.call(import_file, str(suite), file, timeout=_SECONDS_FOR_BASE)
            except ProcessFailure:
                return []
            took = time.monotonic() - began
        with sides[Side.HEAD].worker(cuda=False) as worker:
            try:
                worker.call(import_file, str(suite), file, timeout=patience(took))
            except ProcessTimeout:
                found.append(Stall(took, patience(took)))
                continue
            except ProcessFailure:
                pass
        return []
    return found


def result(case: Case, stalls: Sequence[Stall], what: str) -> CaseResult:
    """A `slower` result without an interval or figures, whose ratios are lower bounds."""
    least = min(stalls, key=lambda stall: stall.head / stall.base)
    note = (
        f"Head was stopped after {least.head:.3g} s, in {len(stalls)} fresh processes. "
        f"Base takes {least.base:.2g} s {what}."
    )
    ratios = tuple(math.log(stall.head / stall.base) for stall in stalls)
    return CaseResult(case, Verdict.SLOWER, None, ratios, note=note)
