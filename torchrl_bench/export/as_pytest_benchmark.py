"""One commit's times as pytest-benchmark saves them, which github-action-benchmark reads."""

import json
import statistics
from dataclasses import asdict
from datetime import datetime, timezone
from typing import Any

import numpy as np

from ..base.errors import BenchError
from .rows import Row, Sheet

_FORMAT = "5.1.0"
"""The version of pytest-benchmark whose fields these are."""


def _stats(row: Row) -> dict[str, Any]:
    """Each process is a round. A figure without samples is one round, with its stored bounds."""
    assert row.value
    data = list(row.samples or [row.value])
    mean = statistics.fmean(data)
    low, high = row.low or min(data), row.high or max(data)
    stddev = statistics.stdev(data) if len(data) > 1 else (high - low) / 2
    q1, median, q3 = np.quantile(data, [0.25, 0.5, 0.75]).tolist()
    inside = [value for value in data if q1 - 1.5 * (q3 - q1) <= value <= q3 + 1.5 * (q3 - q1)]
    outliers = sum(abs(value - mean) > stddev for value in data), len(data) - len(inside)
    return {
        **{"min": low, "max": high, "mean": mean, "stddev": stddev, "rounds": len(data)},
        **{"median": median, "iqr": q3 - q1, "q1": q1, "q3": q3},
        "stddev_outliers": outliers[0],
        "iqr_outliers": outliers[1],
        "outliers": ";".join(map(str, outliers)),
        "ld15iqr": min(inside),
        "hd15iqr": max(inside),
        **{"ops": 1 / mean, "total": sum(data), "data": data, "iterations": 1},
    }


def _benchmark(row: Row, sheet: Sheet) -> dict[str, Any]:
    case = row.case
    owners = case.workload, (case.benchmark, *case.workload[1:])
    extra: dict[str, object] = {
        other.case.method: other.value
        for other in sheet.rows
        if other.case.workload in owners and other.case.unit != "seconds"
    }
    if case.rate:
        extra[case.rate] = case.as_given(row.value)
    if found := row.interval:
        extra |= {"verdict": row.verdict, **asdict(found)}
    return {
        "group": case.workload[0],
        "name": case.name,
        "fullname": case.name,
        "params": None,
        "param": "-".join(value.strip("'") for value in case.params) or None,
        "extra_info": extra,
        "options": {},
        "stats": _stats(row),
    }


def render(sheet: Sheet) -> str:
    times = [row for row in sheet.rows if row.case.unit == "seconds" and (row.value or 0) > 0]
    if not times:
        raise BenchError("No time was measured, and pytest-benchmark's JSON holds only times.")
    facts = sheet.machine | sheet.commit.versions
    document = {
        "machine_info": {
            "node": facts.get("machine", ""),
            "python_version": facts.get("python", ""),
            "cpu": {"brand_raw": facts.get("cpu", "")},
            "versions": sheet.commit.versions,
        },
        "commit_info": {"id": sheet.commit.hash, "dirty": sheet.commit.uncommitted},
        "benchmarks": [_benchmark(row, sheet) for row in times],
        "datetime": datetime.now(timezone.utc).isoformat(),
        "version": _FORMAT,
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"
