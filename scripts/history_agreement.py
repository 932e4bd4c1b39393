"""How well two independent runs over the releases agree. Arguments: their two results folders.

Compares every single-process timing, each relative to the newest release in its own run.
"""

import statistics
import sys
from pathlib import Path

from torchrl_bench.base import paths
from torchrl_bench.history.result_file import ResultFile
from torchrl_bench.suite import catalog, selection

WITHIN = 1.03


def relative_times(results: Path) -> dict[tuple[str, str], float]:
    *older, newest = sorted(map(ResultFile.read, results.glob("*/*-*.json")), key=lambda f: f.date)
    times = {}
    for case in selection.select(catalog.load(paths.SUITE), "quick"):
        reference = newest.point(case)
        for file in older:
            point = file.point(case)
            if point and point.value and reference and reference.value and not case.multiprocess:
                times[file.commit, case.name] = point.value / reference.value
    return times


if __name__ == "__main__":
    first, second = (relative_times(Path(folder)) for folder in sys.argv[1:])
    gaps = sorted(
        max(a / second[key], second[key] / a) for key, a in first.items() if key in second
    )
    agreeing = sum(gap <= WITHIN for gap in gaps)
    print(f"{agreeing} of {len(gaps)} points ({agreeing / len(gaps):.0%}) agree within 3%")
    print(f"Median difference {statistics.median(gaps) - 1:.1%}, largest {gaps[-1] - 1:.1%}")
