"""How a gate is split into shards, and which of them merge."""

import json
from dataclasses import replace

import pytest

from torchrl_bench.base import paths, sharding
from torchrl_bench.base.errors import BenchError
from torchrl_bench.base.sharding import Shard
from torchrl_bench.gate import report, shards
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.repo.edits import Unmeasured
from torchrl_bench.suite import catalog, costs, selection


@pytest.mark.parametrize("count", [2, 4, 8])
def test_the_gate_profile_splits_evenly(count):
    cases = selection.runnable(selection.select(catalog.load(paths.SUITE), "gate"), False)
    known = json.loads(costs.TABLE.read_text())
    timings = [case.name in known for case in cases if case.measure == "time"]
    assert sum(timings) > 0.8 * len(timings), "run scripts/record_costs.py"
    cost = costs.by_workload(cases)
    parts = sharding.split(cost, count)
    assert sorted(workload for part in parts for workload in part) == sorted(cost)
    loads = [sum(map(cost.get, part)) for part in parts]
    assert max(loads) < 1.1 * min(loads)


@pytest.mark.parametrize("text", ["0/2", "3/2", "2", "1/0", "a/b", ""])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(BenchError, match="shard"):
        Shard.parse(text)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"shard": Shard(1, 2, "a")}, "duplicate"),
        ({"shard": Shard(2, 2, "b")}, "mismatched"),
        ({"shard": Shard(2, 3, "a")}, "mismatched"),
        ({"shard": None}, "of a whole run"),
        ({"error": "No base"}, "holds no comparison"),
    ],
)
def test_merge_refuses(tmp_path, second, message):
    first = Outcome(1.05, shard=Shard(1, 2, "a"))
    report.write(first, tmp_path / "1")
    report.write(replace(first, **second), tmp_path / "2")
    with pytest.raises(BenchError, match=message):
        shards.merge(sorted(tmp_path.rglob("report.json")))


def test_a_shard_without_cases_hides_no_unmeasured_line(tmp_path):
    lines = (Unmeasured("torchrl/a.py", "f", (3,)),)
    idle, other = (Outcome(1.05, shard=Shard(index, 2, "a")) for index in (1, 2))
    merged = shards.merge_outcomes([(tmp_path, idle), (tmp_path, replace(other, unmeasured=lines))])
    assert merged.unmeasured == lines
