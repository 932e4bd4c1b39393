import multiprocessing

from . import checks


@checks("envs_async.Rollout")
def _(rollout, workload, pool, envs):
    steps = list(range(1, 11))
    assert rollout["next", "reward"].squeeze(-1).tolist() == [steps] * envs
    assert len(multiprocessing.active_children()) == (envs if pool in ("queue", "shm") else 0)


@checks("envs_async.Dispatch")
def _(rewards, workload, pool, order):
    assert len(rewards) == 64 and workload.call().mean() > rewards.mean()


@checks("envs_async.SlowEnvs")
def _(rewards, workload, load):
    assert len(rewards) == workload.transitions and len(rewards.nan_to_num().unique()) > 4
    if load == "slow_resets":
        assert all((workload.call() == 1).sum() >= 8 for _ in range(2)), "a call without resets"
    processes = {"slow_resets": 32, "slow_steps": 64}.get(load, 16)
    assert len(multiprocessing.active_children()) == processes
