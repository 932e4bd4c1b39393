"""The gate's verdicts, exit codes and clean-up. Every planted change is large."""

import os
import signal
from pathlib import Path

import pytest
from conftest import STEP_MDP, alive, change, gate, on_head, wait_until

pytestmark = pytest.mark.toy_suite
DQN = "losses.DQN.time_eager('forward', 'cpu')"


def test_each_kind_of_trouble_gets_its_verdict(project, checkout):
    on_head(
        project,
        """
        def time_raises(): assert not head(), "only on head"
        def time_crashes(): head() and os.abort()
        def time_hangs(): head() and time.sleep(600)
        time_hangs.timeout = 3
        def time_fixed(): assert head()
        def time_failing(): raise ValueError("on both")
        def time_faster(): time.sleep(0.001 if head() else 0.01)
        def time_sleeps(): time.sleep(0.03 if head() else 0.01)
        def peakmem_grows(): b"1" * (200_000_000 if head() else 1)
        class NewlySkips:
            def setup(self):
                if head(): raise NotImplementedError("gone")
            def time_it(self): pass
        class Removed:
            def setup(self):
                from .support.skips import AbsentAPI
                if head(): raise AbsentAPI("Old is not in this commit")
            def time_it(self): pass
        class Skips:
            def setup(self): raise NotImplementedError("never there")
            def time_it(self): pass
        """,
    )
    change(checkout)
    output, cases = gate(project, checkout, "HEAD^", "HEAD", "-b", "^extra", "--quick", expect=1)
    assert "1 removed" in output and "Old is not in this commit\n    extra.Removed" in output
    cases = {name.removeprefix("extra."): row for name, row in cases.items()}
    assert {name: row["verdict"] for name, row in cases.items()} == {
        **dict.fromkeys(["time_raises", "time_crashes", "time_hangs"], "broken"),
        **dict.fromkeys(["time_sleeps", "peakmem_grows"], "slower"),
        "NewlySkips.time_it": "broken",
        **dict.fromkeys(["Removed.time_it", "Skips.time_it"], "skipped"),
        "time_fixed": "fixed",
        "time_failing": "failing",
        "time_faster": "faster",
    }
    for name, words in ("raises", "only on head"), ("crashes", "Aborted"), ("hangs", "hangs"):
        assert words in cases[f"time_{name}"]["note"] and cases[f"time_{name}"]["ratio"] is None


