"""The queue of the commands that wait to measure."""

import subprocess
import sys
from contextlib import ExitStack

from torchrl_bench.base import progress, queueing
from torchrl_bench.base.queueing import Status

WAITER = """
import logging, pathlib, sys
from torchrl_bench.base import queueing
logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
with queueing.turn(pathlib.Path(sys.argv.pop(1)), "measuring"):
    print("My turn")
    sys.stdin.read()
"""


def test_first_come_first_served_whoever_is_killed(tmp_path):
    def arrive(*arguments):
        command = [sys.executable, "-uc", WAITER, tmp_path / "queue", *arguments]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process, process.stdout.readline()

    with ExitStack() as stack:
        holder, said = arrive("gate", "--repo=https://token@example.org/rl")
        assert said == "My turn\n"
        waiters = []
        for position in range(4):
            waiter, said = arrive(f"waiter-{position}")
            assert f"gate --repo=https://example.org/rl` (pid {holder.pid}," in said
            assert (f"{position} more" in said) == bool(position)
            waiters.append(waiter)
        for killed in waiters.pop(1), holder:
            killed.kill()
            killed.wait()
        while waiters:
            first = waiters.pop(0)
            assert first.stdout.readline() == "My turn\n"
            for later in waiters:
                assert f"(pid {first.pid}," in later.stdout.readline()
            first.stdin.close()
            assert first.wait() == 0
    assert not list((tmp_path / "queue").iterdir())


def test_the_wait_is_estimated_from_what_is_left_of_earlier_runs_times():
    running, queued = Status(usual=100, started=1), Status(usual=240)
    assert queueing.estimate([running], 41).endswith("about 60 s.")
    assert queueing.estimate([running, queued], 41).endswith("about 5 min.")
    assert queueing.estimate([running, Status()], 41).endswith("at least 60 s.")
    assert "longer than usual" in queueing.estimate([running], 200)


def test_work_that_starts_again_keeps_its_place_and_those_behind_see_its_step(tmp_path):
    folder = tmp_path / "queue"
    with queueing.turn(folder, "measuring"):
        pass
    with ExitStack() as stack:
        with queueing.keeping_place():
            with queueing.turn(folder, "measuring"):
                progress.Progress().say("Round 3")
                command = [sys.executable, "-uc", WAITER, folder]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                waiter = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
                stack.callback(waiter.kill)
                said = waiter.stdout.readline()
                tickets = sorted(folder.glob("*.ticket"))
            with queueing.turn(folder, "measuring"):
                assert sorted(folder.glob("*.ticket")) == tickets and len(tickets) == 2
        assert waiter.stdout.readline() == "My turn\n"
    assert "It is at: Round 3." in said and "no earlier run" not in said


def test_a_long_step_says_how_much_is_left(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shown = progress.Progress()
    with shown.step("Tracing 4 cases", 4):
        for now[0] in 10, 40:
            shown.advance()
    assert capsys.readouterr().err.splitlines()[1:] == [
        "[  40 s] Tracing 4 cases: 50% done, about 40 s left"
    ]
