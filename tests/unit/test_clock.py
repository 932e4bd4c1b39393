"""The stopwatch's view of other threads."""

import itertools
import time
from types import SimpleNamespace

import pytest

from torchrl_bench.worker.instruments import clock, spinning


@pytest.mark.parametrize("interrupted", range(4))
def test_an_interrupt_between_two_clocks_is_not_taken_for_another_thread(monkeypatch, interrupted):
    readings, clocks = itertools.count(), SimpleNamespace(own=1.0)

    def thread_time():
        clocks.own += 0.25 * (next(readings) == interrupted)
        return clocks.own

    fake = SimpleNamespace(process_time=lambda: clocks.own + 2, thread_time=thread_time)
    monkeypatch.setattr(clock, "time", fake)
    assert [clock._cpu_of_other_threads() for _ in range(2)] == [2, 2]


def test_jitter_does_not_add_up_to_a_worker_and_an_ended_worker_shows():
    assert sum(map(clock._used, [2e-7, -2e-7] * 1000)) == 0 and clock._used(-0.5) == 0.5


def test_only_a_loop_that_does_nothing_but_read_the_clock_spins():
    def spin():
        for _ in range(200_000):
            time.perf_counter()

    def time_each_step():
        for _ in range(200):
            time.perf_counter()
            _ = 7**20_000

    assert spinning.clock_use(spin) == (200_000, pytest.approx(1, abs=0.2))
    assert spinning.clock_use(time_each_step) == (200, 0)
    assert spinning.clock_use(lambda: [(lambda: time.time())() for _ in range(500)]) == (500, 0)
