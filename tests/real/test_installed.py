"""The package as others get it, away from this checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from conftest import STEP_MDP, Checkout, change

from torchrl_bench.base import paths, shell


def pip(*arguments):
    shell.run(sys.executable, "-m", "pip", *arguments, "--no-deps", failure="pip failed.")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built as `pip install git+file://...` builds it: from what git holds."""
    source = Checkout(tmp_path_factory.mktemp("source"))
    for name in "torchrl_bench", "benchmarks":
        shutil.copytree(paths.PROJECT / name, source.path / name)
    for name in "pyproject.toml", "README.md", "asv.conf.json", ".gitignore":
        shutil.copy(paths.PROJECT / name, source.path)
    source.git("init")
    source.save("Release")
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", f"--wheel-dir={folder}", f"git+{source.path.as_uri()}")
    return next(folder.glob("*.whl"))


def test_the_wheel_has_one_top_level_package(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {n.partition("/")[0] for n in names if ".dist-info" not in n} == {"torchrl_bench"}
    assert "torchrl_bench/bundled/benchmarks/losses.py" in names
    meter = zipfile.ZipFile(wheel).read("torchrl_bench/worker/support/meter.py")
    assert meter == (paths.SUITE / "support" / "meter.py").read_bytes(), "a link became its file"


def test_it_runs_gates_and_publishes_inside_a_torchrl_clone(wheel, checkout, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv = tmp_path / "my venv é"
    shell.run(sys.executable, "-m", "venv", "--without-pip", venv, failure="No venv.")
    pip("--python", venv / "bin" / "python", "install", wheel)
    # Only the dependencies are borrowed. That folder's link to this checkout is not followed.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    installed = set(packages.rglob("*"))
    change(checkout)
    for name in "torchrl/__init__.py", "pip.py", "asv.py":
        checkout.write(name, "raise SystemExit('picked up from the current folder')\n")

    def bench(*arguments):
        done = subprocess.run(
            [venv / "bin" / "torchrl-bench", *arguments],
            cwd=checkout.path,
            env=os.environ | {"HOME": str(tmp_path), "TORCHRL_BENCH_CACHE": str(paths.cache())},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "PASS: 1 same" in bench("gate", "HEAD^", "-b", STEP_MDP, "--factor", "3")
    bench("run", "main^!", "-b", STEP_MDP)
    bench("publish")
    assert "step_mdp" in (checkout.path / "html" / "index.html").read_text()
    assert set(packages.rglob("*")) == installed
