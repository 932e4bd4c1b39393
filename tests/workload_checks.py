"""Runs inside the benchmark environment: calls a real case and checks what it computes."""

import importlib
import multiprocessing

import torch
from asv_runner.discovery import get_benchmark_from_name
from checks import CHECKS


def set_up(suite, asv_id):
    benchmark = get_benchmark_from_name(suite, asv_id)
    workload, params = benchmark.func.__self__, benchmark._current_params
    workload.setup(*params)
    return benchmark, workload, [value for value in params if value not in ("cpu", "cuda")]


def host_syncs(suite, asv_id):
    workload = set_up(suite, asv_id)[1]
    sites = workload.host_sync_sites()
    assert sum(site["calls"] for site in sites) == workload.track_host_syncs()
    return sum(site["calls"] for site in sites)


def check(suite, asv_id):
    """Returns the reason if the case skips."""
    try:
        benchmark, workload, params = set_up(suite, asv_id)
    except NotImplementedError as skip:
        return str(skip)
    call = workload.call
    benchmark.func(*benchmark._current_params)
    workload.setup(*benchmark._current_params)
    assert workload.call is call, "a second setup must keep the warm objects"
    assert torch.get_num_threads() == 1
    family = asv_id.partition(".")[0].partition("_")[0]
    importlib.import_module(f"checks.{family}")
    prefixes = [prefix for prefix in CHECKS if asv_id.startswith(prefix)]
    assert prefixes, f"add a check of the output of {asv_id} to tests/checks/{family}.py"
    CHECKS[max(prefixes, key=len)](workload.call(), workload, *params)
    workload.cleanup.close()
    assert not multiprocessing.active_children()
    return None
