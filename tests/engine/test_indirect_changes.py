"""Slowdowns that no timed line of Python shows, through `asv continuous` with no flag."""

import json
import uuid

import pytest
from conftest import figures

from .test_native import COMPILE

NATIVE = """
#include <Python.h>
#include <unistd.h>
static PyObject *work(PyObject *, PyObject *) { usleep(1000); Py_RETURN_NONE; }
static PyMethodDef methods[] = {{"work", work, METH_NOARGS}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_torchrl", 0, -1, methods};
PyMODINIT_FUNC PyInit__torchrl() { return PyModule_Create(&module); }
"""
SUITE = "from torchrl import work\ndef time_step(): work.step()\ndef time_other(): pass\n"
FILE, STEP = "torchrl/work.py", "extra.time_step"


@pytest.fixture
def commit(project, checkout):
    """Commits a file, and then an edit of it."""
    project.add_benchmarks(SUITE)
    project.variables |= {"TORCHRL_REPO": str(checkout.path), "TORCHRL_BENCH_RESULTS": "results"}

    def commit(text, old, new, file=FILE):
        checkout.write(file, text)
        base = checkout.save("Base")
        checkout.write(file, text.replace(old, new))
        return base, checkout.save("Head")

    return commit


def continuous(project, expect, **variables):
    folder = project.root / "report"
    project.asv(
        "continuous", "HEAD^", "HEAD", expect=expect, TORCHRL_BENCH_REPORT=folder, **variables
    )
    report = json.loads((folder / "report.json").read_text())
    verdicts = {row["name"]: row["verdict"] for row in report["cases"] + report["tests"]}
    return verdicts, [(row["function"], row["reason"]) for row in report["unmeasured"]]


def test_a_class_attribute_behind_an_instance_fails_and_is_not_carried(project, commit):
    source = "import time\nclass Config:\n    size = 1\nCONFIG = Config()\n"
    commits = commit(f"{source}def step(): time.sleep(CONFIG.size / 1000)", "= 1", "= 3")
    assert continuous(project, expect=1) == ({STEP: "slower"}, [])
    project.asv("run", "--quick", "HEAD~2..HEAD")
    before, after = (figures(project.result(commit))[STEP] for commit in commits)
    assert after > 2 * before


def test_an_extension_that_a_function_imports_is_reached(project, checkout, commit):
    (project.root / "torchrl_bench/worker/standalone/compile_native.py").write_text(COMPILE)
    checkout.write(FILE, "def step():\n    from torchrl import _torchrl\n    _torchrl.work()")
    commit(f"{NATIVE}// {uuid.uuid4()}\n", "1000", "3000", file="torchrl/csrc/module.cpp")
    listed = [("<file>", "no trace follows native code")]
    assert continuous(project, expect=1) == ({STEP: "slower"}, listed)


@pytest.mark.parametrize(
    "source",
    [
        "SIZE = int(os.environ.get('SIZE', 1))\ndef step(): time.sleep(SIZE / 1000)",
        "def size(): return int(os.environ.get('OTHER', 1))\n"
        "def step(): time.sleep(int(os.environ.get('SIZE') or size()) / 1000)",
    ],
    ids=["at import", "in a call"],
)
def test_a_trace_holds_only_under_the_variables_that_it_read(project, commit, source):
    commit(f"import os, time\n{source}", ", 1)", ", 3)")
    assert continuous(project, expect=0, SIZE=1)[0] == {}
    assert continuous(project, expect=1)[0] == {STEP: "slower"}


def test_a_line_of_a_set_up_is_timed_by_a_test_or_listed(project, checkout, commit):
    project.add_benchmarks(f"{SUITE}time_step.setup = lambda: work.prepare()")
    source = "import functools, time\ndef load():\n    time.sleep(0.001)\n"
    source += "prepare = functools.cache(load)\ndef step(): time.sleep(0.001)"
    commit(source, "  time.sleep(0.001)", "  time.sleep(0.004)")
    assert continuous(project, expect=0)[1] == [("load", "only a set-up runs it")]
    checkout.write("test/test_work.py", "from torchrl import work\ndef test_load(): work.load()")
    commit(source, "  time.sleep(0.001)", "  time.sleep(0.004)")
    verdicts, unmeasured = continuous(project, expect=1)
    assert verdicts["test/test_work.py::test_load"] == "slower" and not unmeasured


def test_a_branch_for_the_compiler_gets_a_compiled_timing(project, commit):
    # The toy's compiler does nothing, so the case says by itself that it compiles.
    project.add_benchmarks(
        f"{SUITE}import torch\n"
        "def time_compiled():\n"
        "    torch.compiler.is_compiling = lambda: True\n"
        "    work.step()\n"
        "time_compiled.gate = []\n"
    )
    source = "import time, torch\ndef step():\n"
    commit(f"{source}    time.sleep(0.001 if torch.compiler.is_compiling() else 0.002)", "01", "04")
    verdicts, unmeasured = continuous(project, expect=1)
    assert verdicts["extra.time_compiled"] == "slower" and not unmeasured
