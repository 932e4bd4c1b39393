"""Searches for steps that the ends of a range do not show, and exit codes that must survive."""

import os
import subprocess

from conftest import BIN, change, on_head

WORK = "import time\ndef work(): time.sleep({})\nSERIAL = {}\n"


def history(project, checkout, *seconds):
    on_head(project, "def time_it(): _utils.work()")
    for serial, time in enumerate(seconds):
        checkout.write("torchrl/_utils.py", WORK.format(time, serial))
        yield checkout.save(f"Takes {time}")


def test_a_slowdown_and_a_speed_up_that_cancel_are_both_found(project, checkout):
    commits = list(history(project, checkout, 0.001, 0.001, 0.004, 0.001, 0.001))
    options = ("-b", "^extra", "--factor", "1.5", "--repo", checkout.path)
    output = project.bench("bisect", commits[0], commits[-1], *options)
    steps = output.partition("The steps of")[2].splitlines()
    titles = [line.split()[0] for line in steps if "Takes" in line]
    assert titles == [commits[2][:8], commits[3][:8]] and steps[-1].endswith(commits[2])


def test_asv_find_is_the_bisection(project, checkout):
    commits = list(history(project, checkout, 0.002, 0.002, 0.006))
    found = project.asv("find", f"{commits[0]}..main", "extra.time_it", TORCHRL_REPO=checkout.path)
    assert found.splitlines()[-1] == f"Greatest regression found: {commits[2][:8]}"


def test_a_reader_that_leaves_does_not_change_the_exit_code(project, checkout):
    on_head(project, "def time_it(): time.sleep(0.004 if head() else 0.001)")
    change(checkout)
    for command in "gate HEAD^ HEAD --quick", "bisect HEAD HEAD^":
        script = f'set -o pipefail; "$0" {command} -b ^extra --repo "$1" 2>&1 | true'
        done = subprocess.run(
            ["bash", "-c", script, BIN / "torchrl-bench", checkout.path],
            cwd=project.root,
            env=os.environ | project.variables,
        )
        assert done.returncode == (1 if "gate" in command else 2)


def test_edits_that_head_lacks_are_pointed_out(project, checkout):
    on_head(project, "def time_it(): time.sleep(0.001)")
    change(checkout)
    checkout.append("torchrl/_utils.py", "FORGOTTEN = 1\n")
    options = ("-b", "^extra", "--factor", "9", "--repo", checkout.path)
    assert "--uncommitted measures them" in project.bench("gate", "HEAD", *options, expect=2)
    assert "--uncommitted measures them" in project.bench("gate", "HEAD^", *options)
