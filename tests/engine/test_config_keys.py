"""Keys of asv's config that reach the build and the benchmarks."""

import json
from dataclasses import replace

import pytest
from fake_packages import write
from own_suites import opened

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.environments import native
from torchrl_bench.suite import catalog

SETUP = """
import os
flags = ["-O0"] if os.getenv("DEBUG", "0") == "1" else ["-O3"]
setup(ext_modules=[Extension(extra_compile_args=flags)])
"""
# In place of the compiler, it writes down what it was given.
COMPILE = """
import json, os, sys
given = [os.environ.get(name) for name in ("DEBUG", "LATER")], json.loads(sys.argv[3])["cxx"]
open(sys.argv[1] + "/_torchrl.so", "w").write(json.dumps(given))
"""


def configure(clone, **changes):
    content = json.loads(paths.CONFIG.read_text())
    content["matrix"] |= changes.pop("matrix", {})
    clone.write("asv.conf.json", json.dumps(content | changes))


def test_matrix_env_reaches_the_build_and_env_nobuild_shares_one(clone, tmp_path, monkeypatch):
    python = str(opened(clone).environment.runtime.python)
    write(clone.path, {"setup.py": SETUP, "torchrl/csrc/a.cpp": f"// {tmp_path}"})
    commit = clone.save("An extension")
    write(tmp_path, {"standalone/compile_native.py": COMPILE})
    for name in "describe_runtime.py", "describe_gpu.py":
        (tmp_path / "standalone" / name).symlink_to(paths.STANDALONE / name)
    monkeypatch.setattr(paths, "STANDALONE", tmp_path / "standalone")

    def built(**matrix):
        configure(clone, matrix=matrix)
        runtime = opened(clone, python=python).environment.runtime
        return native.ensure(runtime, clone, commit).folder / "_torchrl.so"

    plain = built(env_nobuild={"LATER": "1"})
    assert json.loads(plain.read_text()) == [[None, None], ["-O3"]] and built() == plain
    debug = built(env={"DEBUG": "1", "CFLAGS": "-g -Wall"})
    assert json.loads(debug.read_text()) == [["1", None], ["-g", "-Wall", "-O0"]]
    assert opened(clone).environment.recipe.variables == (("CFLAGS", "-g -Wall"), ("DEBUG", "1"))


def test_matrix_env_installs_torch_again_only_if_that_may_differ(clone):
    def name(env, **more):
        configure(clone, matrix={"env": env})
        recipe = opened(clone).environment.recipe
        return replace(recipe, matrix=recipe.matrix | more)._name

    assert name({}) == name({"OMP_NUM_THREADS": "2", "DEBUG": "1"}) != name({"PIP_PRE": "1"})
    assert name({}, mine="1.0") != name({"CFLAGS": "-O0"}, mine="1.0")


def test_the_built_in_suite_refuses_a_variable_that_it_would_override(clone):
    configure(clone, matrix={"env_nobuild": {"OMP_NUM_THREADS": "8"}})
    with pytest.raises(BenchError, match="always runs with OMP_NUM_THREADS=1"):
        opened(clone).workbench()


def test_the_default_timeout_holds_for_benchmarks_without_their_own(clone):
    clone.write("mine.py", "def time_a(): pass\ndef time_b(): pass\ntime_b.timeout = 7\n")
    configure(clone, default_benchmark_timeout=900)
    assert [case.timeout for case in catalog.load(opened(clone, suite="mine.py").suite)] == [900, 7]
    assert opened(clone).suite == paths.SUITE
