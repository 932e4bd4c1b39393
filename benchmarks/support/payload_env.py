"""An environment whose observations have a chosen size, and whose steps a chosen latency."""

import time
from typing import Any

import torch
from tensordict import TensorDict

from . import absent

with absent.tolerated():
    from torchrl import data
    from torchrl.envs import EnvBase


class PayloadEnv(EnvBase):
    """Observes ones. The reward is the number of the step in its episode. Latencies are sleeps."""

    def __init__(
        self,
        shape: tuple[int, ...] = (1,),
        *,
        dtype: Any = None,
        actions: int = 1,
        rows: tuple[int, ...] = (),
        episode_steps: int = 10**9,
        build_seconds: float = 0,
        step_seconds: float = 0,
        reset_seconds: float = 0,
        device: str | None = None,
    ) -> None:
        super().__init__(batch_size=rows, device=device)
        observed = data.Unbounded((*rows, *shape), dtype=dtype)
        self.observation_spec = data.Composite(observation=observed, shape=rows)
        self.action_spec = data.Bounded(-1, 1, (*rows, actions))
        self.reward_spec = data.Unbounded((*rows, 1))
        self._observation = torch.ones(*rows, *shape, dtype=dtype, device=device)
        self._episode_steps, self._steps = episode_steps, 0
        self._step_seconds, self._reset_seconds = step_seconds, reset_seconds
        time.sleep(build_seconds)

    def _filled(self, value: bool | float) -> Any:
        return torch.full((*self.batch_size, 1), value, device=self.device)

    def _observe(self, seconds: float, **more: Any) -> Any:
        if seconds:
            time.sleep(seconds)
        done = self._filled(self._steps >= self._episode_steps)
        entries = {"observation": self._observation, "done": done, "terminated": done.clone()}
        return TensorDict(entries | more, self.batch_size, device=self.device)

    def _reset(self, tensordict: Any) -> Any:
        self._steps = 0
        return self._observe(self._reset_seconds)

    def _step(self, tensordict: Any) -> Any:
        self._steps += 1
        return self._observe(self._step_seconds, reward=self._filled(float(self._steps)))

    def _set_seed(self, seed: int | None) -> None:
        pass
