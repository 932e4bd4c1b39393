"""The calibration's case sets and table."""

import json
from pathlib import Path

from torchrl_bench.base import paths
from torchrl_bench.calibration import cases, summary
from torchrl_bench.suite import catalog, selection

CASES = catalog.load(paths.SUITE)


def test_the_case_sets():
    assert len(selection.select(CASES, "gate", cases.FIXED_SET)) == 25
    core = cases.upstream_core(CASES)
    upstream = (Path(__file__).parents[1] / "data" / "upstream-ids.txt").read_text().split()
    assert len(core) == 104 and set(core) <= set(upstream[:149])
    assert len(selection.select(CASES, "full", list(core.values()))) == 104


def test_the_documented_table_comes_from_the_committed_log():
    log = (paths.PROJECT / "docs" / "calibration.jsonl").read_text().splitlines()
    table = summary.table([json.loads(line) for line in log])
    assert table in (paths.PROJECT / "docs" / "figures.md").read_text()
