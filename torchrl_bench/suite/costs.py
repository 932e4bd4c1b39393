"""What a workload costs to measure. Only the balance of shards depends on it."""

import functools
import json
import statistics
from collections.abc import Iterable
from pathlib import Path

from .catalog import Case, Judged

TABLE = Path(__file__).with_name("costs.json")
"""Seconds by case, from scripts/record_costs.py."""
_COMPILING = 60
_TRACING = 15
_WITH_WORKERS = 20


@functools.cache
def _known() -> dict[str, float]:
    return dict(json.loads(TABLE.read_text()))


def _cost(case: Case, usual: float) -> float:
    if case.name in _known():
        return _known()[case.name]
    if case.judged is not Judged.SAMPLED:
        traced = case.judged is Judged.LIMIT and not case.follows_timing
        return _TRACING / 2 if traced else usual / 20
    return _COMPILING if "compiled" in case.name else _WITH_WORKERS if case.multiprocess else usual


def by_workload(cases: Iterable[Case]) -> dict[tuple[str, ...], float]:
    usual, costs = statistics.median(_known().values()), dict[tuple[str, ...], float]()
    for case in cases:
        costs[case.workload] = costs.get(case.workload, 0) + _cost(case, usual)
    return costs
