"""Elapsed time, less the time spent waiting for a core that another program held."""

import os
import resource
import time
from collections.abc import Callable


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


class Stopwatch:
    """Unlike CPU time, it counts sleep and I/O. Make one per process."""

    def __init__(self, discount_waiting: bool) -> None:
        source = "/proc/thread-self/schedstat"
        self.discounts_waiting = discount_waiting and os.access(source, os.R_OK)
        self._schedstat = os.open(source, os.O_RDONLY) if self.discounts_waiting else None

    def _read(self) -> tuple[int, int]:
        """The time and the wait so far, with no preemption between the two readings."""
        while True:
            waited = self._waited()
            now = time.perf_counter_ns()
            if self._waited() == waited:
                return now, waited

    def _waited(self) -> int:
        return 0 if self._schedstat is None else int(os.pread(self._schedstat, 96, 0).split()[1])

    def time(self, call: Callable[[], object], number: int) -> float:
        """Seconds per call."""
        calls = range(number)
        start, waited_before = self._read()
        sleeps_before = _sleeps()
        cpu_before = time.process_time_ns()
        for _ in calls:
            call()
        cpu = time.process_time_ns() - cpu_before
        slept = _sleeps() != sleeps_before
        end, waited = self._read()
        wall = end - start
        if self.discounts_waiting and not slept:
            # The same figure, less the time that a hypervisor took.
            return min(cpu, wall) / number / 1e9
        # Waiting behind one of the case's own threads is the case's cost: its CPU time shows it.
        return max(wall - (waited - waited_before), min(cpu, wall)) / number / 1e9
