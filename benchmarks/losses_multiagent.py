"""Losses for four agents that share their parameters, on 128 transitions."""

from typing import Any

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential

from .support import absent, real
from .support import networks as nets
from .support.loss import Loss, RareLoss
from .support.skips import api

with absent.tolerated():
    from torchrl.modules import MultiAgentMLP, ProbabilisticActor, QMixer, QValueModule, TanhNormal
    from torchrl.objectives import multiagent

_OBSERVATION, _ACTION = ("agents", "observation"), ("agents", "action")


class _Team(Loss):
    agents = 4
    sizes = Loss.sizes | {"agents": real.AGENTS}

    def network(self, outputs: int, centralized: bool = False) -> Any:
        return MultiAgentMLP(
            *(self.observations, outputs, self.agents),
            centralized=centralized,
            share_params=True,
            depth=2,
            num_cells=nets.WIDTH,
        )

    def team_transitions(self, actions: Any) -> Any:
        batch = self.transitions().exclude("action")
        for step in batch, batch["next"]:
            step[_OBSERVATION] = torch.randn(self.batch, self.agents, self.observations)
            step["agents"].batch_size = (self.batch, self.agents)
        return batch.set(_ACTION, actions)


class MAPPO(_Team):
    """`MAPPOLoss`, with a critic that sees all agents."""

    version = "1"
    loss_name, centralized = "MAPPOLoss", True

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives.multiagent", self.loss_name, since="0.13")
        moments = {"loc": ("agents", "loc"), "scale": ("agents", "scale")}
        network = torch.nn.Sequential(self.network(2 * nets.ACTIONS), NormalParamExtractor())
        actor = ProbabilisticActor(
            TensorDictModule(network, [_OBSERVATION], list(moments.values())),
            moments,
            [_ACTION],
            distribution_class=TanhNormal,
            return_log_prob=True,
        )
        value = ("agents", "state_value")
        critic = TensorDictModule(self.network(1, self.centralized), [_OBSERVATION], [value])
        batch = self.team_transitions(torch.zeros(self.batch, self.agents, nets.ACTIONS))
        with torch.no_grad():
            actor(batch)
        for key in "advantage", "value_target":
            batch[key] = torch.randn(self.batch, self.agents, 1)
        loss = loss_class(actor, critic)
        loss.set_keys(action=_ACTION, value=value, sample_log_prob=actor.log_prob_keys[0])
        return loss, batch


class IPPO(RareLoss, MAPPO):
    """As `MAPPO`, with a critic that sees one agent."""

    version = "1"
    loss_name, centralized = "IPPOLoss", False


class QMix(_Team):
    """`QMixerLoss`, with a `QMixer` over the agents' values."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        values, chosen = ("agents", "action_value"), ("agents", "chosen_action_value")
        local = TensorDictSequential(
            TensorDictModule(self.network(nets.ACTIONS), [_OBSERVATION], [values]),
            QValueModule("categorical", values, out_keys=[_ACTION, values, chosen]),
        )
        mixer = TensorDictModule(
            QMixer((self.observations,), 32, self.agents, "cpu"),
            [chosen, "observation"],
            ["chosen_action_value"],
        )
        loss = multiagent.QMixerLoss(local, mixer, action_space="categorical")
        return loss, self.team_transitions(torch.randint(nets.ACTIONS, (self.batch, self.agents)))
