"""The stopwatch: elapsed time, less the time spent waiting for a core that another program held."""

import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..support.probes import Schedule, descendants

_CLOCK_READINGS = 3
_JITTER = 1e-4


class Reading(NamedTuple):
    """One timed block. All fields are per call, and in seconds."""

    seconds: float
    asleep: float = 0
    """The part of `seconds` in which the calling thread slept or waited for I/O."""
    elsewhere: float = 0
    """CPU time of other threads and of child processes, since the reading before."""
    collecting: float = 0
    """The part of `seconds` that the garbage collector took."""
    faults: float = 0
    """The page faults of the calling thread. This one is a count."""
    runnable: float = 0
    """If there are workers: the time that all threads ran or waited for a core, added up."""


def _cpu_of_other_threads() -> float:
    """Takes the largest of several readings, since an interrupt between the clocks lowers one."""
    return max(time.process_time() - time.thread_time() for _ in range(_CLOCK_READINGS))


def _resource_tracker() -> int | None:
    """The pid of multiprocessing's resource tracker, which does not count as a worker.

    A multiprocessing lock starts it, and every replay buffer has one.
    """
    module = sys.modules.get("multiprocessing.resource_tracker")
    return getattr(getattr(module, "_resource_tracker", None), "_pid", None)


def workers() -> set[int]:
    try:
        # This raises if there are no children, which saves reading /proc.
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    return descendants(os.getpid()) - {_resource_tracker()}


def cpu_time(pid: int) -> float:
    """The seconds that all threads of a process have used, or 0 if it has ended."""
    try:
        return time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid(3) gives it.
    except OSError:
        return 0


def threads(pid: int) -> list[int]:
    try:
        return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return []


def _cpu_elsewhere() -> float:
    """Seconds of CPU time that other threads and child processes have used so far."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    living = sum(map(cpu_time, workers()))
    return _cpu_of_other_threads() + ended.ru_utime + ended.ru_stime + living


def _used(change: float) -> float:
    """The CPU time used elsewhere, given the change in `_cpu_elsewhere`.

    The total falls when a worker that is not a direct child ends, so a large fall counts as use.
    A small fall is clock jitter. It keeps its sign, so that it cancels out over blocks.
    """
    return change if change > -_JITTER else -change


def _runnable() -> dict[int, int]:
    """Where there are workers, the nanoseconds that each thread has run or waited for a core."""
    others = workers()
    return {
        thread: sum(Schedule(f"{pid}/task/{thread}").read())
        for pid in others and {os.getpid(), *others}
        for thread in threads(pid)
    }


class Stopwatch:
    """Measures elapsed time, less waits for a core. Unlike CPU time, it counts sleep and I/O.

    Only the calling thread's waits are known. So where `Reading.elsewhere` shows that the case
    works on other threads or in children, time it again without `discount_waiting`.
    """

    def __init__(self, discount_waiting: bool) -> None:
        self._schedule = Schedule()
        self.discounts_waiting = discount_waiting and self._schedule.is_known
        self.spinning = 0.0
        """The share of a call that spins until a deadline, which draws nearer during a wait too."""
        self._elsewhere = _cpu_elsewhere()

    def _read(self) -> tuple[int, int]:
        """The time and the wait so far, with no preemption between the two readings."""
        while True:
            waited = self._waited()
            now = time.perf_counter_ns()
            if self._waited() == waited:
                return now, waited

    def _waited(self) -> int:
        return self._schedule.read()[1] if self.discounts_waiting else 0

    def time(self, prepare: Callable[[], Callable[[], object]], number: int) -> Reading:
        """Times `number` calls of what `prepare` returns. Nothing that `prepare` does counts."""
        since_last = _cpu_elsewhere() - self._elsewhere
        call, calls = prepare(), range(number)
        runnable_before = {} if self.discounts_waiting else _runnable()
        elsewhere_before = _cpu_elsewhere()
        start, waited_before = self._read()
        before = resource.getrusage(resource.RUSAGE_THREAD)
        cpu_before = time.thread_time_ns()
        for _ in calls:
            call()
        cpu = time.thread_time_ns() - cpu_before
        after = resource.getrusage(resource.RUSAGE_THREAD)
        slept = after.ru_nvcsw != before.ru_nvcsw
        end, waited = self._read()
        self._elsewhere = _cpu_elsewhere()
        runnable = runnable_before and _runnable()
        lasting = runnable.keys() & runnable_before.keys()
        elapsed = end - start - (waited - waited_before)
        if self.discounts_waiting:
            # If the thread never slept, use its CPU time, which also leaves out steal time.
            elapsed = max(elapsed, cpu) if slept else min(cpu, end - start)
        return Reading(
            seconds=(elapsed + self.spinning * (end - start - elapsed)) / number / 1e9,
            asleep=max(0, elapsed - cpu) / number / 1e9,
            elsewhere=(_used(since_last) + _used(self._elsewhere - elsewhere_before)) / number,
            faults=(after.ru_minflt - before.ru_minflt) / number,
            runnable=sum(runnable[key] - runnable_before[key] for key in lasting) / number / 1e9,
        )
