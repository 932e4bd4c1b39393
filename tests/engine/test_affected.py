"""`gate --affected`, the changed lines that no case runs, and `coverage`."""

import json

import pytest
from conftest import gate

LOSSES = '''
import time

class First:
    def forward(self, option=False):
        """Words."""
        if option:
            return sum(range(500))
        return sum(range(1000))

class Second:
    def forward(self, never=False):
        if never:
            return 0
        return sum(range(2000))

class Unused:
    def forward(self): return 3
'''
SUITE = """
from torchrl import objectives

def time_first(): objectives.First().forward()
def time_second(): objectives.Second().forward()
def time_option(): objectives.First().forward(option=True)
time_option.gate = []
"""


@pytest.fixture
def edit(project, checkout):
    """Commits an edit of the losses, on top of the earlier ones."""
    project.add_benchmarks(SUITE)
    file = checkout.path / "torchrl" / "objectives" / "__init__.py"
    file.parent.mkdir()
    file.write_text(LOSSES)
    checkout.save("Losses")

    def commit(*replacements):
        for old, new in replacements:
            file.write_text(file.read_text().replace(old, new))
        checkout.save("Edit")

    return commit


def affected(project, checkout, expect, *more):
    _, cases = gate(project, checkout, "HEAD^", "--affected", "--quick", *more, expect=expect)
    report = json.loads((project.root / "my report" / "report.json").read_text())
    return report, {name.removeprefix("extra.time_"): row["verdict"] for name, row in cases.items()}


def test_only_what_a_change_reaches_is_measured(project, checkout, edit):
    edit(("Words.", "Other words."))
    report, verdicts = affected(project, checkout, expect=0)
    assert not verdicts and report["left_out"] == ["extra.time_first", "extra.time_second"]
    assert "nothing was measured" in report["summary"]

    edit(("range(2000)", "range(20000)"), ("return 0", "return 1"), ("return 3", "return 4"))
    report, verdicts = affected(project, checkout, expect=1)
    assert verdicts == {"second": "slower"} and report["left_out"] == ["extra.time_first"]
    file, not_run = (
        "torchrl/objectives/__init__.py",
        {"reason": "nothing that was compared runs it"},
    )
    assert report["unmeasured"] == [
        {"file": file, "function": "Second.forward", "lines": [14], **not_run},
        {"file": file, "function": "Unused.forward", "lines": [18], **not_run},
    ]
    for name in "report.md", "report.html":
        text = next(project.root.rglob(name)).read_text()
        assert f"{file}:14  Second.forward" in text and "does not reach" in text

    edit(("range(500)", "range(50000)"))
    report, verdicts = affected(project, checkout, expect=1)
    assert verdicts["option"] == "slower" and "second" not in verdicts and not report["unmeasured"]


def test_a_case_outside_the_profile_that_the_change_breaks_fails(project, checkout, edit):
    edit(("range(500)", "range(1 // 0)"))
    assert affected(project, checkout, 1, "--factor", "2")[1]["option"] == "broken"


def test_a_case_that_alone_enters_an_edited_function_is_added(project, checkout, edit):
    body = "def forward(self):\n        def step(): return 3\n        return step"
    edit(("def forward(self): return 3", body))
    entering = "def time_scan(): objectives.Unused().forward()\ntime_scan.gate = []"
    project.add_benchmarks(SUITE + entering)
    edit(("def step(): return 3", "def step():\n            return 3"))
    edit(("return 3", "return 4"))
    assert list(affected(project, checkout, 0, "--factor", "2")[1]) == ["scan"]


def test_a_cached_failure_ends_with_the_fix_of_the_function_that_it_names(project, checkout, edit):
    project.add_benchmarks(SUITE + "def time_new(): objectives.Unused().forward(size=1)")
    edit(("Words.", "Other words."))
    affected(project, checkout, 0)
    edit(("forward(self): return 3", "forward(self, size): return 3"))
    assert affected(project, checkout, 0)[1] == {"new": "fixed"}


