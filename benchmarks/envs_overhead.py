"""What TorchRL adds to an environment."""

import time
from functools import partial
from typing import Any

import numpy as np

from .support import absent, figures, real, simulators
from .support.devices import DEVICES
from .support.skips import optional
from .support.toy_envs import OnIdleEnv
from .support.workload import Call, Workload

with absent.tolerated():
    from torchrl.envs import (
        Compose,
        InitTracker,
        ParallelEnv,
        RewardSum,
        SerialEnv,
        StepCounter,
        TransformedEnv,
    )


class Idle(OnIdleEnv, Workload):
    """30 steps of an env that costs next to nothing, resets included.

    `batched` is one env of 16 rows that end at different steps, so that most resets are partial.
    `serial` and `parallel` hold two envs.
    """

    version = "1"
    param_names = ["env", "device"]
    params = [
        ["bare", "transformed", "batched", "batched_transformed", "serial", "parallel"],
        DEVICES,
    ]
    gate = [{"env": ["bare", "transformed", "batched_transformed", "serial"]}]
    multiprocess = [{"env": "parallel"}]
    envs, separate_envs, workers, length = 16, 2, 2, 30
    sizes = OnIdleEnv.sizes | {
        "envs": (real.ENVS, {"env": ["batched", "batched_transformed"]}),
        "separate_envs": (real.SEPARATE_ENVS, {"env": ["serial"]}),
        "workers": (real.WORKERS, {"env": ["parallel"]}),
    }

    def build(self, kind: str) -> Call:
        make = self.env_maker()
        if kind == "serial":
            env = SerialEnv(self.separate_envs, make)
        elif kind == "parallel":
            env = ParallelEnv(self.workers, make)
        else:
            env = make(self.envs) if kind.startswith("batched") else make()
        if kind.endswith("transformed"):
            env = TransformedEnv(env, Compose(StepCounter(), RewardSum(), InitTracker()))
        self.cleanup.callback(env.close)
        self.throughput = "frames", env.batch_size.numel() * self.length
        return partial(env.rollout, self.length, break_when_any_done=False)

    def time_rollout(self, *_: Any) -> None:
        self.call()


def _raw_cheetah(steps: int) -> Call:
    env = optional("dm_control.suite").load("cheetah", "run", task_kwargs={"random": 0})

    def loop() -> Any:
        env.reset()
        return [env.step(np.random.uniform(-1, 1, 6)) for _ in range(steps)]

    return loop


def _raw_pendulum(steps: int) -> Call:
    env = optional("gymnasium").make("Pendulum-v1")

    def loop() -> Any:
        env.reset()
        return [env.step(env.action_space.sample()) for _ in range(steps)]

    return loop


class Wrapped(Workload):
    """A reset and 50 random steps, of cheetah-run or Pendulum."""

    version = "1"
    param_names = ["library"]
    params = [["dm_control", "gymnasium"]]
    gate = [{"library": "gymnasium"}, {"measure": "track"}]
    length = 50
    sizes = {"length": 200}
    """An episode of Pendulum."""

    def build(self, library: str) -> Call:
        if library == "dm_control":
            env, self.raw = simulators.cheetah("cpu"), _raw_cheetah(self.length)
        else:
            env, self.raw = (
                simulators.gymnasium_env("Pendulum-v1", "cpu"),
                _raw_pendulum(self.length),
            )
        self.cleanup.callback(env.close)
        env.set_seed(0)
        self.raw()
        return partial(env.rollout, self.length)

    def time_rollout(self, *_: Any) -> None:
        self.call()

    @figures.sampled("ratio")
    def track_ratio_to_raw(self, *_: Any) -> float:
        """TorchRL's time over that of the library's own loop. In turns, so that drift cancels."""
        totals = [0.0, 0.0]
        with figures.no_collection():
            for _turn in range(5):
                for index, loop in enumerate((self.call, self.raw)):
                    started = time.process_time()
                    loop()
                    totals[index] += time.process_time() - started
        return totals[0] / totals[1]
