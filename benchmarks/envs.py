"""Rollouts, and the bookkeeping between two steps."""

from functools import partial
from typing import Any

import tensordict
from tensordict import TensorDict

from .support import absent, real, simulators
from .support.devices import DEVICES
from .support.toy_envs import CountingMetadataEnv
from .support.workload import Call, Sizes, Workload, peakmem

with absent.tolerated():
    from torchrl.envs import ParallelEnv, SerialEnv, step_mdp


def _batched_sizes(serial: list[str], parallel: list[str]) -> Sizes:
    return {
        "steps": real.LENGTH,
        "envs": (real.SEPARATE_ENVS, {"env": serial}),
        "workers": (real.WORKERS, {"env": parallel}),
    }


class Cheetah(Workload):
    """dm_control's cheetah-run under random actions. Batched kinds hold three envs."""

    version = "1"
    param_names = ["env", "steps", "device"]
    params = [["plain", "step_counter", "serial", "parallel"], [100, 1000], DEVICES]
    quick = [{"env": "plain", "steps": 100}]
    gate = [{"measure": "time", "steps": 100}]
    multiprocess = [{"env": "parallel"}]
    warmup_calls = 1
    throughput: Any = (
        "frames",
        lambda env, steps, _: steps * (3 if env in ("serial", "parallel") else 1),
    )
    envs = workers = 3
    sizes = _batched_sizes(["serial"], ["parallel"])

    def build(self, kind: str, steps: int) -> Call:
        make = partial(simulators.cheetah, self.device)
        if kind in ("serial", "parallel"):
            env = (
                SerialEnv(self.envs, make) if kind == "serial" else ParallelEnv(self.workers, make)
            )
        else:
            env = make() if kind == "plain" else simulators.short_episodes(make())
        self.cleanup.callback(env.close)
        env.set_seed(0)
        self.throughput = "frames", steps * env.batch_size.numel()
        return partial(env.rollout, steps, break_when_any_done=False)

    def time_rollout(self, *_: Any) -> None:
        self.call()

    peakmem_rollout = peakmem()


class NonTensor(Workload):
    """An env that carries Python objects. Batched kinds hold two envs."""

    version = "1"
    param_names = ["env", "break_when_any_done", "steps"]
    params = [
        ["single", "serial", "serial_buffers", "parallel", "parallel_buffers"],
        [True, False],
        [100, 1000],
    ]
    gate = [
        {"measure": "time", "env": "single", "break_when_any_done": False, "steps": 100},
        {"measure": "time", "env": "serial_buffers", "break_when_any_done": True, "steps": 100},
    ]
    multiprocess = [{"env": ["parallel", "parallel_buffers"]}]
    warmup_calls = 1
    throughput: Any = "frames", lambda env, _, steps: steps * (1 if env == "single" else 2)
    envs = workers = 2
    sizes = _batched_sizes(["serial", "serial_buffers"], ["parallel", "parallel_buffers"])

    def build(self, kind: str, break_when_any_done: bool, steps: int) -> Call:
        self.cleanup.enter_context(tensordict.set_capture_non_tensor_stack(False))
        if kind == "single":
            env = CountingMetadataEnv()
        else:
            serial = kind.startswith("serial")
            batched, count = (SerialEnv, self.envs) if serial else (ParallelEnv, self.workers)
            env = batched(count, CountingMetadataEnv, use_buffers=kind.endswith("buffers"))
        self.cleanup.callback(env.close)
        env.set_seed(0)
        self.throughput = "frames", steps * env.batch_size.numel()
        return partial(env.rollout, steps, break_when_any_done=break_when_any_done)

    def time_rollout(self, *_: Any) -> None:
        self.call()

    peakmem_rollout = peakmem()


class StepMDP(Workload):
    """Eight scalar entries. Each of the four kinds of entry is kept or dropped."""

    version = "1"
    param_names = ["layout", "action", "done", "reward", "other"]
    params = [
        ["flat", "nested"],
        ["keep_action", "drop_action"],
        ["keep_done", "drop_done"],
        ["keep_reward", "drop_reward"],
        ["keep_other", "drop_other"],
    ]
    _DEFAULTS = {
        "action": "drop_action",
        "done": "keep_done",
        "reward": "drop_reward",
        "other": "keep_other",
    }
    quick = [_DEFAULTS]
    gate = [
        _DEFAULTS,
        {
            "action": "keep_action",
            "done": "drop_done",
            "reward": "keep_reward",
            "other": "drop_other",
        },
    ]
    keys, observations = 1, 1
    sizes = {"keys": real.KEYS, "observations": real.OBSERVATIONS}

    def build(self, layout: str, action: str, done: str, reward: str, other: str) -> Call:
        def key(name: str) -> Any:
            return ("agent", name) if layout == "nested" else name

        def entries(value: int, *names: str) -> Any:
            made = TensorDict({key(name): value for name in names}, [])
            if self.observations > 1:
                made[key("observation")] = made[key("observation")].repeat(self.observations)
            return made.update({key(f"sensor_{n}"): value for n in range(1, self.keys)})

        step = entries(0, "action", "done", "observation", "other")
        step["next"] = entries(1, "action", "done", "observation", "reward")
        return partial(
            step_mdp,
            step,
            action_keys=key("action"),
            done_keys=key("done"),
            reward_keys=key("reward"),
            exclude_action=action == "drop_action",
            exclude_done=done == "drop_done",
            exclude_reward=reward == "drop_reward",
            keep_other=other == "keep_other",
        )

    def time_step_mdp(self, *_: Any) -> None:
        self.call()
