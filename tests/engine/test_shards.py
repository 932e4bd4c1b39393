"""A gate in shards."""

import json
from dataclasses import replace

import pytest
from conftest import change, on_head

from torchrl_bench.base import paths, sharding
from torchrl_bench.base.errors import BenchError
from torchrl_bench.base.sharding import Shard
from torchrl_bench.gate import report, shards
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.stats import decision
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


def test_shards_give_the_verdict_of_one_run_on_its_evidence(project, checkout):
    on_head(
        project,
        """
        def time_slower(): time.sleep(0.03 if head() else 0.01)
        class Skips:
            params = list(range(19))
            def setup(self, _): raise NotImplementedError("never there")
            def time_it(self, _): pass
        """,
    )
    change(checkout)
    gate = ("gate", "HEAD^", "-b", "^extra", "--quick", "--repo", checkout.path)
    project.bench(*gate, "--shard", "1/2", "--report", "parts/1", expect=1)
    assert "missing: 2/2" in project.bench("merge", "parts", expect=2)
    project.bench(*gate, "--shard", "2/2", "--report", "parts/2")
    output = project.bench("merge", "parts", "--report", "whole", expect=1)
    assert output.startswith("FAIL: 1 slower, 19 skipped.")
    document = json.loads((project.root / "whole" / "report.json").read_text())
    (slower,) = [row for row in document["cases"] if row["verdict"] == "slower"]
    assert slower["pairs"] >= decision.pairs_to_confirm(20) and document["shard"] is None
    assert "TORCHRL_REPO" in slower["reproduce"] and slower["causes"]["functions"]
