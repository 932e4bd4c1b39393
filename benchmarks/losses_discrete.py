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


def _action_values(key: str) -> Any:
    return TensorDictSequential(nets.trunk(), nets.head(nets.ACTIONS, key))


class DiscreteSAC(Loss):
    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss = objectives.DiscreteSACLoss(
            nets.categorical_actor(),
            _action_values("action_value"),
            action_space="one-hot",
            num_actions=nets.ACTIONS,
        )
        return loss, nets.discrete_transitions(128)


class DiscreteCQL(Loss):
    version = "1"
    writes_to_batch = True

    def make(self) -> tuple[Any, Any]:
        loss = objectives.DiscreteCQLLoss(nets.greedy_actor(), action_space="one-hot")
        return loss, nets.discrete_transitions(128)


class DiscreteIQL(Loss):
    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss = objectives.DiscreteIQLLoss(
            nets.categorical_actor(),
            _action_values("state_action_value"),
            nets.state_critic(nets.trunk()),
            action_space="one-hot",
        )
        return loss, nets.discrete_transitions(128)


class DistributionalDQN(Loss):
    version = "1"

    def make(self) -> tuple[Any, Any]:
        support = torch.linspace(-10, 10, 51)
        network = MLP(nets.OBSERVATIONS, (len(support), nets.ACTIONS), 3, nets.WIDTH)
        actor = DistributionalQValueActor(network, support, spec=data.OneHot(nets.ACTIONS))
        return objectives.DistributionalDQNLoss(actor, gamma=0.99), nets.discrete_transitions(128)
