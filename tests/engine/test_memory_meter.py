"""benchmarks/support/resident.py, on allocations of a known size."""

import subprocess
import textwrap

import pytest

from torchrl_bench.base import paths

PRELUDE = """
import mmap, multiprocessing, os
from benchmarks.support import resident

def filled(megabytes): return b"1" * int(megabytes * 1e6)

def in_worker(work):
    "Returns when a forked worker has done the work. The worker keeps the result."
    ours, theirs = multiprocessing.Pipe()
    def serve():
        kept = work()
        theirs.send(None)
        theirs.recv()
    multiprocessing.get_context("fork").Process(target=serve, daemon=True).start()
    ours.recv()
    return ours

earlier = filled(100)
with resident.metering() as meter:
    start = meter.in_use()
    meter.forget_peaks()
{}
    print(meter.peak() / 1e6, (meter.in_use() - start) / 1e6)
"""


@pytest.fixture
def megabytes(shared_torch):
    """The peak and the growth over some code, in a process that already holds 100 MB."""

    def run(code):
        script = PRELUDE.format(textwrap.indent(code, "    "))
        command = [shared_torch.runtime.python, "-B", "-c", script]
        return tuple(map(float, subprocess.check_output(command, cwd=paths.PROJECT).split()))

    return run


SHARED = "shared = mmap.mmap(-1, 40_000_000)\nfor _ in range(400): shared.write(filled(0.1))\n"


@pytest.mark.parametrize(
    ("code", "peak", "growth"),
    [
        pytest.param("pass", 0, 0, id="what was there before"),
        pytest.param("kept = filled(40)", 40, 40, id="kept"),
        pytest.param("filled(40); filled(30)", 40, 0, id="freed"),
        pytest.param("filled(80); meter.forget_peaks(); filled(20)", 20, 0, id="forgotten"),
        pytest.param("pipe = in_worker(lambda: None)", 0, 0, id="what a worker inherits"),
        pytest.param("pipe = in_worker(lambda: filled(40))", 40, 40, id="a worker's"),
        pytest.param("pipe = in_worker(lambda: len(filled(40)))", 40, 0, id="a worker's peak"),
        pytest.param(
            "pipe = in_worker(lambda: filled(40)); pipe.send(0); os.wait()", 40, 0, id="ended"
        ),
        pytest.param(
            SHARED + "pipe = in_worker(lambda: shared.find(b'2', 0))", 40, 40, id="shared, once"
        ),
    ],
)
def test_what_counts(megabytes, code, peak, growth):
    # The kernel counts resident pages in batches for each core.
    assert megabytes(code) == pytest.approx((peak, growth), abs=6)


def test_a_small_leak_is_seen_and_garbage_is_not(megabytes):
    assert megabytes("kept = [bytes(4000) for _ in range(50)]")[1] == pytest.approx(0.2, abs=0.02)
    assert megabytes("kept = [object() for _ in range(10_000)]")[1] > 0.16
    assert abs(megabytes("cycle = [filled(5)]; cycle.append(cycle); del cycle")[1]) < 0.02
