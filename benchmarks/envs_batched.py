"""The options of `SerialEnv` and `ParallelEnv`, one at a time."""

from functools import partial
from typing import Any
from unittest import mock

import torch

from .support import absent, collection, figures, options, real, simulators, skips
from .support.devices import DEVICES
from .support.payload_env import PayloadEnv
from .support.toy_envs import OnIdleEnv
from .support.workload import Call, Points, SteadyState, Workload

with absent.tolerated():
    from torchrl.envs import GymEnv, ParallelEnv, SerialEnv

_OPTIONS: options.Options = {
    "policy_with_gradients": ("0.8", {}),
    "no_buffers": ("0.8", {"use_buffers": False}),
    "no_buffers_unconsolidated": ("0.10", {"use_buffers": False, "consolidate": False}),
    "share_individual_td": ("0.8", {"share_individual_td": True}),
    "memmap": ("0.8", {"memmap": True, "shared_memory": False}),
    "different_specs": ("0.8", {}),
    "break_when_all_done": ("0.8", {}),
    "envs_on_cpu": ("0.8", {}),
    "envs_on_cpu_non_blocking": ("0.8", {"non_blocking": True}),
}


class Option(OnIdleEnv, Workload):
    """15 steps of two envs, resets included.

    With `break_when_all_done`, the first env rests after 5. With `different_specs`, only the
    second has pixels.
    """

    version = "1"
    param_names = ["env", "option", "device"]
    params = [["serial", "parallel"], list(_OPTIONS), DEVICES]
    invalid = [
        {"option": ["envs_on_cpu", "envs_on_cpu_non_blocking"], "device": "cpu"},
        {"option": "memmap", "device": "cuda"},
        {"option": ["memmap", "no_buffers_unconsolidated"], "env": "serial"},
    ]
    gate = [{"env": "parallel", "option": "policy_with_gradients"}]
    multiprocess = [{"env": "parallel"}]
    envs, workers, length = 2, 2, 15
    _any_env = {"option": options.all_but(_OPTIONS, "break_when_all_done")}
    sizes = {
        "envs": (real.SEPARATE_ENVS, {"env": ["serial"]}),
        "workers": (real.WORKERS, {"env": ["parallel"]}),
        "length": real.LENGTH,
        "observations": (real.OBSERVATIONS, _any_env),
        "keys": (real.KEYS, _any_env),
    }

    def build(self, kind: str, option: str) -> Call:
        device = "cpu" if option.startswith("envs_on_cpu") else self.device
        batched, count = (SerialEnv, self.envs) if kind == "serial" else (ParallelEnv, self.workers)
        make: Any = self.env_maker(device=device)
        rollout: dict[str, Any] = {"break_when_any_done": False}
        if option == "different_specs":
            make = [make] * (count - 1) + [partial(make, pixels=True)]
            rollout["return_contiguous"] = False
        if option == "break_when_all_done":
            ends = [5] + [self.length] * (count - 1)
            make = [partial(PayloadEnv, episode_steps=steps, device=device) for steps in ends]
            rollout["break_when_all_done"] = True
        if option == "policy_with_gradients":
            rollout["policy"] = collection.policy(self.device, self.observations)
        env = batched(count, make, device=self.device, **options.keywords(_OPTIONS, option))
        self.cleanup.callback(env.close)
        self.throughput = "frames", count * self.length
        return partial(env.rollout, self.length, **rollout)

    def time_rollout(self, *_: Any) -> None:
        self.call()


def _reset_and_close(env: Any) -> Any:
    try:
        return env.reset()
    finally:
        env.close()


def _start_and_close(workers: int, make: Any, **arguments: Any) -> Any:
    return _reset_and_close(ParallelEnv(workers, make, **arguments))


_STARTS: options.Options = {
    "fork": ("0.8", {"mp_start_method": "fork"}),
    "spawn": ("0.8", {"mp_start_method": "spawn"}),
    "metadata_from_workers": ("0.14", {"metadata_from_workers": True}),
}


class Lifetime(Workload):
    """Start two workers whose envs take 50 ms to build, reset them, and close them."""

    version = "1"
    param_names = ["start"]
    params = [list(_STARTS)]
    gate: Points = []
    multiprocess: Points = [{}]
    warmup_calls = 0
    workers = 2
    sizes = {"workers": real.WORKERS}

    def build(self, start: str) -> Call:
        absent.require(ParallelEnv)
        makers = [partial(PayloadEnv, build_seconds=0.05) for _ in range(self.workers)]
        return partial(_start_and_close, self.workers, makers, **options.keywords(_STARTS, start))

    def time_start_to_close(self, *_: Any) -> None:
        self.call()


class GymWorkers(Workload):
    """`GymEnv` starts two workers of Pong, which are reset and closed."""

    version = "1"
    gate: Points = []
    multiprocess: Points = [{}]
    warmup_calls = 1

    def build(self) -> Call:
        skips.require_release("0.12", "GymEnv's num_workers")
        simulators.short_pong().close()
        return lambda: _reset_and_close(GymEnv("ALE/Pong-v5", num_workers=2))

    def time_start_to_close(self) -> None:
        self.call()


class ParentThreads(SteadyState):
    """A process with 16 threads runs a `ParallelEnv` of 8, and then one of 3."""

    version = "1"
    gate: Points = []
    multiprocess: Points = [{}]
    warmup_calls = 0

    def build(self) -> Call:
        absent.require(ParallelEnv)
        return lambda: [_start_and_close(workers, PayloadEnv) for workers in (8, 3)]

    @figures.attributes(unit="threads", judged="limit")
    def track_threads_lost(self) -> int:
        """By how many torch's threads differ afterwards, in either direction."""
        torch.set_num_threads(16)
        try:
            # TorchRL restores at most the number that it saw on import, which is one here.
            with mock.patch("torchrl._THREAD_POOL_INIT", 16, create=True):
                self.call()
            return abs(16 - int(torch.get_num_threads()))
        finally:
            torch.set_num_threads(1)
