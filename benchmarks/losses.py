"""Loss modules, on small networks, so that TorchRL's share of the time shows."""

from functools import partial
from typing import Any

import torch
from tensordict.nn import InteractionType, TensorDictModule, TensorDictSequential

from .support import absent, real
from .support import networks as nets
from .support.devices import DEVICES
from .support.loss import CompiledLoss, Loss
from .support.skips import api
from .support.workload import Call, Workload

with absent.tolerated():
    from torchrl import data, modules, objectives
    from torchrl.objectives import deprecated, value


def _soft_actor_critic(case: Loss, loss_class: Any, **sampling: Any) -> tuple[Any, Any]:
    trunk = nets.trunk(case.observations)
    actor = nets.gaussian_actor(trunk, **sampling)
    loss = loss_class(actor, nets.q_critic(trunk), action_spec=data.Unbounded(nets.ACTIONS))
    return loss, case.transitions()


def _policy_gradient(case: Loss, loss_class: Any) -> tuple[Any, Any]:
    trunk = nets.trunk(case.observations)
    actor, critic = nets.gaussian_actor(trunk), nets.state_critic(trunk)
    batch = case.transitions(10)
    with torch.no_grad():
        # Close to the policy's own, as after a few updates: some ratios clip and most do not.
        current = actor.get_dist(batch.clone()).log_prob(batch["action"])
        batch[actor[-1].log_prob_keys[0]] = current + 0.1 * torch.randn_like(current)
        value.GAE(gamma=0.99, lmbda=0.95, value_network=critic, shifted=True)(batch)
    return loss_class(actor_network=actor, critic_network=critic), batch


class DQN(CompiledLoss):
    """`DQNLoss`, with a greedy actor and one-hot actions."""

    version = "1"
    quick = [{"pass": "forward"}]

    def make(self) -> tuple[Any, Any]:
        loss = objectives.DQNLoss(nets.greedy_actor(self.observations), action_space="one-hot")
        return loss, self.discrete_transitions()


class DDPG(CompiledLoss):
    """`DDPGLoss`, with a deterministic actor whose features the critic shares."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        actor = TensorDictSequential(
            nets.trunk(self.observations), nets.head(nets.ACTIONS, "action")
        )
        batch = self.transitions()
        # The critic is a head alone, and reads the features that the actor left in the batch.
        with torch.no_grad():
            actor[0](batch)
        return objectives.DDPGLoss(actor, nets.q_head()), batch


class SAC(CompiledLoss):
    """`SACLoss`, with a Gaussian actor and two critics."""

    version = "1"
    quick = [{"pass": "backward"}]
    gate = [{"measure": "time"}, {"pass": "backward"}]

    def make(self) -> tuple[Any, Any]:
        return _soft_actor_critic(self, objectives.SACLoss)


class REDQ(CompiledLoss):
    """`REDQLoss`, with a Gaussian actor and ten critics."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        return _soft_actor_critic(self, objectives.REDQLoss, return_log_prob=True)


class DeprecatedREDQ(CompiledLoss):
    """`REDQLoss_deprecated`, with a Gaussian actor and ten critics."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        return _soft_actor_critic(self, deprecated.REDQLoss_deprecated, return_log_prob=True)


class CQL(CompiledLoss):
    """`CQLLoss`, with a Gaussian actor and two critics."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        return _soft_actor_critic(self, objectives.CQLLoss)


class TD3(CompiledLoss):
    """`TD3Loss`, with two critics and bounded actions."""

    version = "1"
    quick = [{"pass": "forward"}]

    def make(self) -> tuple[Any, Any]:
        trunk = nets.trunk(self.observations)
        actor = nets.gaussian_actor(
            trunk, return_log_prob=True, default_interaction_type=InteractionType.DETERMINISTIC
        )
        spec = data.Bounded(-1, 1, (nets.ACTIONS,))
        loss = objectives.TD3Loss(actor, nets.q_critic(trunk), action_spec=spec)
        return loss, self.transitions()


