"""`--python` on a virtual environment that holds only torch and TorchRL's dependencies."""

import json
import os
import subprocess

import pytest
from conftest import STEP_MDP
from fake_packages import Clone, Index, Venv, write

from torchrl_bench.base import paths
from torchrl_bench.environments import existing
from torchrl_bench.environments.builds import Builder

TORCH = (
    *("torch", "functorch", "numpy", "sympy", "mpmath", "networkx", "fsspec"),
    *("jinja2", "markupsafe", "filelock", "typing_extensions", "packaging"),
)
SLOWDOWN = """

_step_mdp = step_mdp


def step_mdp(*args, **kwargs):
    for _ in range(3):
        _step_mdp(*args, **kwargs)
    return _step_mdp(*args, **kwargs)
"""
MODULE = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_torchrl", GREETING};
PyMODINIT_FUNC PyInit__torchrl() { return PyModule_Create(&module); }
"""


@pytest.fixture
def bare(shared_torch, build_release, tmp_path):
    """Made of links, which is quick. It has no pip, setuptools, ninja or asv_runner."""
    venv = Venv(tmp_path / "bare")
    (site,) = shared_torch.runtime.path.glob("lib/*/site-packages")
    sources = [file for name in TORCH for file in site.glob(f"{name}*")]
    for file in build_release("v0.15.0").path.iterdir():
        sources += [file] * (not file.name.startswith("torchrl"))
    for file in set(sources):
        (venv.site / file.name).symlink_to(file)
    return venv


def test_gate_run_and_publish_with_an_empty_cache_and_no_index(
    bare, project, checkout, tmp_path, monkeypatch
):
    base = checkout.commit("HEAD")
    checkout.append("torchrl/envs/utils.py", SLOWDOWN)
    checkout.save("Slower")
    Index(tmp_path / "index").be_the_only_one(monkeypatch)
    # Another TorchRL, as an editable install leaves it.
    write(tmp_path, {"other/torchrl/__init__.py": "raise SystemExit('the wrong TorchRL')"})
    write(bare.site, {"other.pth": f"import sys; sys.path.insert(0, {str(tmp_path / 'other')!r})"})
    project.variables |= {"TORCHRL_BENCH_CACHE": str(tmp_path / "cache"), "CXX": "none"}
    project.variables |= {"TORCHRL_REPO": str(checkout.path), "TORCH_SHOW_CPP_STACKTRACES": "0"}
    before, case = bare.state(), ("-b", STEP_MDP)

    options = (*case, "--python", bare.python, "--quick")
    output = project.bench("gate", base, "main", *options, "--report", "report", expect=1)
    assert "1 slower" in output
    assert "TORCH_SHOW_CPP_STACKTRACES" in (project.root / "report" / "report.json").read_text()
    project.bench("run", "main^!", *options)
    project.asv("run", "main^!", *case, "--quick", "-E", f"existing:{bare.python}")
    files = list(project.root.glob("results-other/*/*/*-existing-py3*.json"))
    assert len(files) == 1, "both commands add to one series"
    for file in files:
        loaded = json.loads(file.read_text())["requirements"]
        assert loaded["tensordict"] == "0.15.7" and "dm_control" not in loaded
        assert {"python", "$TORCH_SHOW_CPP_STACKTRACES"} <= set(loaded)
    project.bench("publish", npm_config_offline="true")
    assert list(project.root.glob("html/graphs/**/envs.StepMDP.time_step_mdp.json"))
    assert bare.state() == before


def test_a_flag_in_setup_py_reaches_the_compiler(bare, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    clone, greetings = Clone.create(tmp_path / "rl"), []
    clone.declare("tensordict")
    builder = Builder(existing.adopt(bare.python), clone)
    for greeting in "hello", "good day":
        flag = f'-DGREETING="{greeting}"'
        setup = f"Extension(extra_compile_args=[{flag!r}])"
        build = builder.build(clone.save({"torchrl/csrc/module.cpp": MODULE, "setup.py": setup}))
        assert build.path.is_relative_to(paths.cache())
        libraries = os.pathsep.join(map(str, bare.site.glob("torch/lib")))
        command = [bare.python, "-Bc", "from torchrl import _torchrl; print(_torchrl.__doc__)"]
        env = {"LD_LIBRARY_PATH": libraries}
        greetings.append(subprocess.check_output(command, cwd=build.path, env=env, text=True))
    assert greetings == ["hello\n", "good day\n"]
