"""Costs that a steady loop hides. Each is planted in a function that the case runs."""

import pytest
from conftest import gate, on_head

from torchrl_bench.stats.blocks import CostKind

SOURCE = """
import os, time
def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until: pass
class Costly:
    def __del__(self): spin(0.002)
class Unrelated:
    def step(self): spin(0.0005)
"""
CLASS = """
class {name}:
    def __init__(self):
        self.calls, self.kept = 0, []
        {constructor}
    def step(self):
        self.calls += 1
        spin(0.0005)
        {step}
"""
# The kind, and what is added to the constructor and to the step.
PLANTS = {
    "Constructor": (CostKind.SET_UP, "spin(0.03)", "pass"),
    "FirstCall": (CostKind.SET_UP, "pass", "spin(0.03 * (self.calls == 1))"),
    "Leak": (CostKind.RETAINED, "pass", "self.kept.append(bytes(20_000))"),
    "Garbage": (CostKind.GARBAGE, "pass", "c = [Costly(), *([] for _ in range(50))]; c.append(c)"),
    "Periodic": (CostKind.PERIODIC, "pass", "spin(0.3 * (self.calls % 400 == 0))"),
    "Growing": (CostKind.GROWING, "pass", "spin(max(0, self.calls - 200) * 8e-6)"),
    "Descriptor": (CostKind.HANDLES, "pass", "os.open(os.devnull, os.O_RDONLY)"),
    "SlowAndOpen": (CostKind.HANDLES, "pass", "spin(0.001), os.open(os.devnull, os.O_RDONLY)"),
    "Harmless": (None, "pass", "self.kept = [*self.kept[-50:], bytes(20_000)]"),
    "LateDeath": (
        None,
        "pass",
        "self.kept.append(bytes(20_000)), self.calls > 3000 and os.abort()",
    ),
    "Cache": (None, "pass", "self.calls < 3000 and self.kept.append(bytes(20_000))"),
}


def commit(checkout, planted):
    classes = [
        CLASS.format(name=name, constructor=start, step=step)
        if planted
        else CLASS.format(name=name, constructor="pass", step="pass")
        for name, (_, start, step) in PLANTS.items()
    ]
    checkout.write("torchrl/_utils.py", "".join([SOURCE, *classes]))
    return checkout.save("Planted" if planted else "Before")


@pytest.fixture
def planted(project, checkout):
    on_head(
        project,
        f"""
        class Use:
            params, subject = [{[*PLANTS, "Unrelated"]}], None
            def setup(self, name): self.subject = self.subject or getattr(_utils, name)()
            def time_it(self, name): self.subject.step()
        """,
    )
    commit(checkout, planted=False)
    commit(checkout, planted=True)


def test_each_kind_fails_the_gate_by_name(project, checkout, planted):
    arguments = ("HEAD^", "-b", "^extra", "--quick", "--factor", "1.5")
    output, cases = gate(project, checkout, *arguments, expect=1)
    cases = {name.split("'")[1]: row for name, row in cases.items()}
    for name, (kind, *_) in PLANTS.items():
        harmless = "broken" if name == "LateDeath" else "same"
        assert cases[name]["verdict"] == ("slower" if kind else harmless), name
        if kind:
            assert kind in [cost["kind"] for cost in cases[name]["hidden_costs"]], name
            first = cases[name]["causes"]["functions"][:3]
            assert any(cause["name"].startswith((name, "Costly")) for cause in first), name
            assert kind.capitalize() in output
    # Only changed code gets the closer look.
    assert cases["Unrelated"]["pairs"] < 8 <= cases["Harmless"]["pairs"]


def test_a_budget_that_ends_before_the_long_runs_gives_no_pass(project, checkout, planted):
    output, _ = gate(project, checkout, "HEAD^", "-b", "Leak|Harmless", "--budget", "1", expect=2)
    assert "Raise --budget" in output and "Traceback" not in output


def test_an_accepted_step_hides_no_larger_cost(project, checkout):
    on_head(
        project,
        """
        class Use:
            subject = None
            def setup(self): self.subject = self.subject or _utils.Both()
            def time_it(self): self.subject.step()
        """,
    )
    for start, step in ("pass", "pass"), ("time.sleep(0.2)", "spin(0.0005)"):
        both = CLASS.format(name="Both", constructor=start, step=step)
        checkout.write("torchrl/_utils.py", SOURCE + both)
        head = checkout.save("Edit")
    entry = f'[[accepted]]\ncases = "^extra"\ncommit = "{head}"\nratio = 3\nreason = "Why"'
    (project.root / "torchrl-bench.toml").write_text(entry)
    (case,) = gate(project, checkout, "HEAD^", "-b", "^extra", "--quick", expect=1)[1].values()
    assert [cost["kind"] for cost in case["hidden_costs"]] == [CostKind.SET_UP]


def test_bisect_follows_a_hidden_cost(project, checkout, planted):
    leaking = checkout.commit("HEAD")
    checkout.append("torchrl/_utils.py", "LATER = 1\n")
    checkout.save("Later")
    options = ("-b", "Descriptor", "--factor", "1.5", "--repo", checkout.path)
    output = project.bench("bisect", "HEAD~2", "HEAD", *options)
    assert output.splitlines()[-1].endswith(leaking) and "Handles that grow with use" in output


@pytest.mark.parametrize(
    ("on_head_only", "verdict"),
    [("kept.append(bytes(range(256)) * 2000)", "slower"), ("calls > 300 and os.abort()", "broken")],
    ids=["a leak", "a late death"],
)
def test_a_worker_is_watched_through_a_long_run(project, checkout, on_head_only, verdict):
    source = """
import itertools, os
kept, counter = [], itertools.count()
def work(pipe):
    while pipe.recv():
        calls = next(counter)
        {}
        pipe.send(True)
"""
    on_head(
        project,
        """
        import multiprocessing
        class Worker:
            multiprocess, pipe = [{}], None
            def setup(self):
                if not self.pipe:
                    self.pipe, theirs = multiprocessing.Pipe()
                    multiprocessing.Process(target=_utils.work, args=[theirs], daemon=True).start()
            def time_it(self): self.pipe.send(True), time.sleep(0.003), self.pipe.recv()
        """,
    )
    for line in "pass", on_head_only:
        checkout.write("torchrl/_utils.py", source.format(line))
        checkout.save("Work")
    _, cases = gate(project, checkout, "HEAD^", "--quick", "--factor", "2", expect=1)
    (case,) = cases.values()
    assert case["verdict"] == verdict
    assert ["workers" in cost["per"] for cost in case["hidden_costs"]] == [True] * (
        verdict == "slower"
    )


def test_a_call_of_seconds_fails_on_few_calls(project, checkout, tmp_path):
    on_head(
        project,
        f"""
        class Signal:
            multiprocess = [{{}}]
            def time_it(self):
                _utils.wait()
                head() and open({str(tmp_path / "calls")!r}, "a").write(".")
        """,
    )
    checkout.write("torchrl/_utils.py", "import time\ndef wait(): time.sleep(0.001)\n")
    checkout.save("Before")
    checkout.write("torchrl/_utils.py", "import time\ndef wait(): time.sleep(1)\nCHANGED = 1\n")
    checkout.save("Lose a signal")
    (case,) = gate(project, checkout, "HEAD^", expect=1)[1].values()
    assert (case["verdict"], case["pairs"]) == ("slower", 4) and case["low"] > 20
    assert len((tmp_path / "calls").read_text()) < 40
