"""`--help` groups the commands, and shows each one's own options."""

import re

import pytest

from torchrl_bench import cli
from torchrl_bench.cli.commands import GROUPS


def help_of(capsys, *command):
    with pytest.raises(SystemExit, match="0"):
        cli.main([*command, "--help"])
    return capsys.readouterr().out


def test_each_command_is_in_a_group_and_gives_its_exit_codes(capsys):
    text = help_of(capsys)
    assert all(f"\n{group}:\n" in text for group in GROUPS)
    commands = re.findall(r"(?m)^  (\w+) +[A-Z]", text)
    assert len(commands) == 19
    assert all("Exit codes." in help_of(capsys, command) for command in commands)


def test_an_option_that_does_not_apply_is_accepted_and_not_shown(capsys):
    assert "--jobs" in help_of(capsys, "gate") and "--jobs" not in help_of(capsys, "list")
    assert cli.main(["list", "--jobs", "2", "-b", "StepMDP"]) == 0