def test_a_failure_of_the_machine_is_not_remembered(project, checkout, edit, tmp_path):
    project.add_benchmarks(
        "from torchrl import objectives\n"
        f"def time_second(): open({str(tmp_path / 'data')!r}), objectives.Second().forward()"
    )
    edit(("range(2000)", "range(50000)"))
    gate(project, checkout, "HEAD^", "--quick", expect=2)
    (tmp_path / "data").touch()
    assert affected(project, checkout, expect=1)[1] == {"second": "slower"}


def test_a_case_that_fails_on_base_gets_a_line_and_decides_nothing(project, checkout, edit):
    project.add_benchmarks(SUITE + "def time_failing(): objectives.Unused().missing()")
    edit(("range(2000)", "range(1999)"))
    report, verdicts = affected(project, checkout, 0, "--factor", "2")
    assert list(verdicts) == ["second"] and "time_failing fails on base" in report["notes"][0]


def test_a_removed_branch_that_no_case_took_is_not_measured(project, checkout, edit):
    edit(("        if never:\n            return 0\n", ""))
    report, verdicts = affected(project, checkout, 0, "--factor", "2")
    assert list(verdicts) == ["second"]
    assert [row["function"] for row in report["unmeasured"]] == ["Second.forward"]


def test_a_cached_trace_is_dropped_when_base_comes_to_run_other_code(project, checkout, edit):
    edit(("return 3", "return 4"))
    assert affected(project, checkout, expect=0)[1] == {}
    edit(("return sum(range(2000))", "return Unused().forward()"))
    edit(("return 4", "return sum(range(50000))"))
    assert affected(project, checkout, expect=1)[1] == {"second": "slower"}


def test_a_head_that_does_not_import_fails_though_no_case_is_reached(project, checkout, edit):
    checkout.append("torchrl/envs/utils.py", "SPARE = 1\n")
    checkout.append("torchrl/__init__.py", "from .envs.utils import SPARE\n")
    checkout.save("A constant")
    checkout.write("torchrl/envs/utils.py", "")
    checkout.save("Without it")
    assert "SPARE" in affected(project, checkout, expect=1)[0]["error"]


def test_shards_share_the_affected_cases(project, checkout, edit, tmp_path):
    edit(("range(500)", "range(50000)"), ("return 3", "return 4"))
    for index in 1, 2:
        shard = "--shard", f"{index}/2", "--report", tmp_path / str(index)
        arguments = "gate", "HEAD^", "--repo", checkout.path, "--affected", "--quick", *shard
        project.start("torchrl-bench", *arguments).wait()
    project.bench("merge", tmp_path / "1", tmp_path / "2", "--report", tmp_path / "all", expect=1)
    report = json.loads((tmp_path / "all" / "report.json").read_text())
    assert sorted(row["name"] for row in report["cases"]) == [
        "extra.time_first",
        "extra.time_option",
    ]
    assert report["left_out"] == ["extra.time_second"]
    assert [row["function"] for row in report["unmeasured"]] == ["Unused.forward"]


def test_coverage_counts_classes_and_lines(project, checkout, edit):
    output = project.bench("coverage", "--repo", checkout.path)
    assert "2 of 3 (67%)" in output and "5 of 7 (71%)" in output and "objectives: Unused" in output
    assert "4 of 7" in project.bench("coverage", "--repo", checkout.path, "--profile", "gate")


def test_a_circular_import_fails_though_the_suite_s_order_hides_it(project, checkout, edit):
    checkout.append("torchrl/envs/__init__.py", "A = 1\nfrom torchrl.objectives import First\n")
    checkout.save("Envs need the losses")
    edit(("import time\n", "import time\nfrom torchrl.envs import A\n"))
    output, _ = gate(project, checkout, "HEAD^", "HEAD", expect=1)
    assert "circular import" in output


def test_a_failure_that_comes_late_is_broken(project, checkout, edit):
    edit(
        ("import time\n", "import time\nCALLS = []\n"),
        ("return sum(range(2000))", "return time.sleep(0.01)"),
    )
    late = "CALLS.append(1); assert len(CALLS) < 60; return time.sleep(0.01)"
    edit(("return time.sleep(0.01)", late))
    _, rows = gate(project, checkout, "HEAD^", "HEAD", expect=1)
    assert rows["extra.time_second"]["verdict"] == "broken"
