"""The gate at the sizes that users run."""

import json
import shlex

from conftest import gate

WORK = """
def _overhead():
    return sum(range(50_000))

def starts(steps):
    found = [step for step in steps if step % 7 == 0]
    return _overhead()

def sample(stored):
    stored = [item for item in stored]
    return _overhead()

def make(capacity):
    kept = bytes(10)
    return kept

def collate(steps):
    size = 10
    if len(steps) > 500:
        bytearray(size)
    return _overhead()

def total(steps):
    return sum(steps) + _overhead()
"""
EDITS = {
    # No count sees this square: the list is searched in C.
    "if step % 7 == 0]": "if step * 7 in steps]",
    "    stored = [item for item in stored]\n": "    stored = stored[:8]\n",
    "bytes(10)": "bytes(len(b'x' * 10_000 * capacity) // capacity)",
    "bytearray(size)": "bytearray(size**13)",
    "sum(steps) +": "sum(steps) + len(steps) +",
}
SUITE = """
from torchrl import work

class Steps:
    length, sizes = 8, {"length": 1024}
    def setup(self): self.steps = list(range(self.length))
    def time_starts(self): work.starts(self.steps)
    def time_collate(self): work.collate(self.steps)
    def time_total(self): work.total(self.steps)

class Buffer:
    params, param_names, sizes = [16], ["capacity"], {"capacity": 200_000}
    def setup(self, capacity): self.stored = [0] * capacity
    def time_sample(self, _): work.sample(self.stored)

class Storage:
    capacity, sizes = 4, {"capacity": 5000}
    def setup(self): self.kept = work.make(self.capacity)
    def time_read(self): work._overhead()
"""
STARTS = "extra.Steps.time_starts at length=1024"
# Its square shows at the largest size alone, so no power may be named.
GROWS = "`starts` now takes longer as the trajectory's length grows"


def test_what_only_a_large_size_shows_is_measured_there_and_told(project, checkout):
    project.add_benchmarks(SUITE)
    checkout.write("torchrl/work.py", WORK)
    checkout.save("Base")
    edited = WORK
    for old, new in EDITS.items():
        edited = edited.replace(old, new)
    checkout.write("torchrl/work.py", edited)
    checkout.save("Head")

    options = "HEAD^", "--quick", "--factor", "1.3"
    output, cases = gate(project, checkout, *options, "-b", "^extra", expect=1)
    sized = {name: row for name, row in cases.items() if row["size"]}
    assert {row["verdict"] for row in cases.values() if not row["size"]} == {"same"}
    told = {row["growth"]["function"]: row for row in sized.values() if row["growth"]}
    assert {name: (row["verdict"], row["growth"]["figure"]) for name, row in told.items()} == {
        "starts": ("slower", "call"),
        "sample": ("faster", "call"),
        "make": ("slower", "peak"),
        "collate": ("broken", "cap"),
    }
    assert GROWS in output and "times as slow at 1,024 steps" in output
    assert "`sample` no longer grows" in output and "if step * 7 in steps]" in output
    folder = project.root / "my report"
    assert (folder / "report.html").read_text().count('<svg xmlns="') == 4
    checked = json.loads((folder / "report.json").read_text())["sizes_checked"]
    assert "extra.Steps.time_total at length=1024" in checked

    # The printed name repeats it, also of a user's suite, and `merge` keeps what was told.
    own = checkout.path.parent / "own" / "extra.py"
    own.parent.mkdir()
    own.write_text(SUITE)
    assert STARTS in shlex.split(sized[STARTS]["reproduce"])
    again = "gate", *options, "--repo", checkout.path, "--suite", own.parent, "-b", STARTS
    project.bench(*again, "--shard", "1/1", "--report", "parts/1", expect=1)
    assert GROWS in project.bench("merge", "parts", expect=1)

    accepted = "--accept", "time_collate at length=600", "--accept", "time_starts"
    _, cases = gate(project, checkout, *options, "-b", "Steps", *accepted, expect=0)
    assert sum(row["accepted"] for row in cases.values()) == 2


def test_a_run_that_fails_at_once_checks_the_growth_of_its_worst_case_alone(project, checkout):
    project.add_benchmarks(SUITE)
    checkout.write("torchrl/work.py", WORK)
    checkout.save("Base")
    edited = WORK.replace("if step % 7 == 0]", "if step * 7 in steps] + [_overhead()]")
    checkout.write("torchrl/work.py", edited.replace("bytes(10)", "bytes(11)"))
    checkout.save("Head")

    options = "HEAD^", "--quick", "--factor", "1.3", "-b", "^extra", "--affected"
    output, cases = gate(project, checkout, *options, expect=1)
    slower = {name for name, row in cases.items() if row["verdict"] == "slower"}
    assert slower == {"extra.Steps.time_starts", STARTS} and GROWS in output
    report = project.root / "my report" / "report.json"
    assert json.loads(report.read_text())["sizes_checked"] == [STARTS]

    # An accepted slowdown fails nothing, so the pass needs every check.
    gate(project, checkout, *options, "--accept", "time_starts", expect=0)
    assert "extra.Storage.time_read at capacity=5000" in report.read_text()


TWO_AXES = """
from torchrl import work

class Steps:
    length, batch, sizes = 8, 8, {"length": 512, "batch": 100_000}
    def setup(self):
        assert self.batch < 1000, "Too large a batch"
        self.steps = list(range(self.length))
    def time_starts(self): work.starts(self.steps)

class Storage:
    capacity, sizes = 4, {"capacity": 6000}
    def setup(self): self.kept = work.make(self.capacity)
    def time_read(self): work._overhead()
"""
POLICY = """
[[threshold]]
cases = "time_starts at length=100"
factor = 500
reason = "Trajectories are short."

[[accepted]]
cases = "time_read at capacity=100"
commit = "HEAD"
ratio = 500
reason = "It is made once."
"""


def test_shards_check_every_case_under_the_thresholds_of_a_size(project, checkout):
    project.add_benchmarks(TWO_AXES)
    checkout.write("torchrl/work.py", WORK)
    checkout.write("torchrl-bench.toml", POLICY.partition("[[accepted]]")[0])
    base = checkout.save("Base")
    edited = WORK
    for old, new in EDITS.items():
        edited = edited.replace(old, new)
    checkout.write("torchrl/work.py", edited)
    head = checkout.save("Head")
    checkout.write("torchrl-bench.toml", POLICY.replace("HEAD", head))
    checkout.save("Accept")

    options = "--quick", "--factor", "1.5", "-b", "^extra", "--affected", "--growth", "all"
    for shard in "12":
        part = "--shard", f"{shard}/2", "--report", f"parts/{shard}"
        project.bench("gate", base, head, "--repo", checkout.path, *options, *part)
    output = project.bench("merge", "parts", "--report", "whole")
    cases = json.loads((project.root / "whole" / "report.json").read_text())["cases"]
    assert {row["name"]: (row["verdict"], row["accepted"]) for row in cases if row["size"]} == {
        "extra.Steps.time_starts at length=512": ("same", False),
        "extra.Storage.time_read at capacity=6000": ("slower", True),
    }
    assert "Too large a batch" in output
