"""The repository's own tests and new benchmarks, for changed lines that no case runs."""

import csv
import ctypes
import json
import shlex
from types import SimpleNamespace

import pytest
from conftest import gate

from torchrl_bench.gate.repository_tests import comparison, run
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.stats.decision import Verdict

TOOLS = """
def used(): return sum(range(1000))

def tool():
    return sum(range(2000))

def remote():
    return 1

def exotic():
    return 1
"""
TESTS = """
import os, socket, time, pytest
from torchrl import tools

@pytest.fixture
def slow_fixture(): time.sleep(0.02)

class TestTools:
    @pytest.mark.parametrize("size", [1])
    def test_tool(self, slow_fixture, size): assert tools.tool()

def test_remote():
    socket.socket().bind(("127.0.0.1", 0))
    tools.remote()

def test_exotic():
    import no_such_package
    tools.exotic()
"""
TOOL = "test/test_tools.py::TestTools::test_tool[1]"
BENCHMARK = "from torchrl.tools import {0}\ndef test_speed(benchmark): benchmark({0})\n"


@pytest.fixture
def edit(project, checkout):
    project.add_benchmarks("from torchrl import tools\ndef time_used(): tools.used()")
    checkout.write("torchrl/tools.py", TOOLS)
    checkout.write("test/test_tools.py", TESTS)
    checkout.write("benchmarks/__init__.py", "")
    checkout.save("Tools")

    def commit(old="", new=""):
        checkout.write("torchrl/tools.py", TOOLS.replace(old, new))
        checkout.save("Edit")

    return commit


def gated(project, checkout, expect, *more):
    output, _ = gate(project, checkout, "HEAD^!", *more, expect=expect)
    report = json.loads((project.root / "my report" / "report.json").read_text())
    return output, report, {row["name"]: row for row in report["tests"]}


def test_a_large_slowdown_that_only_a_test_runs_heads_the_report(project, checkout, edit):
    edit("range(2000)", "range(20000)")
    table = project.root / "all.csv"
    output, report, tests = gated(project, checkout, 1)
    project.bench("export", project.root / "my report" / "report.json", "--csv", table)
    assert f"\n  1. {TOOL}: " in output and "tool at torchrl/tools.py:5" in output
    assert report["changed_lines"] == {"total": 1, "by_tests": 1, "on_head_only": 0, "elsewhere": 0}
    assert not report["unmeasured"] and tests[TOOL]["head"] < 0.01, "The fixture was timed"
    assert [row["verdict"] for row in csv.DictReader(table.open())] == ["", "slower"]

    setting, _, *command = shlex.split(tests[TOOL]["reproduce"])
    project.variables |= dict([setting.split("=", 1)])
    command[-3] = f"{checkout.path}/{command[-3]}"
    assert "FAIL: 1 slower" in project.bench(*command, expect=1)

    assert f"--accept '{TOOL}'" in output
    pasted = "--accept", TOOL, "--accept", "test/test_other.py::test_it[True-cpu]"
    assert gated(project, checkout, 0, *pasted)[2][TOOL]["accepted"]
    _, report, tests = gated(project, checkout, 0, "--no-tests")
    assert not tests and [row["function"] for row in report["unmeasured"]] == ["tool"]


def test_shards_measure_the_tests_once(project, checkout, edit):
    edit("range(2000)", "range(20000)")
    parts, merged = project.root / "parts", project.root / "merged"
    for index, code in (1, 1), (2, 0):
        options = "--shard", f"{index}/2", "--report", parts / str(index)
        project.bench("gate", "HEAD^!", "--repo", checkout.path, *options, expect=code)
    project.bench("merge", parts, "--report", merged, expect=1)
    report = json.loads((merged / "report.json").read_text())
    assert [row["name"] for row in report["tests"]] == [TOOL] and not report["unmeasured"]


def test_a_test_that_needs_a_network_or_a_package_is_left_out(project, checkout, edit):
    edit("return 1", "return 2")
    output, report, tests = gated(project, checkout, 0)
    reasons = {name.partition("::")[2]: why for name, why in report["tests_left_out"].items()}
    assert "Network is unreachable" in reasons["test_remote"]
    assert "no_such_package" in reasons["test_exotic"] and not tests
    assert [row["function"] for row in report["unmeasured"]] == ["remote", "exotic"]
    assert "add a pytest-benchmark test" in output


