"""Runs inside the benchmark environment: calls a real case and checks what it computes."""

import importlib
import multiprocessing
from importlib.util import find_spec
from unittest import TestCase, mock

import torch
from asv_runner.discovery import get_benchmark_from_name
from checks import CHECKS
from tensordict import is_tensor_collection

from benchmarks.support.pretend_gpu import pretend_gpu

NOTHING_DONE = (AssertionError, TypeError, AttributeError, ValueError, EOFError)
ROWS_WITHOUT_A_GPU = {"Loss": 256, "Returns": 4, "WithCritic": 2, "Recurrent": 2, "Pixels": 2}
ROWS_WITHOUT_A_GPU |= {"Resets": 2, "RecurrentTraining": 2}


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


def host_syncs_on_pretend_gpu(suite, asv_id):
    """Stands in for `host_syncs` of a CUDA case, where there is no GPU."""
    seen = []
    with pretend_gpu(seen.append, strict=True):
        workload = set_up(suite, asv_id)[1]
        workload._observed(lambda _: (seen.clear(), workload._work()))
        return len(seen)


def check_of(asv_id):
    module = asv_id.partition(".")[0]
    family = module if find_spec(f"checks.{module}") else module.partition("_")[0]
    importlib.import_module(f"checks.{family}")
    prefixes = [prefix for prefix in CHECKS if asv_id.startswith(prefix)]
    assert prefixes, f"add a check of the output of {asv_id} to checks/{family}.py"
    return CHECKS[max(prefixes, key=len)]


def blanked(result):
    """A result of the same form, in which nothing was computed."""
    if isinstance(result, torch.Tensor):
        return result * (torch.nan if result.is_floating_point() else False)
    if is_tensor_collection(result):
        has_tensors = any(map(torch.is_tensor, result.values(True, True)))
        return result.apply(blanked) if has_tensors else None
    if type(result) in (list, tuple):
        return type(result)(map(blanked, result))
    if type(result) is dict:
        return {key: blanked(value) for key, value in result.items()}
    return type(result)() if type(result) in (bool, int, float, str) else None


def check(suite, asv_id):
    """Returns the reason if the case skips."""
    # TF32, cuDNN's default for convolutions and RNNs, keeps only three digits.
    torch.backends.cudnn.allow_tf32 = False
    try:
        benchmark, workload, params = set_up(suite, asv_id)
    except NotImplementedError as skip:
        return str(skip)
    call = workload.call
    benchmark.func(*benchmark._current_params)
    workload.setup(*benchmark._current_params)
    assert workload.call is call, "a second setup must keep the warm objects"
    assert torch.get_num_threads() == 1
    check_of(asv_id)(result := workload.call(), workload, *params)
    blank = blanked(result)
    workload.call = lambda: blank
    with TestCase().assertRaises(NOTHING_DONE, msg="the check passes if the call computes nothing"):
        check_of(asv_id)(blank, workload, *params)
    workload.cleanup.close()
    assert not multiprocessing.active_children()
    assert set(vars(workload)) == {"cleanup", "device"}, "the case keeps its objects"
    assert torch.is_grad_enabled() and torch.get_default_device().type == "cpu"
    return None


def check_on_pretend_gpu(suite, asv_id):
    """`check` for a CUDA case, on a device that refuses to mix with the CPU."""
    if asv_id.startswith("gpu."):
        owner = type(get_benchmark_from_name(suite, asv_id).func.__self__)
        for axis in vars(owner).keys() & {"rows", "batch", "trajectories", "envs"}:
            setattr(owner, axis, ROWS_WITHOUT_A_GPU.get(owner.__name__, 128))
    with pretend_gpu(strict=True):
        return check(suite, asv_id)


def check_with_networks_left_on_the_cpu(suite, asv_id):
    """The first release's fault: only the estimator was moved, which does not move its networks."""
    from tensordict.nn import TensorDictModule

    with mock.patch.object(TensorDictModule, "to", lambda self, device: self, create=True):
        try:
            return check_on_pretend_gpu(suite, asv_id)
        except RuntimeError as error:
            # tensordict wraps it.
            raise error.__context__ or error from None
