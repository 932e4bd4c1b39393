"""Environments with no simulator behind them, so that all their cost is TorchRL's."""

import math
from typing import Any

import torch
from tensordict import TensorDict

from . import absent
from .networks import ACTIONS, OBSERVATIONS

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
    """Hands out the same observations for ever. Row `i` of a batch is done every 10 + `i` steps."""

    def __init__(self, *batch: int, pixels: bool = False, device: str = "cpu") -> None:
        super().__init__(batch_size=batch, device=device)
        observed = {"observation": data.Unbounded((*batch, OBSERVATIONS))}
        if pixels:
            observed["pixels"] = data.Bounded(0, 255, (*batch, 96, 96, 3), dtype=torch.uint8)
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
