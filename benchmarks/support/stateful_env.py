"""An environment whose state shows whether a life-cycle call reached it."""

from typing import Any

import torch

from .networks import ACTIONS, OBSERVATIONS
from .payload_env import PayloadEnv


class StatefulEnv(PayloadEnv):
    """Its `state_dict` holds its last seed and the number of its resets."""

    def __init__(self) -> None:
        super().__init__((OBSERVATIONS,), actions=ACTIONS)
        self.register_buffer("last_seed", torch.tensor(-1))
        self.register_buffer("resets", torch.tensor(0))

    def _reset(self, tensordict: Any) -> Any:
        self.resets.add_(1)
        return super()._reset(tensordict)

    def _set_seed(self, seed: int | None) -> None:
        self.last_seed.fill_(seed)
