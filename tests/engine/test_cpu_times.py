"""The work of a case with workers leaves out the caller's spinning."""

import subprocess
import sys

SPINS = """
import multiprocessing, os
from torchrl_bench.worker.instruments import cpu_times
context = multiprocessing.get_context("fork")
(ours, theirs), done, spins = context.Pipe(), context.RawValue("b"), []
def serve():
    while theirs.recv():
        sum(range(100_000))
        done.value = 1
def call():
    done.value = 0
    ours.send(True)
    while not done.value: spins.append(1)
context.Process(target=serve, daemon=True).start()
work = cpu_times.of_calls(call, 5, min(os.sched_getaffinity(0)))
print(len(spins), [seconds > 0 for seconds in work.workers])
"""


def test_a_caller_finds_its_workers_done_after_each_message():
    assert subprocess.check_output([sys.executable, "-c", SPINS], text=True) == "0 [True]\n"