def test_new_code_and_its_benchmark_get_heads_figures_and_pass(project, checkout, edit):
    checkout.write("benchmarks/test_new.py", BENCHMARK.format("fresh"))
    checkout.append("test/test_tools.py", "def test_other(): tools.other()\n")
    edit("def remote", "def fresh():\n    return 1\ndef other():\n    return 2\ndef remote")
    output, report, tests = gated(project, checkout, 0)
    assert tests.keys() == {"benchmarks/test_new.py::test_speed", "test/test_tools.py::test_other"}
    assert all(row["head"] > 0 and row["base"] is None for row in tests.values())
    assert output.count(" on head\n") == 2 and not report["unmeasured"]


def test_a_change_that_only_adds_a_benchmark_sees_its_figures(project, checkout, edit):
    checkout.write("benchmarks/test_new.py", BENCHMARK.format("tool"))
    edit()
    (row,) = gated(project, checkout, 0)[2].values()
    assert row["base"] > 0 and row["head"] > 0


def test_a_new_benchmark_by_itself_passes(project, checkout, edit):
    checkout.write("benchmarks/test_new.py", BENCHMARK.format("fresh"))
    edit("def remote", "def fresh():\n    return 1\ndef remote")
    suite = checkout.path / "benchmarks" / "test_new.py"
    _, cases = gate(project, checkout, "HEAD^!", "--suite", suite, expect=0)
    assert [row["head"] > 0 for row in cases.values()] == [True]
    # Where the sides' packages differ, one of those may be why base skips.
    gate(
        project, checkout, "HEAD^!", "--suite", suite, "--base-with", "tensordict==0.14.3", expect=2
    )


HANG = "__import__('time').sleep(600)"


def test_a_slowdown_beyond_a_tests_time_limit_fails(project, checkout, edit):
    edit("sum(range(2000))", "__import__('time').sleep(1) or 1")
    output, report, tests = gated(project, checkout, 1)
    assert f"\n  1. {TOOL}: " in output and tests[TOOL]["low"] > 100 and not report["unmeasured"]


def test_a_hang_fails_as_a_lower_bound_unless_it_is_accepted(project, checkout, edit):
    edit("sum(range(2000))", HANG)
    output, _, tests = gated(project, checkout, 1)
    assert f"\n  1. {TOOL}: at least " in output and "tool at torchrl/tools.py" in output
    assert tests[TOOL]["note"].startswith("Head was stopped")
    assert gated(project, checkout, 0, "--accept", "test_tool")[2][TOOL]["accepted"]


@pytest.mark.parametrize(
    ("source", "slow", "name"),
    [
        ("@pytest.fixture\ndef made(): tools.tool()\ndef test_a(made): pass", HANG, "::test_a"),
        ("tools.tool()\ndef test_a(): tools.tool()", HANG, ""),
        # Only a pair makes a third call.
        ("def test_a(): tools.tool()", f"next(CALLS) > 1 and {HANG}", "::test_a"),
    ],
    ids=["fixture", "import", "later call"],
)
def test_a_hang_fails_wherever_it_is(project, checkout, edit, source, slow, name):
    checkout.write("test/test_tools.py", f"import pytest\nfrom torchrl import tools\n{source}\n")
    edit()
    edit("sum(range(2000))", f"{slow}\nCALLS = __import__('itertools').count()")
    assert f"\n  1. test/test_tools.py{name}: at least " in gated(project, checkout, 1)[0]


def test_accepting_both_versions_of_a_file_that_hangs_leaves_the_other_tests_measured():
    stage = run.Stage(None, SimpleNamespace(accept=["test_a"]), *[None] * 4)
    hanging = [CaseResult(comparison.named("test/test_a.py", 2), Verdict.SLOWER)] * 2
    assert not stage._fail(hanging) and len(run._once_each(hanging)) == 1


