"""`AsyncEnvPool`: envs that step when they are ready, without waiting for each other."""

import inspect
import os
from functools import partial
from typing import Any

import torch
from tensordict import set_capture_non_tensor_stack

from .support import options, real, skips
from .support.payload_env import PayloadEnv
from .support.workload import Call, Points, Workload

_POOLS: options.Options = {
    "threads": ("0.8", {"backend": "threading"}),
    "lazy_stack": ("0.8", {"backend": "threading", "stack": "lazy"}),
    "queue": ("0.8", {"backend": "multiprocessing"}),
    "shm": ("0.14", {"backend": "multiprocessing", "exchange": "shm"}),
}


class _Pooled(Workload):
    gate: Points = []
    multiprocess: Points = [{}]
    warmup_calls = 1

    def pool(self, kind: str, count: int, make: Call = PayloadEnv, **more: Any) -> Any:
        self.cleanup.enter_context(set_capture_non_tensor_stack(False))
        arguments = options.keywords(_POOLS, kind) | more
        if kind == "queue" and "exchange" in inspect.signature(_pool_class().__init__).parameters:
            # The default is due to change.
            arguments["exchange"] = "queue"
        skips.require_arguments(_pool_class(), arguments)
        pool = _pool_class()([make] * count, **arguments)
        self.cleanup.callback(pool.shutdown)
        return pool


def _pool_class() -> Any:
    return skips.api("torchrl.envs", "AsyncEnvPool", "0.8")


def _acting(step: Any) -> Any:
    return step.set("action", torch.ones(*step.shape, 1))


def _serving(pool: Any, transitions: int) -> Call:
    """Returns a call that answers whichever envs are ready, and returns their rewards."""
    pool.async_step_and_maybe_reset_send(_acting(pool.reset()))

    def serve() -> Any:
        rewards, left = [], transitions
        while left:
            done, following = pool.async_step_and_maybe_reset_recv(min_get=1, max_get=left)
            rewards.append(done["next", "reward"].clone())
            pool.async_step_and_maybe_reset_send(_acting(following))
            left -= len(following)
        return torch.cat(rewards)

    return serve


class Rollout(_Pooled):
    """Ten steps of all envs together, through `rollout`."""

    version = "1"
    param_names = ["pool", "envs"]
    params = [list(_POOLS), [2, 8]]
    invalid = [{"pool": ["threads", "lazy_stack"], "envs": 8}]
    gate = [{"pool": "shm", "envs": 2}]
    length, observations = 10, 7
    sizes = {"envs": real.WORKERS, "length": real.LENGTH, "observations": real.OBSERVATIONS}

    def build(self, kind: str, count: int) -> Call:
        pool = self.pool(kind, count, partial(PayloadEnv, (self.observations,), actions=7))
        self.throughput = "frames", count * self.length
        return partial(pool.rollout, self.length, break_when_any_done=False)

    def time_rollout(self, *_: Any) -> None:
        self.call()


class Dispatch(_Pooled):
    """64 steps of eight envs that cost nothing: from those that are ready, or in turn."""

    version = "1"
    param_names = ["pool", "order"]
    params = [["queue", "shm"], ["ready", "in_turn"]]

    def build(self, kind: str, order: str) -> Call:
        skips.require_release("0.14", "Receiving a bounded number of steps")
        pool = self.pool(kind, 8)
        if order == "ready":
            return _serving(pool, 64)
        for index in range(8):
            pool.async_reset_send(env_index=index)
            first = pool.async_reset_recv(env_index=index)
            pool.async_step_and_maybe_reset_send(_acting(first), env_index=index)

        def answer(index: int) -> Any:
            done, following = pool.async_step_and_maybe_reset_recv(env_index=index)
            reward = done["next", "reward"].clone()
            pool.async_step_and_maybe_reset_send(_acting(following), env_index=index)
            return reward

        return lambda: torch.stack([answer(step % 8) for step in range(64)])

    def time_steps(self, *_: Any) -> None:
        self.call()


_LOADS: dict[str, tuple[int, int, dict[str, Any]]] = {
    # An episode for each env in a call. With longer ones, most calls would have no reset.
    "slow_resets": (32, 2048, {"step_seconds": 0.001, "reset_seconds": 0.2, "episode_steps": 64}),
    "slow_steps": (64, 256, {"step_seconds": 0.05}),
    "slow_steps_grouped": (64, 256, {"step_seconds": 0.05}),
    "unpinned": (16, 256, {"step_seconds": 0.001}),
    "pinned": (16, 256, {"step_seconds": 0.001}),
}
"""The number of envs, the steps of a call, and the envs' latencies."""


class SlowEnvs(_Pooled):
    """Many envs that sleep. `grouped` has four in a process, and `pinned` gives each a core."""

    version = "1"
    param_names = ["load"]
    params = [list(_LOADS)]

    def build(self, load: str) -> Call:
        count, self.transitions, latencies = _LOADS[load]
        more: dict[str, Any] = {"envs_per_worker": 4 if load.endswith("grouped") else 1}
        if load == "pinned":
            cores = sorted(os.sched_getaffinity(0))
            more["worker_affinity"] = [[cores[index % len(cores)]] for index in range(count)]
        pool = self.pool("shm", count, partial(PayloadEnv, **latencies), **more)
        return _serving(pool, self.transitions)

    def time_steps(self, *_: Any) -> None:
        self.call()
