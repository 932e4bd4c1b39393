"""The README's and the tutorial's examples, as they are typed, give what they say."""

import os
import shutil
import subprocess

import manual
import pytest
from conftest import BIN

from torchrl_bench.base import paths

pytestmark = pytest.mark.full


def test_the_readme(project):
    shutil.copytree(paths.PROJECT / "results", project.root / "results")
    run, publish, gate = manual.commands(paths.PROJECT / "README.md")
    assert "0 slower" in (shown := project.run(*run)) and "0 faster" not in shown
    project.run(*publish)
    assert "test-machine" in (project.root / "html" / "index.html").read_text()
    assert "_sanitize_next_obs_nan" in project.run(*gate, expect=1)


def test_the_tutorial(project, tmp_path):
    _install, *steps = manual.blocks(paths.PROJECT / "docs" / "tutorial.md")
    own = {"HOME": str(tmp_path), "PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", "".join(steps)],
        env=os.environ | project.variables | own,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "FAIL: 3 slower" in done.stdout, done.stdout + done.stderr
    assert "\n  1. losses.DQN" in done.stdout and "\n  2. " not in done.stdout
    assert "nan_mask = torch.isnan(nxt)" in done.stdout.partition("times as fast")[0]
    assert "Outputs: 1 equal" in done.stdout.partition("times as fast")[2].partition("FAIL")[0]
    assert "Memory that grows with use" in done.stdout
    assert "item() at torchrl/objectives/dqn.py:373: calls 0 → 1 [in the diff]" in done.stdout
