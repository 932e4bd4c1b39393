"""Losses that fit no other module."""

from typing import Any

from .support import absent
from .support import networks as nets
from .support.loss import RareLoss
from .support.skips import api

with absent.tolerated():
    from torchrl import data
    from torchrl.objectives import deprecated


class DoubleREDQ(RareLoss):
    """`DoubleREDQLoss_deprecated`, with a Gaussian actor and ten critics."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        trunk, spec = nets.trunk(self.observations), data.Unbounded(nets.ACTIONS)
        actor = nets.gaussian_actor(trunk, return_log_prob=True)
        loss = deprecated.DoubleREDQLoss_deprecated(actor, nets.q_critic(trunk), action_spec=spec)
        return loss, self.transitions()


class RND(RareLoss):
    """`RNDLoss`, with two networks of the same shape."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        networks = (nets.mlp(self.observations, nets.FEATURES, 2) for _ in range(2))
        return api("torchrl.objectives", "RNDLoss", since="0.14")(*networks), self.transitions()
