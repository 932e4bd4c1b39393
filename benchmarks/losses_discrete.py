"""Losses for discrete actions, on 128 transitions."""

from typing import Any

import torch
from tensordict.nn import TensorDictSequential

from .support import absent
from .support import networks as nets
from .support.loss import Loss

with absent.tolerated():
    from torchrl import data, objectives
    from torchrl.modules import MLP, DistributionalQValueActor


def _action_values(key: str, observations: int) -> Any:
    return TensorDictSequential(nets.trunk(observations), nets.head(nets.ACTIONS, key))


class DiscreteSAC(Loss):
    """`DiscreteSACLoss`, with a categorical actor."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss = objectives.DiscreteSACLoss(
            nets.categorical_actor(self.observations),
            _action_values("action_value", self.observations),
            action_space="one-hot",
            num_actions=nets.ACTIONS,
        )
        return loss, self.discrete_transitions()


class DiscreteCQL(Loss):
    """`DiscreteCQLLoss`, with a greedy actor."""

    version = "1"
    writes_to_batch = True

    def make(self) -> tuple[Any, Any]:
        loss = objectives.DiscreteCQLLoss(
            nets.greedy_actor(self.observations), action_space="one-hot"
        )
        return loss, self.discrete_transitions()


class DiscreteIQL(Loss):
    """`DiscreteIQLLoss`, with a categorical actor and a value network."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss = objectives.DiscreteIQLLoss(
            nets.categorical_actor(self.observations),
            _action_values("state_action_value", self.observations),
            nets.state_critic(nets.trunk(self.observations)),
            action_space="one-hot",
        )
        return loss, self.discrete_transitions()


class DistributionalDQN(Loss):
    """`DistributionalDQNLoss`, with 51 atoms."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        support = torch.linspace(-10, 10, 51)
        network = MLP(self.observations, (len(support), nets.ACTIONS), 3, nets.WIDTH)
        actor = DistributionalQValueActor(network, support, spec=data.OneHot(nets.ACTIONS))
        return objectives.DistributionalDQNLoss(actor, gamma=0.99), self.discrete_transitions()
