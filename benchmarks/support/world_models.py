"""Small world models of the Dreamer and TD-MPC2 families, for their losses and planners."""

from functools import partial
from typing import Any

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential

from . import absent
from . import networks as nets
from .skips import api

with absent.tolerated():
    from torchrl import data, modules
    from torchrl.envs.model_based.dreamer import DreamerEnv

STATE, BELIEF, BINS = 32, 32, 255
LATENT = ["state", "belief"]
_recent = partial(api, "torchrl.modules")


def following(*keys: str) -> list[tuple[str, str]]:
    return [("next", key) for key in keys]


def latents(*shape: int) -> Any:
    """Transitions that also hold a latent state."""
    latent = {"state": torch.randn(*shape, STATE), "belief": torch.randn(*shape, BELIEF)}
    return nets.transitions(*shape).update(latent)


def head(key: Any, outputs: int = 1, inputs: Any = tuple(LATENT)) -> Any:
    return TensorDictModule(nets.mlp(STATE + BELIEF, outputs, 2), list(inputs), [key])


def actor() -> Any:
    network = modules.DreamerActor(nets.ACTIONS, depth=2, num_cells=nets.WIDTH)
    network(torch.zeros(STATE), torch.zeros(BELIEF))
    return modules.ProbabilisticActor(
        TensorDictModule(network, LATENT, ["loc", "scale"]),
        ["loc", "scale"],
        distribution_class=modules.TanhNormal,
    )


def imagination(transition: Any, device: str) -> Any:
    """An env that steps with `transition`, from a state, a belief and an action."""
    model = modules.WorldModelWrapper(transition, head("reward")).to(device)
    env = DreamerEnv(model, torch.Size([STATE]), torch.Size([BELIEF]), device=device)
    env.observation_spec = data.Composite(
        state=data.Unbounded(STATE), belief=data.Unbounded(BELIEF)
    )
    env.state_spec = env.observation_spec.clone()
    env.action_spec = data.Bounded(-1, 1, (nets.ACTIONS,))
    env.reward_spec = data.Unbounded(1)
    return env


def gaussian_prior() -> Any:
    prior = modules.RSSMPrior(data.Unbounded(nets.ACTIONS), BELIEF, BELIEF, STATE)
    prior(torch.zeros(1, STATE), torch.zeros(1, BELIEF), torch.zeros(1, nets.ACTIONS))
    return prior


def categorical_networks(classes: int = 8, categoricals: int = 4, belief: int = BELIEF) -> Any:
    """DreamerV3's prior and posterior, with a block GRU."""
    # 0.13 has these classes, without the block GRU.
    _recent("DreamerV3BlockGRU", "0.14")
    sizes = {
        "hidden_dim": nets.FEATURES,
        "rnn_hidden_dim": belief,
        "num_categoricals": categoricals,
        "num_classes": classes,
    }
    prior = modules.RSSMPriorV3(
        action_shape=(nets.ACTIONS,), action_dim=nets.ACTIONS, recurrent_model="block_gru", **sizes
    )
    return prior, modules.RSSMPosteriorV3(obs_embed_dim=nets.FEATURES, use_rms_norm=True, **sizes)


def categorical_rollout(prior: Any, posterior: Any) -> Any:
    return modules.RSSMRolloutV3(
        TensorDictModule(prior, [*LATENT, "action"], following("prior_logits", *LATENT)),
        TensorDictModule(
            posterior,
            following("belief", "encoded_latents"),
            following("posterior_logits", "state"),
        ),
    )


class _PolicyPrior(torch.nn.Module):
    """Gives the five outputs that TD-MPC2 asks of its policy."""

    action_dim = nets.ACTIONS

    def __init__(self) -> None:
        super().__init__()
        self.moments = nets.mlp(nets.FEATURES, 2 * nets.ACTIONS, 2).append(NormalParamExtractor())

    def forward(self, latent: Any) -> Any:
        mean, scale = self.moments(latent)
        entropy = scale.log().sum(-1, keepdim=True)
        return (mean + scale * torch.randn_like(mean)).tanh(), mean, scale.log(), entropy, entropy


def td_mpc2() -> tuple[Any, Any, Any]:
    """TD-MPC2's world model, policy prior and five critics."""
    simplices = _recent("SimplicialNormalization", "0.15")(8)
    pair, joint = ["latent", "action"], nets.FEATURES + nets.ACTIONS
    encoder = nets.mlp(nets.OBSERVATIONS, nets.FEATURES, 1).append(simplices)
    dynamics = nets.mlp(joint, nets.FEATURES, 2).append(simplices)
    model = modules.WorldModel(
        TensorDictModule(encoder, ["observation"], ["latent"]),
        TensorDictModule(dynamics, pair, following("latent")),
        TensorDictModule(nets.mlp(joint, 101, 2), pair, following("reward_logits")),
    )
    outputs = ["action", "mean", "log_std", "entropy", "scaled_entropy"]
    critics = [nets.mlp(joint, 101, 2) for _ in range(5)]
    ensemble = modules.TdMpc2QEnsemble(critics, num_bins=101, vmin=-10.0, vmax=10.0)
    return model, TensorDictModule(_PolicyPrior(), ["latent"], outputs), ensemble


def two_hot_critic() -> Any:
    decode = TensorDictModule(
        _recent("SymExpTwoHot", "0.14")(BINS), ["state_value_logits"], ["state_value"]
    )
    return TensorDictSequential(head("state_value_logits", BINS), decode)
