"""Plain asv, for real, from the project's root."""

import contextlib
import json
import shutil
import socket
from pathlib import Path
from urllib.request import urlopen

import pytest
from conftest import STEP_MDP, alive, figures, wait_until
from toy import SUITE

pytestmark = pytest.mark.toy_suite
DQN = "losses.DQN.time_eager"
PRIORITIZED = "replay.Sample.time_sample('tensor', 'prioritized', 'cpu')"
PEAKMEM = "replay.Sample.peakmem_sample"


@pytest.fixture(scope="module")
def measured_once(new_project, tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("measured"), SUITE)
    selection = ("-b", r"losses\.DQN\.time_eager", "-b", PEAKMEM, "-b", PRIORITIZED, "-b", STEP_MDP)
    project.asv("run", "v0.14.0..v0.15.0", *selection, "--quick")
    return project


@pytest.fixture
def measured(measured_once, project):
    shutil.copytree(measured_once.root / "results", project.root / "results")
    return project


@pytest.fixture
def newest(release_repo):
    return release_repo.commit("v0.15.0")


def test_preview_publishes_if_there_is_no_site(measured):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def served():
        with contextlib.suppress(OSError), urlopen(f"http://127.0.0.1:{port}/index.json") as reply:
            return DQN in json.load(reply)["benchmarks"]

    with measured.start("asv", "preview", "--port", port) as server:
        try:
            wait_until(served)
        finally:
            server.kill()


def test_a_damaged_result_stops_publish_and_keeps_the_old_site(measured, newest):
    measured.asv("publish")
    index = (measured.root / "html" / "index.json").read_text()
    file = measured.result_file(newest)
    file.write_text(file.read_text()[:200])
    assert file.name in measured.asv("publish", expect=1)
    assert (measured.root / "html" / "index.json").read_text() == index


def test_a_run_measures_again_but_a_smaller_profile_and_quick_erase_nothing(measured, release_repo):
    commits = [release_repo.commit(tag) for tag in ("v0.14.1", "v0.15.0")]
    before, reference = (figures(measured.result(commit)) for commit in commits)
    output = measured.asv("run", "v0.14.1^!", "-b", "DQN.time", TORCHRL_BENCH_PROFILE="quick")
    assert "losses.DQN.time_eager('forward', 'cpu')" in output
    after, now = (figures(measured.result(commit)) for commit in commits)
    assert after.keys() == before.keys() and after != before
    changed = [n for n in before if (before[n], reference[n]) != (after[n], now[n])]
    assert changed == ["losses.DQN.time_eager('forward', 'cpu')"]
    assert "has a figure" in measured.asv("run", "--quick", "v0.14.1^!", "-b", STEP_MDP)
    assert STEP_MDP in measured.asv("run", "--quick", "--dry-run", "v0.14.1^!", "-b", STEP_MDP)
    assert figures(measured.result(commits[0])) == after


def test_samples_are_recorded_and_flags_that_cannot_apply_say_why(project, release_repo):
    flags = "--record-samples", "-a", "repeat=3", "-a", "timeout=50", "-j2", "--date-period=1d"
    output = project.asv("run", "v0.14.0..v0.15.0", "-b", STEP_MDP, "--quick", *flags)
    assert "--attribute is ignored" in output and "--parallel is ignored" in output
    result = project.result(release_repo.commit("v0.14.1"))
    row = dict(zip(result["result_columns"], *result["results"].values(), strict=True))
    (samples,), (value,) = row["samples"], row["result"]
    assert len(samples) == row["stats_repeat"][0] and min(samples) <= value <= max(samples)
    assert "none newer" in project.asv("run", "NEW", "-b", STEP_MDP, expect=1)
    assert "takes one commit" in project.asv("show", "v0.14.0..v0.15.0", expect=1)


def test_skip_existing_runs_the_points_that_were_left_out(measured, newest):
    before = figures(measured.result(newest))
    measured.asv("run", "-k", "v0.15.0^!", "-b", "StepMDP.time", "--quick")
    after = figures(measured.result(newest))
    assert len(after) == len(before) + 3 and after[STEP_MDP] == before[STEP_MDP]


def test_set_commit_hash_measures_that_commit(project, release_repo):
    label = ("--set-commit-hash", "v0.14.1", "-b", STEP_MDP, "--quick")
    assert "would store the figures of v0.15.0" in project.asv("run", "v0.15.0^!", *label, expect=1)
    project.asv("run", *label)
    stored = project.result(release_repo.commit("v0.14.1"))
    assert stored["requirements"]["torchrl"] == "0.14.1" and figures(stored)[STEP_MDP] > 0
    assert len(list((project.root / "results").rglob("*-*.json"))) == 1


