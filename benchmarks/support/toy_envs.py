"""Environments with no simulator behind them, so that all their cost is TorchRL's."""

import math
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict

from . import absent, real
from .networks import ACTIONS, OBSERVATIONS
from .workload import Call, Sizes, SteadyState

with absent.tolerated():
    from torchrl import data
    from torchrl.envs import EnvBase


class CountingMetadataEnv(EnvBase):
    """Observes three floats and a step count that is a Python int. Never done."""

    def __init__(self) -> None:
        super().__init__()
        self.observation_spec = data.Composite(
            reading=data.Unbounded(3), count=data.NonTensor(shape=())
        )
        self.state_spec = data.Composite(count=data.NonTensor(shape=()))
        self.action_spec = data.Unbounded(1)
        self.reward_spec = data.Unbounded(1)
        self._blank_specs = (self.observation_spec.clone(), self.full_reward_spec.clone())

    def _observe(self, count: int) -> Any:
        observed = self._blank_specs[0].zero().update(self.full_done_spec.zero())
        return observed.set_non_tensor("count", count)

    def _reset(self, tensordict: Any) -> Any:
        return self._observe(0)

    def _step(self, tensordict: Any) -> Any:
        return self._observe(tensordict["count"] + 1).update(self._blank_specs[1].zero())

    def _set_seed(self, seed: int | None) -> None:
        pass


class IdleEnv(EnvBase):
    """Hands out the same observations for ever. Row `i` of a batch is done every 10 + `i` steps.

    `keys` counts the observations: all but the first are single numbers.
    """

    def __init__(
        self,
        *batch: int,
        pixels: bool = False,
        device: str = "cpu",
        observations: int = OBSERVATIONS,
        image_size: int = 96,
        keys: int = 1,
    ) -> None:
        super().__init__(batch_size=batch, device=device)
        observed = {"observation": data.Unbounded((*batch, observations))}
        observed |= {f"sensor_{key}": data.Unbounded((*batch, 1)) for key in range(1, keys)}
        if pixels:
            shape = (*batch, image_size, image_size, 3)
            observed["pixels"] = data.Bounded(0, 255, shape, dtype=torch.uint8)
        self.observation_spec = data.Composite(observed, shape=batch)
        self.action_spec = data.Bounded(-1, 1, (*batch, ACTIONS))
        self.reward_spec = data.Unbounded((*batch, 1))
        self._observed = dict(self.observation_spec.rand().items())
        self._reward = torch.ones(*batch, 1, device=device)
        self._lengths = 10 + torch.arange(math.prod(batch), device=device).view(*batch, 1)
        self._steps = torch.zeros_like(self._lengths)

    def _observe(self, **more: Any) -> Any:
        done = self._steps >= self._lengths
        entries = {**self._observed, "done": done, "terminated": done.clone(), **more}
        return TensorDict(entries, self.batch_size, device=self.device)

    def _reset(self, tensordict: Any) -> Any:
        chosen = None if tensordict is None else tensordict.get("_reset", None)
        self._steps = self._steps * (False if chosen is None else ~chosen)
        return self._observe()

    def _step(self, tensordict: Any) -> Any:
        self._steps = self._steps + 1
        return self._observe(reward=self._reward)

    def _set_seed(self, seed: int | None) -> None:
        pass


class OnIdleEnv(SteadyState):
    """The axes of a workload that steps an `IdleEnv`. `length` is the steps of a call."""

    envs, length, observations, keys, image_size = 4, 8, OBSERVATIONS, 1, 96
    sizes: Sizes = {
        "envs": real.ENVS,
        "length": real.LENGTH,
        "observations": real.OBSERVATIONS,
        "keys": real.KEYS,
    }

    def env_maker(self, kind: Call = IdleEnv, **options: Any) -> Call:
        """Makes an env of these sizes from its batch size, also in a worker."""
        sizes = {name: getattr(self, name) for name in ("observations", "keys", "image_size")}
        return partial(kind, **{"device": self.device, **sizes, **options})

    def endless_env(self, **options: Any) -> Any:
        """One whose episodes outlast a call."""
        env = self.env_maker(**options)(self.envs)
        self.throughput = "frames", self.envs * self.length
        env._lengths += max(0, self.length - OnIdleEnv.length)
        return env
