"""New host synchronisations, through the default gate."""

import pytest
from conftest import gate, on_head

WORKLOAD = """
    import contextlib
    class Rollout:
        warmup_calls, cleanup = 0, contextlib.ExitStack()
        keys, sizes = 2, {"keys": 50}
        def setup(self): self.call = lambda: _utils.stalls(self.keys)
        def renew(self): pass
        def outputs(self): pass
        def host_sync_sites(self):
            place = {"name": "item", "function": "stalls", "file": _utils.__file__, "line": 1}
            return [place | {"calls": calls} for calls in self.call()]
        def track_host_syncs(self): return sum(self.call())
        track_host_syncs.unit, track_host_syncs.judged = "syncs", "limit"
"""


@pytest.mark.parametrize(
    ("count", "added", "exit_code"),
    [("1", 1, 0), ("2", 2, 0), ("10", 10, 1), ("keys", 2, 1)],
    ids=["one", "each of two networks", "each step", "each of two keys"],
)
def test_beside_hundreds_only_a_new_loop_fails(project, checkout, count, added, exit_code):
    on_head(project, WORKLOAD)
    checkout.write("torchrl/_utils.py", "def stalls(keys): return [523]\n")
    checkout.save("Before")
    checkout.write("torchrl/_utils.py", f"def stalls(keys): return [523, {count}]\n")
    checkout.save("After")
    output, cases = gate(project, checkout, "HEAD^", expect=exit_code)
    row = cases["extra.Rollout.track_host_syncs"]
    assert (row["verdict"], row["head"]) == ("slower", 523 + added)
    assert "from 523 to 527" in row["note"] if count == "keys" else not row["note"]
    assert bool(row["advisory"]) == ("does not fail the gate" in output) == (not exit_code)
    assert f"calls 523 → {523 + added}" in output
