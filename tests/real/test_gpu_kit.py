"""The acceptance of a GPU, on the pretend one, in an environment like a GPU node's."""

import json
import os
import subprocess
import sys

import pytest

from torchrl_bench.base import paths

OF_A_NODE = ("torch", "functorch", "numpy", "sympy", "mpmath", "networkx", "jinja2", "markupsafe")
OF_A_NODE += ("filelock", "fsspec", "typing_extensions", "setuptools", "_distutils_hack")


@pytest.mark.full
def test_a_node_without_asv_or_an_index_is_accepted_in_resumable_steps(shared_torch, tmp_path):
    version, kit, node = "{}.{}".format(*sys.version_info), tmp_path / "my kit", tmp_path / "node"
    script = paths.PROJECT / "scripts" / "gpu_kit.py"
    subprocess.run([sys.executable, script, kit, "--python-version", version], check=True)
    assert sum(file.stat().st_size for file in kit.rglob("*") if file.is_file()) < 60e6
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", node], check=True)
    packages = f"lib/python{version}/site-packages"
    for entry in (shared_torch.runtime.path / packages).iterdir():
        if entry.name.lower().startswith(OF_A_NODE):
            (node / packages / entry.name).symlink_to(entry)
    variables = {"PATH": "/usr/bin:/bin", "HOME": tmp_path, "TMPDIR": os.getenv("TMPDIR", "/tmp")}
    variables |= {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull, "CXX": "none"}

    def accept(*options):
        command = "sh", kit / "accept.sh", node / "bin" / "python", *options
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    assert "sees no GPU" in (refused := accept()).stderr and refused.returncode == 2, refused
    for options in ("--steps=2",), ("--steps=4",), ("--only=trial", "--steps=1"):
        assert (done := accept("--pretend", *options)).returncode == 3, done
    steps = json.loads((tmp_path / "gpu-figures" / "steps.json").read_text())["steps"]
    assert len(steps) == 7 and {name.split()[0] for name in steps} == {"check", "syncs", "trial"}
    figures = (tmp_path / "gpu-figures" / "figures.md").read_text()
    assert figures.startswith("A pretend GPU") and "| 10% slowdown caught | 1 of 1 |" in figures
