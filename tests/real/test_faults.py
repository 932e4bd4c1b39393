"""Faults that need real sources."""

import signal

import pytest
from conftest import STEP_MDP, kill_when_running

from torchrl_bench.base import paths


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_kill_during_compilation_stops_the_compiler(project, checkout, number):
    checkout.append("torchrl/csrc/utils.cpp", f"// Never finished {number}\n")
    checkout.save("New sources")
    process = project.start("torchrl-bench", "run", "-b", STEP_MDP, "--repo", checkout.path)
    kill_when_running(process, "cc1plus", number)
    assert all(any(folder.iterdir()) for folder in paths.cache("native").glob("[!.]*"))
    assert not list(project.root.glob("results*/*/*/*-*.json"))
