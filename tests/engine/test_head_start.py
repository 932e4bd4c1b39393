"""The root that is started on a guess."""

import os

import pytest
from conftest import alive

from torchrl_bench.base import paths, shell, usage
from torchrl_bench.environments.runtime import Runtime
from torchrl_bench.process import head_start
from torchrl_bench.process.launcher import Host


def without_the_tests_name(clean=shell.clean_environment):
    return {name: value for name, value in clean().items() if name != "PYTEST_CURRENT_TEST"}


@pytest.fixture
def guessed(project, shared_torch, monkeypatch, tmp_path):
    """The host that was guessed, and the process id of its root."""
    monkeypatch.setattr(paths, "SUITE", project.root / "benchmarks")
    # A folder of its own, since one test changes it.
    (twin := tmp_path / shared_torch.runtime.path.name).mkdir()
    for entry in shared_torch.runtime.path.iterdir():
        (twin / entry.name).symlink_to(entry)
    monkeypatch.setattr(usage, "last_used", lambda _: twin)
    # pytest changes this between the set-up and the test.
    monkeypatch.setattr(shell, "clean_environment", without_the_tests_name)
    head_start.guess()
    yield Host(Runtime(twin), paths.SUITE, {}), head_start._guesses[0].root.pid
    head_start.discard()


def test_a_right_guess_serves_once(guessed):
    host, pid = guessed
    with host.start() as first, host.start() as second:
        assert first.call(os.getpid) == pid != second.call(os.getpid)
    assert not alive(pid)


@pytest.mark.parametrize("difference", ["variables", "environment", "installation"])
def test_a_wrong_guess_is_ended(guessed, difference, monkeypatch):
    host, pid = guessed
    if difference == "variables":
        host = Host(host.runtime, host.suite, {"A_SETTING": "1"})
    elif difference == "environment":
        monkeypatch.setenv("A_SETTING", "1")
    else:
        host.runtime.path.touch()
    with host.start() as root:
        assert root.pid != pid and not alive(pid)