class A2C(CompiledLoss):
    """`A2CLoss`, on trajectories of ten steps whose advantages are already there."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        return _policy_gradient(self, objectives.A2CLoss)


class ClipPPO(CompiledLoss):
    """`ClipPPOLoss`, on trajectories of ten steps whose advantages are already there."""

    version = "1"
    quick = [{"pass": "backward"}]

    def make(self) -> tuple[Any, Any]:
        return _policy_gradient(self, objectives.ClipPPOLoss)


class Reinforce(CompiledLoss):
    """`ReinforceLoss`, on trajectories of ten steps whose advantages are already there."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        return _policy_gradient(self, objectives.ReinforceLoss)


class IQL(CompiledLoss):
    """`IQLLoss`, on trajectories of ten steps, with two critics and a value network."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        trunk = nets.trunk(self.observations)
        loss = objectives.IQLLoss(
            actor_network=nets.gaussian_actor(trunk),
            qvalue_network=nets.q_critic(trunk),
            value_network=nets.state_critic(trunk),
        )
        return loss, self.transitions(10)


class PPO(Loss):
    """`PPOLoss` without clipping, on trajectories of ten steps."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        return _policy_gradient(self, objectives.PPOLoss)


class KLPenaltyPPO(Loss):
    """`KLPENPPOLoss` with a fixed penalty, on trajectories of ten steps."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        # The penalty would otherwise change at each call, without end.
        loss, batch = _policy_gradient(
            self, partial(objectives.KLPENPPOLoss, increment=1, decrement=1)
        )
        with torch.no_grad():
            old = loss.actor_network(batch.select("observation"))
        return loss, batch.update({"loc": old["loc"] + 0.1, "scale": old["scale"]})


class CrossQ(Loss):
    """The critics have batch renormalisation, which CrossQ uses in place of target networks."""

    version = "2"

    def make(self) -> tuple[Any, Any]:
        inputs = self.observations + nets.ACTIONS
        network = modules.MLP(
            *(inputs, 1, 3, nets.WIDTH),
            norm_class=modules.BatchRenorm1d,
            # Past the warm-up, so that every call does the same.
            norm_kwargs={"num_features": nets.WIDTH, "warmup_steps": 0},
        )
        critic = TensorDictModule(network, ["observation", "action"], ["state_action_value"])
        actor = nets.gaussian_actor(nets.trunk(self.observations))
        loss = objectives.CrossQLoss(actor, critic, action_spec=data.Unbounded(nets.ACTIONS))
        return loss, self.transitions()


class TQC(CompiledLoss):
    """`TQCLoss`, with critics of 25 quantiles."""

    version = "1"
    gate = Loss.gate

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives", "TQCLoss", since="0.14")
        quantiles = TensorDictModule(
            nets.mlp(self.observations + nets.ACTIONS, 25, 2),
            ["observation", "action"],
            ["state_action_value"],
        )
        actor = nets.gaussian_actor(nets.trunk(self.observations))
        loss = loss_class(actor, quantiles, action_spec=data.Unbounded(nets.ACTIONS))
        return loss, self.transitions()


class TargetUpdate(Workload):
    """One update of SAC's two target critics."""

    version = "1"
    param_names = ["update", "device"]
    params = [["soft", "hard"], DEVICES]
    gate = [{"update": "soft"}]
    observations = nets.OBSERVATIONS
    sizes = {"observations": real.OBSERVATIONS}

    def build(self, update: str) -> Call:
        sac = SAC()
        sac.observations = self.observations
        self.loss = sac.make()[0].to(self.device)
        if update == "soft":
            updater = objectives.SoftUpdate(self.loss, tau=0.005)
        else:
            updater = objectives.HardUpdate(self.loss, value_network_update_interval=0)

        def step() -> Any:
            updater.step()
            return self.loss.target_qvalue_network_params

        return step

    def time_step(self, *_: Any) -> None:
        self.call()
