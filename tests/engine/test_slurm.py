"""`run --slurm`: on submitit's local executor, and on a real Slurm of one node."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BIN, change, figures, on_head
from toy import TENSORDICT

from torchrl_bench.base import paths

RUN = ("run", "ALL", "--quick", "--nodes", "2", "--slurm")
LOCAL = """
if "--slurm" in sys.orig_argv:
    import local_slurm
    local_slurm.slurm.Slurm = local_slurm.LocalSlurm
"""


@pytest.fixture
def bench(project, checkout, tmp_path):
    """Base stalls while the file `stall` exists."""
    project.variables |= {"TORCHRL_REPO": str(checkout.path), "TORCHRL_BENCH_RESULTS": "results"}
    del project.variables["TORCHRL_BENCH_MACHINE"]
    on_head(
        project,
        f"""
        def time_step():
            while os.path.exists({str(tmp_path / "stall")!r}) and not head():
                open({str(tmp_path / "stalled")!r}, "w").close()
                time.sleep(0.1)
            time.sleep(0.03 if head() else 0.01)
        """,
    )
    return project


def check_step(project, old, new, machine):
    before, after = (figures(project.result(c))["extra.time_step"] for c in (old, new))
    assert 2 < after / before < 4
    assert project.result_file(old).parent.name == machine
    assert project.result(new)["paired"]["causes"]["extra.time_step"]["base"] == old
    assert not list((project.root / "shards").iterdir())


def test_other_processors_lost_jobs_and_a_second_command(bench, checkout, tmp_path):
    old = checkout.commit("HEAD")
    # A new cache lacks this tensordict, and the nodes have no index.
    checkout.write("pyproject.toml", f"[project]\ndependencies = [{TENSORDICT['0.10.0']!r}]\n")
    new = change(checkout)
    shutil.copy(Path(__file__).parents[1] / "local_slurm.py", tmp_path)
    with (tmp_path / "sitecustomize.py").open("a") as customize:
        customize.write(LOCAL)
    output = bench.bench(*RUN, NODES="usual usual other dying dying dying", expect=2)
    assert "Shard 2/2: other is a different kind of node" in output
    assert "Shard 2/2 failed. It was lost 3 times" in output
    (unfinished,) = (bench.root / "results").glob("local/.*.unfinished")
    assert unfinished.read_text() == old and figures(bench.result(new))

    output = bench.bench(*RUN)
    assert "Resuming" in output and "Shard 1/2: running" not in output
    check_step(bench, old, new, "local")
    assert not unfinished.read_text()
    assert json.loads((unfinished.parent / "machine.json").read_text())["cpu"] == "usual"

    file = bench.result_file(new)
    result = json.loads(file.read_text())
    del result["paired"]["causes"]
    file.write_text(json.dumps(result))
    assert "has a figure" in bench.bench(*RUN)
    check_step(bench, old, new, "local")

    file = bench.result_file(old)
    wrong = json.loads(file.read_text()) | {"results": result["results"]}
    wrong["paired"]["carried"] = {"extra.time_step": [new[:8]]}
    file.write_text(json.dumps(wrong))
    assert "1 commit in 1 shard" in bench.bench(*RUN, "--no-carry")
    check_step(bench, old, new, "local")


ON_SLURM = """
import os, pathlib, signal, subprocess, sys, time
folder, *command = sys.argv[1:]
stall, stalled = pathlib.Path(folder, "stall"), pathlib.Path(folder, "stalled")

def ask(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout

def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)

def running():
    return ask("squeue", "--noheader", "--states=running", "--format=%i").split()

def start(*options):
    return subprocess.Popen([*command, "time=30", *options], stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True)

def until_stalled():
    stalled.unlink(missing_ok=True)
    until(stalled.exists)
    (job,) = running()
    return job

def ended(process, code):
    output = process.communicate()[0]
    print(output)
    assert process.returncode == code
    return output

assert "partition" in ended(start("partition=nowhere"), 2).partition("sbatch refused")[2]

stall.touch()
interrupted = start()
job = until_stalled()
shown = ask("scontrol", "show", "job", job)
assert "OverSubscribe=NO" in shown and f"NumCPUs={len(os.sched_getaffinity(0))} " in shown
assert "TimeLimit=00:30:00" in shown
interrupted.send_signal(signal.SIGINT)
assert "Cancelled" in ended(interrupted, 130)
until(lambda: not ask("squeue", "--noheader"))

killed = start()
job = until_stalled()
killed.kill()
ended(killed, -9)

last = start()
for line in last.stdout:
    print(line, end="")
    if "running on node1" in line:
        break
assert running() == [job], "it takes over the job"
ask("scancel", job)
until(lambda: running() not in ([], [job]))
stall.unlink()
assert "submitting it again" in last.stdout.read() and last.wait() == 0
"""


@pytest.mark.full
def test_on_a_real_slurm(bench, checkout, tmp_path):
    if os.getuid() or not all(map(shutil.which, ["slurmctld", "slurmd", "munged", "ip"])):
        pytest.skip("It needs root, slurm-wlm, munge and iproute2")
    old, new = checkout.commit("HEAD"), change(checkout)
    script = paths.PROJECT / "scripts" / "one_node_slurm.sh"
    command = [script, sys.executable, "-c", ON_SLURM, tmp_path, BIN / "torchrl-bench", *RUN]
    subprocess.run(command, cwd=bench.root, env=os.environ | bench.variables, check=True)
    check_step(bench, old, new, "one-node")
