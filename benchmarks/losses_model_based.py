"""Losses that learn a model of the world, or learn inside one."""

from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictSequential

from .support import absent, real, skips
from .support import networks as nets
from .support import world_models as world
from .support.devices import DEVICES
from .support.figures import attributes
from .support.loss import PASSES, RareLoss
from .support.workload import Call, Points
from .support.world_models import LATENT, following

with absent.tolerated():
    from torchrl import modules, objectives

_recent = partial(skips.api, "torchrl.objectives")
_HORIZON = 5


class _Terms(torch.nn.Module):
    """Dreamer's losses return their terms and a batch. This keeps the terms."""

    def __init__(self, loss: Any) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, batch: Any) -> Any:
        return self.loss(batch)[0]


class DreamerModel(RareLoss):
    """Two sequences of eight images of 3 x 64 x 64."""

    version = "1"
    gate: Points = [{}]
    batch, length = 2, 8
    sizes = {"batch": real.SEQUENCES, "length": real.SEQUENCE_LENGTH}

    def make(self) -> tuple[Any, Any]:
        prior = following("prior_mean", "prior_std", "prior_state", "belief")
        posterior = following("posterior_mean", "posterior_std", "state")
        transition = TensorDictSequential(
            TensorDictModule(
                modules.ObsEncoder(2), following("pixels"), following("encoded_latents")
            ),
            modules.RSSMRollout(
                TensorDictModule(world.gaussian_prior(), [*LATENT, "action"], prior),
                TensorDictModule(
                    modules.RSSMPosterior(nets.FEATURES, world.STATE),
                    following("belief", "encoded_latents"),
                    posterior,
                ),
            ),
            TensorDictModule(modules.ObsDecoder(2), following(*LATENT), following("reco_pixels")),
        )
        model = modules.WorldModelWrapper(
            transition, world.head(("next", "reward"), 1, following(*LATENT))
        )
        shape = self.batch, self.length
        batch = world.latents(*shape).set(("next", "pixels"), torch.rand(*shape, 3, 64, 64))
        with torch.no_grad():
            model(batch.clone())
        return _Terms(objectives.DreamerModelLoss(model, free_nats=0, global_average=True)), batch


def _gaussian_dream(device: str) -> Any:
    step = TensorDictModule(world.gaussian_prior(), [*LATENT, "action"], ["_", "_", *LATENT])
    return world.imagination(step, device)


class DreamerActor(RareLoss):
    """Five imagined steps from each of 128 states."""

    version = "1"
    sizes = {"batch": real.BATCH}

    def make(self) -> tuple[Any, Any]:
        env, critic = _gaussian_dream(self.device), world.head("state_value").to(self.device)
        loss = objectives.DreamerActorLoss(world.actor(), critic, env, imagination_horizon=_HORIZON)
        return _Terms(loss), world.latents(self.batch)


class DreamerValue(RareLoss):
    """`DreamerValueLoss`, on imagined trajectories."""

    version = "1"
    sizes = {"batch": real.BATCH}

    def make(self) -> tuple[Any, Any]:
        batch = world.latents(self.batch, _HORIZON).set(
            "lambda_target", torch.randn(self.batch, _HORIZON, 1)
        )
        return _Terms(objectives.DreamerValueLoss(world.head("state_value"))), batch


class DreamerV3Value(RareLoss):
    """128 states and 255 bins, with the slow critic's term."""

    version = "1"
    params = [PASSES, DEVICES]
    sizes = {"batch": real.BATCH}

    def make(self) -> tuple[Any, Any]:
        critic = world.two_hot_critic()
        loss = objectives.DreamerV3ValueLoss(
            critic, "two_hot", False, num_value_bins=world.BINS, slow_critic_regularization=1.0
        )
        objectives.SoftUpdate(loss, tau=0.02)
        return _Terms(loss), world.latents(self.batch).set(
            "lambda_target", torch.randn(self.batch, 1)
        )

    def compile(self, function: Call, **options: Any) -> Call:
        """This loss has graph breaks."""
        return super().compile(function, **options | {"fullgraph": False})

    @attributes(
        param_names=["pass", "mode", "device"],
        params=[["forward"], ["default"], DEVICES],
        rounds=1,
        timeout=1200,
    )
    def time_compiled(self, *_: Any) -> None:
        self.call()


