import multiprocessing

from . import checks, finite


@checks("memory.GrowthOfBackward")
def _(result, workload, work):
    workload.network.zero_grad()
    workload.call()
    assert [bool(p.grad.any()) for p in workload.network.parameters()] == [True] * 20


@checks("memory.GrowthOfParallelEnv")
def _(rollout, workload, work):
    assert rollout.shape == (2, 15) and rollout["loc"].requires_grad and finite(rollout["loc"])
    assert len(multiprocessing.active_children()) == 2


@checks("memory.PeakOfSparseBuffer")
def _(result, workload, work):
    held = len(workload.buffer)
    workload.call()
    assert len(workload.buffer) == held + 100 and workload.buffer.storage.max_size == 1_000_000
    assert workload.buffer[held]["pixels"].all()
