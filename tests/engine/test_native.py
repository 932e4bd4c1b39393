"""The gate compiles the native extension only if a case uses it. The toy's is a line of C."""

import uuid

import pytest
from conftest import change, gate, on_head

from torchrl_bench.environments import native
from torchrl_bench.worker.standalone import stand_in

COMPILING = "Compiling TorchRL's native extension"
MODULE = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_torchrl"};
PyMODINIT_FUNC PyInit__torchrl() {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "FAST", 1);
    return made;
}
"""
# The toy's torch cannot compile.
COMPILE = """
import subprocess, sys, sysconfig
command = "c++ -shared -fPIC torchrl/csrc/module.cpp -o _torchrl.so".split()
subprocess.run([*command, "-I", sysconfig.get_path("include")], cwd=sys.argv[1], check=True)
"""
FALLBACK = """
try:
    from torchrl._torchrl import FAST
except ImportError:
    FAST = 0
def is_fast():
    try:
        return FAST > 0
    except BaseException:
        return False
"""


@pytest.fixture
def with_sources(checkout):
    """The commit that adds sources which no cache holds."""
    checkout.write("torchrl/csrc/module.cpp", f"{MODULE}// {uuid.uuid4()}\n")
    checkout.append("torchrl/_utils.py", FALLBACK)
    return checkout.save("An extension")


def test_only_a_case_that_uses_it_waits_for_the_compiler(project, checkout, with_sources):
    (project.root / "torchrl_bench/worker/standalone/compile_native.py").write_text(COMPILE)
    on_head(
        project,
        """
        def time_plain(): time.sleep(0.01 if head() else 0.001)
        def time_hides_its_use():
            if not _utils.is_fast(): return
            time.sleep(0.01 if head() else 0.001)
        """,
    )
    change(checkout)
    for name, compiles in ("plain", False), ("hides", True):
        output, cases = gate(project, checkout, "HEAD^", "HEAD", "-b", name, "--quick", expect=1)
        assert (COMPILING in output) == ("starting again" in output) == compiles
        assert [row["verdict"] for row in cases.values()] == ["slower"]


def test_a_test_file_that_uses_it_repeats_no_case(project, checkout, with_sources):
    (project.root / "torchrl_bench/worker/standalone/compile_native.py").write_text(COMPILE)
    project.add_benchmarks("def time_plain(): pass")
    test = "assert _utils.is_fast()\ndef test_tool(): _utils.tool()\n"
    checkout.write("test/test_tool.py", f"from torchrl import _utils\n{test}")
    for size in 2000, 2001:
        checkout.append("torchrl/_utils.py", f"def tool():\n    return sum(range({size}))\n")
        checkout.save("Tool")
    output, _ = gate(project, checkout, "HEAD^!", expect=0)
    assert COMPILING in output and "starting again" not in output and "tests compare 1" in output


@pytest.mark.parametrize(
    ("file", "text", "waits"),
    [
        ("torchrl/_utils.py", "", True),
        ("torchrl/csrc/module.cpp", "// edited", False),
        ("setup.py", "Extension(extra_compile_args=['-O0'])", False),
    ],
)
def test_a_change_to_the_extension_is_compiled_at_once(
    checkout, with_sources, shared_torch, file, text, waits
):
    checkout.write(file, text)
    sides = [(shared_torch.runtime, commit) for commit in (with_sources, checkout.save("Edit"))]
    assert native.can_wait(checkout, sides) == waits


def test_registered_operators_and_a_missing_compiler_get_no_stand_in(
    checkout, with_sources, shared_torch, monkeypatch
):
    checkout.write("torchrl/csrc/operators.cpp", "TORCH_LIBRARY(torchrl, m) {}")
    assert not native.can_wait(checkout, [(shared_torch.runtime, checkout.save("Operators"))])
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert not native.can_wait(checkout, [(shared_torch.runtime, with_sources)])


@pytest.mark.parametrize(
    "use",
    ["x()", "x.size", "not x", "x == 1", "1 < x", "x | None", "x[0]", "isinstance(1, x)", "f'{x}'"],
)
def test_any_use_of_the_stand_in_leaves_a_note(tmp_path, monkeypatch, use):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    member = stand_in.SumSegmentTreeFp32
    assert not list(tmp_path.iterdir())
    with pytest.raises(RuntimeError):
        eval(use, {"x": member})
    assert (tmp_path / stand_in.NOTE).exists()
