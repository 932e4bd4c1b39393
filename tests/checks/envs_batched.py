import multiprocessing
from unittest import mock

import torch

from . import checks


@checks("envs_batched.Option")
def _(rollout, workload, env, option):
    assert rollout.shape == (2, 15)
    assert len(multiprocessing.active_children()) == (2 if env == "parallel" else 0)
    if option == "break_when_all_done":
        assert rollout["next", "reward"].amax(1).view(-1).tolist() == [5, 15]
    else:
        assert rollout["next", "done"].nonzero()[:, 1].tolist() == [9, 9]
    if option == "different_specs":
        assert ["pixels" in row for row in rollout.unbind(0)] == [False, True]
    if option == "policy_with_gradients":
        assert rollout["loc"].requires_grad


@checks("envs_batched.Lifetime")
def _(first, workload, start):
    assert first["observation"].tolist() == [[1], [1]] and not multiprocessing.active_children()


@checks("envs_batched.GymWorkers")
def _(first, workload):
    assert first.shape == (2,) and first["pixels"].any() and not multiprocessing.active_children()


@checks("envs_batched.ParentThreads")
def _(firsts, workload):
    assert [len(first) for first in firsts] == [8, 3] and not multiprocessing.active_children()
    assert all(first["observation"].min() == 1 for first in firsts)
    with mock.patch.object(workload, "call", lambda: torch.set_num_threads(5)):
        assert workload.track_threads_lost() == 11