def test_a_crash_of_the_stage_is_no_pass(project, checkout, edit):
    checkout.write("test/conftest.py", "import os\nos._exit(3)\n")
    edit("range(2000)", "range(2001)")
    output, report, _ = gated(project, checkout, 2)
    assert "exit code 3" in output and "--no-tests" in report["missing_evidence"][0]


def test_files_that_do_not_import_cost_only_their_own_tests(project, checkout, edit):
    checkout.write("test/conftest.py", "from torchrl.tools import fresh\n")
    checkout.write("test/test_exits.py", "import sys\nsys.exit(1)\ndef test_a(): tool()\n")
    checkout.write("benchmarks/conftest.py", "import time\ntime.sleep(600)\n")
    checkout.write("benchmarks/test_new.py", BENCHMARK.format("tool"))
    edit("range(2000))", "range(20000))\nfresh = 1")
    _, report, tests = gated(project, checkout, 1)
    assert tests[TOOL]["verdict"] == "slower"
    assert "takes too long" in report["tests_left_out"]["benchmarks/test_new.py"]
    assert "exits with 1" in report["tests_left_out"]["test/test_exits.py"]


@pytest.mark.parametrize(
    "test",
    [
        "def test_all():\n for size in tools.SIZES: tools.work(size)",
        "@pytest.mark.parametrize('size', tools.SIZES, ids=lambda _: 'a')\n"
        "def test_first(size): tools.work(size)",
    ],
)
def test_a_test_that_head_gives_more_to_do_does_not_block(project, checkout, edit, test):
    library = TOOLS + "SIZES = {}\ndef work(size):\n    return sum(range(size)) + {}\n"
    checkout.write("test/test_tools.py", f"import pytest\nfrom torchrl import tools\n{test}\n")
    for sizes, term in ([2000, 1], 0), ([40000, 2000, 1], 1):
        checkout.write("torchrl/tools.py", library.format(sizes, term))
        checkout.save("Sizes")
    assert "On head, the test itself has other" in gated(project, checkout, 0, "--all")[0]


def test_bases_version_is_compared_if_heads_needs_new_code(project, checkout, edit):
    checkout.write("test/test_tools.py", TESTS.replace("tools.tool()", "tools.tool() + tools.NEW"))
    edit("range(2000))", "range(20000))\nNEW = 1")
    row = gated(project, checkout, 1)[2][TOOL]
    assert "base's version" in row["note"] and "--suite" not in row["reproduce"]
    assert "--factor" not in row["reproduce"]


@pytest.mark.skipif(ctypes.CDLL(None).syscall(444, 0, 0, 1) < 0, reason="No Landlock")
def test_a_test_cannot_write_outside_its_scratch_folder(project, checkout, edit):
    mine = checkout.path / "written"
    source = "def test_tool(tmp_path):\n (tmp_path / 'a').touch(), tools.tool()\n"
    source += f" open({str(mine)!r}, 'w')"
    checkout.write("test/test_tools.py", f"from torchrl import tools\n{source}\n")
    edit("range(2000)", "range(2001)")
    (reason,) = gated(project, checkout, 0)[1]["tests_left_out"].values()
    assert "PermissionError" in reason and "written" in reason and not mine.exists()


def test_a_test_that_kills_its_process_on_head_is_broken(project, checkout, edit):
    edit("sum(range(2000))", "__import__('os').abort()")
    output, _, tests = gated(project, checkout, 1, "--shard", "1/1")
    assert TOOL in output and "died twice" in output and tests[TOOL]["verdict"] == "broken"
    project.bench("merge", project.root / "my report", "--report", project.root / "all", expect=1)


def test_more_calls_of_a_mock_excuse_no_slowdown(project, checkout, edit):
    library = TOOLS + "def drive(env):\n    return [env() for _ in range({})]\n"
    test = "def env(): return sum(range(2000))\ndef test_a(): tools.drive(env)\n"
    checkout.write("test/test_tools.py", f"from torchrl import tools\n{test}")
    for calls in 1, 20:
        checkout.write("torchrl/tools.py", library.format(calls))
        checkout.save("Calls")
    assert "\n  1. test/test_tools.py::test_a: " in gated(project, checkout, 1)[0]
