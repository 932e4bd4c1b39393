"""Each command that a report prints does what its label says, in another clone."""

import json
import re
import subprocess

from conftest import BIN, Checkout, gate

OUTSIDE_THE_GATE = """
from torchrl import work

class Step:
    gate = []
    def time_it(self): work.step()
    def track_steps(self): return 7
    track_steps.follows_timing, track_steps.judged, track_steps.unit = True, "evidence", "calls"
"""
WORK = "import time\ndef step(): time.sleep({})\n"


def test_a_fix_is_checked_a_slowdown_accepted_and_a_gain_measured_again(
    project, checkout, tmp_path, monkeypatch
):
    project.add_benchmarks(OUTSIDE_THE_GATE)
    for seconds in 0.003, 0.009:
        checkout.write("torchrl/work.py", WORK.format(seconds))
        checkout.save("Edit")
    gate(project, checkout, "HEAD^!", "-b", "Step", "--quick", "--factor", "1.5", expect=1)
    document = json.loads((project.root / "my report" / "report.json").read_text())
    assert [count["head"] for count in document["cases"][0]["counts"]] == [7]
    check, accept = (action["command"] for action in document["actions"])
    other = Checkout(tmp_path / "other")
    checkout.git("clone", "--quiet", ".", str(other.path))
    for name, value in project.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(BIN), prepend=":")

    def passes(command):
        done = subprocess.run(command, shell=True, cwd=other.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "1 slower (1 accepted)" in passes(f"{check} {accept}")
    other.write("torchrl/work.py", WORK.format(0.001))
    fixed = passes(check)
    assert re.match(r"PASS: [\d.]+ times as fast", fixed)
    again = passes(re.search(r"```sh\n(.*)", fixed)[1])
    assert "1 faster" in again
    hashes = [re.search(r"head (\w+) \(working tree\)", text)[1] for text in (fixed, again)]
    assert hashes[0] == hashes[1]
    timed = passes("torchrl-bench time -b Step --profile gate --quick --csv times.csv")
    assert re.search(r"steps +7", timed)