def test_the_idle_side_s_workers_are_stopped(project, checkout, tmp_path):
    on_head(
        project,
        f"""
        import pathlib
        NOTES = pathlib.Path({str(tmp_path / "notes")!r})
        def state(pid):
            try: return pathlib.Path(f"/proc/{{pid}}/stat").read_text().split()[2]
            except OSError: return "Z"
        class Workers:
            multiprocess = [{{}}]
            child = None
            def setup(self):
                self.child = self.child or subprocess.Popen(["sleep", "600"])
                (NOTES / str(self.child.pid)).touch()
            def time_it(self):
                time.sleep(0.05)
                for _ in range(1000):  # Signals take a moment to arrive.
                    states = [state(note.name) for note in NOTES.iterdir()]
                    if sorted(s for s in states if s not in "ZX") == ["S", "T"]:
                        return
                    time.sleep(0.005)
                raise AssertionError(states)
        """,
    )
    (tmp_path / "notes").mkdir()
    change(checkout)
    _, cases = gate(project, checkout, "HEAD^", "-b", "^extra", "--factor", "2", expect=0)
    assert [(row["verdict"], row["note"]) for row in cases.values()] == [("same", None)]
    assert not any(alive(int(note.name)) for note in (tmp_path / "notes").iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_killed_gate_leaves_nothing_behind(project, checkout, tmp_path, number):
    note = tmp_path / "note"
    on_head(
        project,
        f"""
        def time_it():
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            with open({str(note)!r}, "a") as stream:
                print(os.getpid(), child.pid, os.getcwd(), file=stream)
            time.sleep(600)
        """,
    )
    change(checkout)
    process = project.start(
        "torchrl-bench", "gate", "HEAD^", "-b", "^extra", TORCHRL_REPO=checkout.path
    )
    try:
        wait_until(lambda: note.exists() and note.read_text().endswith("\n"), seconds=600)
    finally:
        os.kill(process.pid, number)
    assert "Traceback" not in process.communicate(timeout=30)[0] and process.returncode
    for *pids, folder in map(str.split, note.read_text().splitlines()):
        wait_until(
            lambda p=pids, f=folder: not any(alive(int(x)) for x in p) and not Path(f).exists()
        )


def test_identical_builds_pass_at_once(project, checkout):
    checkout.git("checkout", "-b", "topic")
    checkout.write("README.md", "Words\n")
    checkout.save("Docs")
    checkout.git("checkout", "main")
    change(checkout)
    output, cases = gate(project, checkout, "main...topic", expect=0)
    assert "byte-identical" in output and "Round" not in output
    assert all(row["ratio"] is None for row in cases.values())


def test_a_commit_that_does_not_import(project, checkout):
    checkout.append("torchrl/__init__.py", "def broken(:\n")
    output, cases = gate(project, checkout, "HEAD", "--uncommitted", "-b", DQN, expect=1)
    assert "SyntaxError" in output and cases[DQN]["verdict"] == "broken"
    checkout.save("Break it")
    assert "Base does not import" in gate(project, checkout, "HEAD", "HEAD^", expect=2)[0]


def test_a_commit_that_does_not_build(project, checkout):
    checkout.write("pyproject.toml", "[[")
    checkout.save("Break it")
    assert "malformed" in gate(project, checkout, "HEAD^", "HEAD", expect=1)[0]
    assert "Base does not build" in gate(project, checkout, "HEAD", "HEAD^", expect=2)[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no commit 'nowhere'"),
        (["HEAD", "-b", "Nothing"], "No case matches"),
        (["HEAD", "--factor", "0.05"], "such as 1.05"),
        (["HEAD", "--accept", "[a"], "nor a regular expression"),
        (["HEAD", "HEAD", "--uncommitted"], "Leave out HEAD"),
    ],
)
def test_no_comparison_is_exit_2(project, checkout, arguments, message):
    assert message in gate(project, checkout, *arguments, expect=2)[0]


def test_uncommitted_work_needs_a_repository(project):
    assert "with --repo" in project.bench("gate", "HEAD", "--uncommitted", expect=2)


def test_different_tensordicts_are_reported(project, release_repo):
    arguments = ("0.14.1", "0.15.0", "-b", STEP_MDP, "--factor", "10")
    assert (
        "base ran with 0.14.3 and head with 0.15.7"
        in gate(project, release_repo, *arguments, expect=0)[0]
    )


def test_asv_continuous_is_the_gate(project, checkout):
    on_head(project, "def time_it(): print('said', head()); time.sleep(0.03 if head() else 0.01)")
    change(checkout)

    def continuous(*arguments, expect, **variables):
        variables["TORCHRL_REPO"] = checkout.path
        return project.asv("continuous", *arguments, "-b", "^extra", expect=expect, **variables)

    output = continuous("HEAD^", "HEAD", "--sort", "name", "-e", "-E", "virtualenv", expect=1)
    assert "FAIL: 1 slower." in output and "--factor" not in output
    assert "--sort is ignored" in output and "said True" in output
    assert "--factor 1.1" in continuous("HEAD", "-qf1.1", expect=1)
    assert "no commit 'nowhere'" in continuous("nowhere", "HEAD", expect=2)
    assert "has no torch" in continuous("HEAD", "-E", "existing", expect=2)
    assert not list(project.root.glob("results*"))

    stock = continuous("HEAD^", "HEAD", expect=1, TORCHRL_BENCH_STOCK_CONTINUOUS=1)
    assert "PERFORMANCE DECREASED" in stock
