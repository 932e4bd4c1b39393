"""A gate in shards."""

import json

from conftest import change, on_head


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
    project.bench(*gate, "--shard", "2/2", "--report", "parts/2", "--accept", "Skips")
    output = project.bench("merge", "parts", "--report", "whole", expect=1)
    assert output.startswith("FAIL: 1 slower, 19 skipped.")
    document = json.loads((project.root / "whole" / "report.json").read_text())
    (slower,) = [row for row in document["cases"] if row["verdict"] == "slower"]
    assert slower["pairs"] >= 12 and document["shard"] is None
    assert "TORCHRL_REPO" in slower["reproduce"] and slower["causes"]["functions"]
