"""Small networks, and batches for them."""

from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import (
    NormalParamExtractor,
    ProbabilisticTensorDictModule,
    ProbabilisticTensorDictSequential,
    TensorDictModule,
    TensorDictSequential,
)

from . import absent

with absent.tolerated():
    from torchrl.modules import MLP, OneHotCategorical, ProbabilisticActor, QValueActor, TanhNormal

OBSERVATIONS = 8
ACTIONS = 4
FEATURES = 64
WIDTH = 128


def mlp(inputs: int, outputs: int, depth: int) -> Any:
    return MLP(in_features=inputs, out_features=outputs, depth=depth, num_cells=WIDTH)


def trunk(observations: int = OBSERVATIONS) -> Any:
    return TensorDictModule(mlp(observations, FEATURES, 3), ["observation"], ["features"])


def head(outputs: int, key: str) -> Any:
    return TensorDictModule(mlp(FEATURES, outputs, 2), ["features"], [key])


def q_head() -> Any:
    network = mlp(FEATURES + ACTIONS, 1, 2)
    return TensorDictModule(network, ["features", "action"], ["state_action_value"])


def q_critic(shared: Any) -> Any:
    return TensorDictSequential(shared, q_head())


def state_critic(shared: Any) -> Any:
    return TensorDictSequential(shared, head(1, "state_value"))


def gaussian_actor(shared: Any, **sampling: Any) -> Any:
    return ProbabilisticTensorDictSequential(
        shared,
        head(2 * ACTIONS, "moments"),
        TensorDictModule(NormalParamExtractor(), ["moments"], ["loc", "scale"]),
        ProbabilisticTensorDictModule(
            ["loc", "scale"],
            ["action"],
            distribution_class=TanhNormal,
            distribution_kwargs={"safe_tanh": False},
            **sampling,
        ),
    )


def transitions(*shape: int, observations: int = OBSERVATIONS) -> Any:
    """Random steps, a tenth of them final, with actions that a tanh can produce."""
    done = torch.rand(*shape, 1) < 0.1
    following = {
        "observation": torch.randn(*shape, observations),
        "reward": torch.randn(*shape, 1),
        "done": done,
        "terminated": done.clone(),
    }
    step = {
        "observation": torch.randn(*shape, observations),
        "action": torch.empty(*shape, ACTIONS).uniform_(-0.95, 0.95),
        "done": torch.zeros_like(done),
        "next": following,
    }
    return TensorDict(step, shape, names=[None, "time"] if len(shape) == 2 else None)


def discrete_transitions(*shape: int, observations: int = OBSERVATIONS) -> Any:
    choice = torch.randint(ACTIONS, shape)
    steps = transitions(*shape, observations=observations)
    return steps.set("action", torch.nn.functional.one_hot(choice, ACTIONS))


def categorical_actor(observations: int = OBSERVATIONS, **sampling: Any) -> Any:
    return ProbabilisticTensorDictSequential(
        trunk(observations),
        head(ACTIONS, "logits"),
        ProbabilisticTensorDictModule(
            ["logits"], ["action"], distribution_class=OneHotCategorical, **sampling
        ),
    )


def deterministic_actor(observations: int = OBSERVATIONS) -> Any:
    squash = TensorDictModule(torch.nn.Tanh(), ["action"], ["action"])
    return TensorDictSequential(trunk(observations), head(ACTIONS, "action"), squash)


def greedy_actor(observations: int = OBSERVATIONS) -> Any:
    network = mlp(observations, ACTIONS, 3)
    return QValueActor(network, in_keys=["observation"], action_space="one-hot")


def small_policy(spec: Any, observations: int = OBSERVATIONS) -> Any:
    """A Gaussian policy of the size that control tasks use."""
    network = torch.nn.Sequential(mlp(observations, 2 * spec.shape[-1], 2), NormalParamExtractor())
    return ProbabilisticActor(
        TensorDictModule(network, ["observation"], ["loc", "scale"]),
        ["loc", "scale"],
        distribution_class=TanhNormal,
        return_log_prob=True,
    )


class CausalAttention(torch.nn.TransformerEncoderLayer):
    def __init__(self, width: int) -> None:
        super().__init__(width, nhead=2, dim_feedforward=2 * width, dropout=0, batch_first=True)

    def forward(self, steps: Any) -> Any:
        mask = torch.nn.Transformer.generate_square_subsequent_mask(steps.shape[1], steps.device)
        return super().forward(steps, mask, is_causal=True)


def trajectories(count: int, steps: int, observations: int) -> Any:
    """Consecutive steps, as a collector gives them. Each trajectory ends at its last step."""
    batch = transitions(count, steps)
    states = torch.rand(count, steps + 1, observations)
    batch["observation"], batch["next", "observation"] = states[:, :-1], states[:, 1:]
    for key in "done", "terminated":
        batch["next", key] = (torch.arange(steps) == steps - 1).view(steps, 1).repeat(count, 1, 1)
    return batch.clone()