class DreamerV3(RareLoss):
    """The model, actor and value losses together, on eight sequences of eight steps."""

    version = "1"
    gate: Points = [{}]
    batch, length = 8, 8
    sizes = {"batch": real.SEQUENCES, "length": real.SEQUENCE_LENGTH}

    def make(self) -> tuple[Any, Any]:
        loss_class = _recent("DreamerV3Loss", "0.14")
        prior, posterior = world.categorical_networks()
        encoder = modules.DreamerV3MLP(nets.OBSERVATIONS, nets.FEATURES, 2, nets.WIDTH)
        model = TensorDictSequential(
            TensorDictModule(encoder, following("observation"), following("encoded_latents")),
            world.categorical_rollout(prior, posterior),
            world.head(("next", "reco_pixels"), nets.OBSERVATIONS, following(*LATENT)),
            world.head(("next", "reward_logits"), world.BINS, following(*LATENT)),
        )
        model_loss = objectives.DreamerV3ModelLoss(model, free_bits=0.0, detach_output=False)
        model_loss.set_keys(pixels="observation")
        env = world.imagination(
            TensorDictModule(prior, [*LATENT, "action"], ["_", *LATENT]), self.device
        )
        critic = world.head("state_value").to(self.device)
        actor_loss = objectives.DreamerV3ActorLoss(
            world.actor(), critic, env, imagination_horizon=_HORIZON
        )
        loss = loss_class(model_loss, actor_loss, objectives.DreamerV3ValueLoss(critic))
        shape = self.batch, self.length
        return loss, world.latents(*shape).set("is_init", torch.rand(*shape, 1) < 0.1)


class DreamerV3Reinforce(RareLoss):
    """The actor's loss by REINFORCE, on dreams from 64 states."""

    version = "1"
    batch = 64
    sizes = {"batch": real.BATCH}

    def make(self) -> tuple[Any, Any]:
        loss_class = _recent("DreamerV3ActorLoss", "0.13")
        env = _gaussian_dream(self.device)
        actor, critic = world.actor(), world.head("state_value").to(self.device)
        actor[-1].return_log_prob = True
        loss = loss_class(actor, critic, env, imagination_horizon=_HORIZON, use_reinforce=True)
        return _Terms(loss), world.latents(self.batch)


class TDMPC2(RareLoss):
    """32 sequences of three steps."""

    version = "1"
    batch = 32
    sizes = {"batch": real.BATCH}

    def make(self) -> tuple[Any, Any]:
        return _recent("TdMpc2Loss", "0.15")(*world.td_mpc2()), self.transitions(3)


class WorldModel(RareLoss):
    """`WorldModelLoss`, with its reward and reconstruction terms."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss_class = _recent("WorldModelLoss", "0.14")
        size, latent = nets.FEATURES, following("latent")
        model = modules.WorldModel(
            TensorDictModule(nets.mlp(self.observations, size, 2), ["observation"], ["latent"]),
            TensorDictModule(nets.mlp(size + nets.ACTIONS, size, 2), ["latent", "action"], latent),
            TensorDictModule(nets.mlp(size, 1, 2), latent, following("reward")),
            decoder=TensorDictModule(
                nets.mlp(size, self.observations, 2), ["latent"], ["reconstructed_observation"]
            ),
        )
        return loss_class(model, losses=["reward", "reconstruction"]), self.transitions()


class PILCO(RareLoss):
    """The expected cost of the actions of an `RBFController`, from 16 Gaussian states."""

    version = "1"
    sizes = {}

    def make(self) -> tuple[Any, Any]:
        cost = _recent("ExponentialQuadraticCost", "0.12")()
        controller = modules.RBFController(nets.OBSERVATIONS, nets.ACTIONS, max_action=1.0)
        moments = [("observation", "mean"), ("observation", "var")]
        act = TensorDictModule(controller, ["mean", "var"], [*moments, "_"])
        spread = 0.1 * torch.eye(nets.OBSERVATIONS).repeat(16, 1, 1)
        batch = TensorDict(mean=torch.randn(16, nets.OBSERVATIONS) / 4, var=spread, batch_size=16)
        return torch.nn.Sequential(act, cost), batch
