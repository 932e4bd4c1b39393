"""Losses that learn from recorded data."""

from typing import Any

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule

from .support import absent, real
from .support import networks as nets
from .support.loss import CompiledLoss, Loss, RareLoss
from .support.skips import api
from .support.workload import Points

with absent.tolerated():
    from torchrl import modules, objectives


class TD3BC(Loss):
    """`TD3BCLoss`, with a deterministic actor and two critics."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        critic = nets.q_critic(nets.trunk(self.observations))
        loss = objectives.TD3BCLoss(
            nets.deterministic_actor(self.observations), critic, bounds=(-1, 1)
        )
        return loss, self.transitions()


class GAIL(Loss):
    """With the gradient penalty."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        scores = nets.mlp(self.observations + nets.ACTIONS, 1, 3).append(torch.nn.Sigmoid())
        discriminator = TensorDictModule(scores, ["observation", "action"], ["d_logits"])
        batch, collected = self.transitions(), self.transitions()
        for key in "observation", "action":
            batch[f"collector_{key}"] = collected[key]
        return objectives.GAILLoss(discriminator, use_grad_penalty=True), batch


class BehaviourCloning(Loss):
    """`BCLoss`, with a Gaussian actor."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives", "BCLoss", since="0.13")
        return loss_class(nets.gaussian_actor(nets.trunk(self.observations))), self.transitions()


class DecisionTransformer(Loss):
    """16 windows of 20 steps, through one layer of attention."""

    version = "1"
    batch = 16
    sizes = {"batch": real.SEQUENCES}

    def make(self) -> tuple[Any, Any]:
        # TorchRL's own DTActor is GPT-2 from transformers, whose import would be most of the case.
        network = nets.mlp(self.observations + 1, 32, 0)
        network.append(nets.CausalAttention(32)).append(torch.nn.Linear(32, nets.ACTIONS))
        actor = TensorDictModule(network, ["observation", "return_to_go"], ["action"])
        batch = self.transitions(20).set("return_to_go", torch.randn(self.batch, 20, 1))
        return objectives.DTLoss(actor), batch


def _gaussian(network: Any, inputs: list[str], distribution: Any) -> Any:
    moments = TensorDictModule(network.append(NormalParamExtractor()), inputs, ["loc", "scale"])
    return modules.ProbabilisticActor(moments, ["loc", "scale"], distribution_class=distribution)


class OnlineDecisionTransformer(RareLoss):
    """As `DecisionTransformer`, with a Gaussian head."""

    version = "1"
    batch = 16
    sizes = {"batch": real.SEQUENCES}

    def make(self) -> tuple[Any, Any]:
        network = nets.mlp(self.observations + 1, 32, 0)
        network.append(nets.CausalAttention(32)).append(torch.nn.Linear(32, 2 * nets.ACTIONS))
        actor = _gaussian(network, ["observation", "return_to_go"], modules.TanhNormal)
        batch = self.transitions(20).set("return_to_go", torch.randn(self.batch, 20, 1))
        return objectives.OnlineDTLoss(actor, target_entropy=-float(nets.ACTIONS)), batch


class ACT(RareLoss):
    """16 chunks of ten actions, through a transformer of width 32."""

    version = "1"
    batch = 16
    sizes = {"batch": real.SEQUENCES}

    def make(self) -> tuple[Any, Any]:
        model_class = api("torchrl.modules.models", "ACTModel", since="0.13")
        model = model_class(self.observations, nets.ACTIONS, 10, 32, 2, 1, 1, dropout=0.0)
        actor = TensorDictModule(
            model, ["observation", "action_chunk"], ["action_pred", "mu", "log_var"]
        )
        loss = objectives.ACTLoss(actor)
        chunks = torch.randn(self.batch, 10, nets.ACTIONS)
        return loss, self.transitions().set(loss.tensor_keys.action_chunk, chunks)


class DiffusionBC(RareLoss):
    """`DiffusionBCLoss`, with a `DiffusionActor`."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives", "DiffusionBCLoss", since="0.12")
        actor = modules.DiffusionActor(nets.ACTIONS, self.observations)
        return loss_class(actor), self.transitions()


class FQL(RareLoss):
    """`FQLLoss`, with a flow-matching policy and its one-step student."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives", "FQLLoss", since="0.15")
        inputs, actions = self.observations + nets.ACTIONS, nets.ACTIONS
        loss = loss_class(
            modules.FlowMatchingPolicy(nets.mlp(inputs + 1, actions, 2), actions),
            modules.OneStepPolicy(nets.mlp(inputs, actions, 2), actions),
            modules.ValueOperator(nets.mlp(inputs, 1, 2), ["observation", "action"]),
        )
        return loss, self.transitions()


class TransitiveQ(CompiledLoss):
    """256 groups of a start, a subgoal and two goals."""

    version = "1"
    gate: Points = []
    peakmem_eager = None  # type: ignore[assignment]
    batch = 256

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives", "TransitiveQLoss", since="0.15")
        pair, size = ["observation", "goal"], 2 * self.observations
        actor = _gaussian(nets.mlp(size, 2 * nets.ACTIONS, 2), pair, modules.IndependentNormal)
        critic = modules.ValueOperator(nets.mlp(size + nets.ACTIONS, 1, 2), [*pair, "action"])
        gaps = torch.randint(1, 8, (self.batch, 4)) * torch.tensor([0, 1, 1, 0])
        batch = self.transitions(4).select("observation", "action")
        return loss_class(actor, critic, distance_weight=1.0), batch.set(
            "step_offset", gaps.cumsum(1)
        )
