"""Models of the world at work: DreamerV3's networks, and planners."""

from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule

from .support import absent, skips
from .support import networks as nets
from .support import world_models as world
from .support.devices import DEVICES
from .support.figures import attributes
from .support.loss import PASSES
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import modules
    from torchrl.objectives import value

_recent = partial(skips.api, "torchrl.modules")


def _backward(network: Any, forward: Call) -> Any:
    network.zero_grad()
    result = forward()
    result.square().mean().backward()
    return result.detach()


class RSSM(Workload):
    """DreamerV3's rollout of 16 sequences of 16 steps: a belief of 512, and 32 x 4 classes."""

    version = "1"
    param_names = ["pass", "device"]
    params = [PASSES, DEVICES]
    gate: Points = []

    def build(self, passes: str, scope: str = "") -> Call:
        networks = world.categorical_networks(classes=4, categoricals=32, belief=512)
        self.network = world.categorical_rollout(*networks).to(self.device)
        batch = nets.transitions(16, 16).select("action")
        batch["state"], batch["belief"] = torch.zeros(16, 16, 128), torch.zeros(16, 16, 512)
        batch["next", "encoded_latents"] = torch.randn(16, 16, nets.FEATURES)
        batch = batch.set("is_init", torch.rand(16, 16, 1) < 0.03).to(self.device)
        if scope:
            skips.require_compiler()
            self.cleanup.callback(torch.compiler.reset)
            self.network.compile_rollout(scope)

        def forward() -> Any:
            return self.network(batch.copy())["next", "posterior_logits"]

        if passes == "backward":
            return partial(_backward, self.network, forward)
        self.cleanup.enter_context(torch.no_grad())
        return forward

    def time_eager(self, *_: Any) -> None:
        self.call()

    @attributes(
        param_names=["pass", "scope", "device"],
        params=[["backward"], ["step", "scan"], DEVICES],
        rounds=1,
        timeout=1200,
    )
    def time_compiled(self, *_: Any) -> None:
        self.call()


class Autoencoder(Workload):
    """DreamerV3's image encoder and decoder at depth 16: forward and backward on four images."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    gate: Points = []

    def build(self) -> Call:
        encoder = _recent("DreamerV3ImageEncoder", "0.14")(depth=16)
        decoder = modules.DreamerV3ImageDecoder(encoder.output_features((3, 64, 64)), depth=16)
        self.network = torch.nn.Sequential(encoder, decoder).to(self.device)
        images = torch.rand(4, 3, 64, 64).to(self.device)
        return partial(_backward, self.network, lambda: self.network(images) - images)

    def time_backward(self, *_: Any) -> None:
        self.call()


class Planner(Workload):
    """One action, from three rounds of 64 candidates that look three steps ahead."""

    version = "1"
    param_names = ["planner", "device"]
    params = [["cem", "mppi", "td_mpc2"], DEVICES]
    gate: Points = []

    def build(self, kind: str) -> Call:
        self.cleanup.enter_context(torch.no_grad())
        if kind == "td_mpc2":
            parts = [part.to(self.device) for part in world.td_mpc2()]
            planner = modules.TdMpc2Planner(
                *parts, num_samples=64, num_elites=8, num_pi_trajs=8, iterations=3
            )
            start = TensorDict(observation=torch.randn(nets.OBSERVATIONS)).to(self.device)
        else:
            network = nets.mlp(world.STATE + nets.ACTIONS, world.STATE, 2)
            env = world.imagination(
                TensorDictModule(network, ["state", "action"], ["state"]), self.device
            )
            start = env.reset()
            if kind == "cem":
                planner = modules.CEMPlanner(env, 3, 3, 64, 8)
            else:
                critic = world.head("state_value").to(self.device)
                advantage = value.TDLambdaEstimator(gamma=0.99, lmbda=0.95, value_network=critic)
                planner = modules.MPPIPlanner(env, advantage, 1.0, 3, 3, 64, 8)
        planner = planner.to(self.device)
        return lambda: planner(start.copy())["action"]

    def time_plan(self, *_: Any) -> None:
        self.call()


class TreeScore(Workload):
    """The scores of 64 actions at one node of a Monte Carlo tree search."""

    version = "1"
    param_names = ["score"]
    params = [["ucb", "ucb1_tuned", "puct", "exp3"]]
    gate: Points = []

    def build(self, kind: str) -> Call:
        name, options = {
            "ucb": ("UCBScore", {"c": 1.0}),
            "ucb1_tuned": ("UCB1TunedScore", {}),
            "puct": ("PUCTScore", {"c": 1.0}),
            "exp3": ("EXP3Score", {}),
        }[kind]
        score = skips.api("torchrl.modules.mcts", name, "0.11")(**options)
        wins = torch.arange(1.0, 65)
        node = TensorDict(
            win_count=wins,
            sum_squared_rewards=wins,
            weights=wins,
            visits=torch.full((64,), 100.0),
            total_visits=6400.0,
            prior_prob=torch.full((64,), 1 / 64),
            num_actions=64,
        )
        return lambda: score(node.copy())["score"]

    def time_score(self, *_: Any) -> None:
        self.call()