def test_a_machine_that_cannot_build_erases_nothing(project, checkout):
    run = ("--repo", checkout.path, "asv", "run", "main^!", "-b")
    commit = checkout.commit("HEAD")
    project.bench(*run, STEP_MDP)
    before = figures(project.result(commit, "results-other"))
    file = project.root / "torchrl_bench" / "environments" / "native.py"
    file.write_text(file.read_text() + "def ensure(*_): raise BuildError('no Python.h')\n")
    assert "no Python.h" in project.bench(*run, STEP_MDP, "-b", PRIORITIZED, expect=2)
    assert figures(project.result(commit, "results-other")) == before | {PRIORITIZED: None}


def test_a_failed_import_erases_nothing(measured, newest):
    before = figures(measured.result(newest))
    file = measured.root / "torchrl_bench/worker/running/loading.py"
    file.write_text(file.read_text() + "def build(_): raise MemoryError\n")
    assert "MemoryError" in measured.asv("run", "v0.15.0^!", "-b", STEP_MDP, expect=2)
    assert figures(measured.result(newest)) == before


def test_results_of_other_library_versions_are_not_mixed_in(measured, newest):
    file = measured.result_file(newest)
    file.write_text(file.read_text().replace('"0.15.7"', '"0.15.3"'))
    before = file.read_text()
    output = measured.asv("run", "v0.15.0^!", "-b", STEP_MDP, expect=1)
    assert "measured with tensordict 0.15.3" in output and file.read_text() == before


def test_check_compare_and_profile_work(measured):
    assert "No problems found" in measured.asv("check")
    assert STEP_MDP in measured.asv("compare", "v0.14.1", "v0.15.0")
    assert "step_mdp   torchrl/envs/utils.py:1" in measured.asv("profile", STEP_MDP, "v0.15.0")
    measured.asv("profile", STEP_MDP, "v0.15.0", "-o", "calls.prof")
    assert b"step_mdp" in (measured.root / "calls.prof").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-b", "Pang"], "No case matches 'Pang'"),
        (["v0.8.1..main"], "releases from v0.10.0 to v0.15.0"),
        (["-E", "conda"], "cannot be installed with conda. Use virtualenv"),
    ],
)
def test_a_bad_command_gets_a_message(project, arguments, message):
    output = project.asv("run", *arguments, expect=1)
    assert message in output and "Traceback" not in output


def test_a_development_checkout(measured, checkout, newest):
    good = checkout.commit("HEAD")
    checkout.git("checkout", "-b", "release")
    checkout.write("version.txt", "0.15.1\n")
    patch = checkout.save("Patch release")
    checkout.git("tag", "v0.15.1")
    checkout.git("checkout", "main")
    checkout.append("torchrl/envs/utils.py", "def broken(:\n")
    broken = checkout.save("Does not import")
    releases_before = measured.result(newest)

    arguments = ("--repo", checkout.path, "asv", "run", "main v0.15.1", "-b", STEP_MDP, "--quick")
    assert "SyntaxError" in measured.bench(*arguments, expect=2)
    stored = {c: measured.result(c, "results-other") for c in (good, patch, broken)}
    assert [figures(result)[STEP_MDP] is None for result in stored.values()] == [False, False, True]
    assert stored[patch]["requirements"]["torchrl"] == "0.15.1"
    assert figures(measured.result(newest)) == figures(releases_before)
    assert len(list((measured.root / "results").rglob("*-*.json"))) == 2

    measured.asv("publish", TORCHRL_REPO=checkout.path)
    index = json.loads((measured.root / "html" / "index.json").read_text())
    assert set(index["revision_to_hash"].values()) == set(stored)


def test_a_bad_case_costs_only_itself_and_leaves_nothing_behind(project, newest, tmp_path):
    project.add_benchmarks(f"""
import os, subprocess, tempfile, time
from .support.skips import optional

class Hangs:
    timeout = 2
    def time_it(self):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with open({str(tmp_path / "left")!r}, "w") as note:
            print(child.pid, tempfile.mkdtemp(), file=note)
        time.sleep(600)

class Skips:
    def setup(self): optional("absent_package")
    def time_it(self): pass

def time_crashes(): os.abort()
def time_works(): pass
""")
    output = project.asv("run", "v0.15.0^!", "-b", "extra", "--quick", expect=2)
    assert "Skipped extra.Skips.time_it: the optional package absent_package" in output
    stored = figures(project.result(newest))
    assert stored.pop("extra.time_works") > 0
    assert stored == {"extra.Hangs.time_it": None, "extra.time_crashes": None}
    pid, folder = (tmp_path / "left").read_text().split()
    assert not alive(int(pid)) and not Path(folder).exists()


@pytest.mark.toy_suite
def test_a_mistyped_commit_does_not_wait_for_its_turn(project, tmp_path):
    with (tmp_path / "sitecustomize.py").open("a") as customize:
        customize.write("    store.measuring = lambda: sys.exit('It took the lock')\n")
    assert "is not a range" in project.asv("run", "mian^!", expect=1)
    assert "no commit 'mian'" in project.asv("profile", STEP_MDP, "mian", expect=1)
