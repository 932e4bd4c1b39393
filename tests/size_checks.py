"""Runs inside the benchmark environment: builds a case at the size that its id names."""

import multiprocessing

from asv_runner.discovery import get_benchmark_from_name

from benchmarks.support import counting
from torchrl_bench.worker.kinds import sizes


def sized(suite, asv_id):
    """The workload at its size, and the parameters for its set-up."""
    plain, size = sizes.split(asv_id)
    benchmark = get_benchmark_from_name(suite, plain)
    sizes.apply(benchmark, size)
    return benchmark.func.__self__, benchmark._current_params


def work(suite, asv_id):
    """Its workers, and the bytes that the set-up and one call allocate."""
    workload, params = sized(suite, asv_id)
    operators = counting.Operators()
    workload.warmup_calls = 0

    def build_and_call():
        workload.setup(*params)
        workload.call()

    try:
        operators.watch(build_and_call)
        return len(multiprocessing.active_children()), operators.allocated
    finally:
        workload.cleanup.close()


def frames_of_calls(suite, asv_id):
    """The frames that it says a call collects, and those that each of four calls returns."""
    workload, params = sized(suite, asv_id)
    workload.setup(*params)
    with workload.cleanup:
        return workload.throughput[1], [workload.call().numel() for _ in range(4)]
