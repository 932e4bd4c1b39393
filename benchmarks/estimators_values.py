"""Rescaling values, and the advantages of a team."""

from functools import partial
from typing import Any

import torch

from .support import networks as nets
from .support import real, skips
from .support.devices import DEVICES
from .support.figures import attributes
from .support.workload import Call, Points, Workload

_recent = partial(skips.api, "torchrl.modules")
_TRANSFORMS = {
    "symlog": "SymLogValueTransform",
    "signed_hyperbolic": "SignedHyperbolicValueTransform",
    "identity": "IdentityValueTransform",
}


class ValueTransform(Workload):
    """2 ** 20 values, there and back. `chain` holds the other three."""

    version = "1"
    param_names = ["transform", "device"]
    params = [["symlog", "signed_hyperbolic", "chain"], DEVICES]
    gate: Points = []

    def build(self, name: str, mode: str = "eager") -> Call:
        made = {key: _recent(title, "0.14")() for key, title in _TRANSFORMS.items()}
        made["chain"] = _recent("ComposeValueTransform", "0.14")(*made.values())
        transform, self.values = made[name], torch.randn(2**20).to(self.device)

        def there_and_back(values: Any) -> Any:
            squashed = transform(values)
            return squashed, transform.inverse(squashed)

        if mode == "eager":
            return partial(there_and_back, self.values)
        skips.require_compiler()
        return partial(self.compile(there_and_back, mode=mode, fullgraph=True), self.values)

    def time_eager(self, *_: Any) -> None:
        self.call()

    @attributes(
        param_names=["transform", "mode", "device"],
        params=[["symlog", "signed_hyperbolic"], ["default"], DEVICES],
        rounds=1,
        timeout=1200,
    )
    def time_compiled(self, *_: Any) -> None:
        self.call()


class ValueNorm(Workload):
    """Update the statistics with 1,024 values, normalise those, and undo that."""

    version = "1"
    param_names = ["norm", "device"]
    params = [["pop_art", "running", "percentile"], DEVICES]
    gate: Points = []

    def build(self, name: str) -> Call:
        make: dict[str, Call] = {
            "pop_art": lambda: _recent("PopArtValueNorm", "0.13")(),
            "running": lambda: _recent("RunningValueNorm", "0.13")(),
            "percentile": lambda: _recent("PercentileValueNorm", "0.14")(rate=1.0),
        }
        norm, self.values = make[name]().to(self.device), 10 * torch.randn(1024, 1).to(self.device)

        def there_and_back() -> Any:
            norm.update(self.values)
            normalised = norm.normalize(self.values)
            return normalised, norm.denormalize(normalised)

        return there_and_back

    def time_normalise(self, *_: Any) -> None:
        self.call()


class TeamGAE(Workload):
    """16 trajectories of 64 steps. Four agents share the reward, and their values are given."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    gate: Points = []
    trajectories, length, agents = 16, 64, 4
    sizes = {"trajectories": real.ENVS, "length": real.LENGTH, "agents": real.AGENTS}

    def build(self) -> Call:
        estimator = skips.api("torchrl.objectives.value", "MultiAgentGAE", "0.13")
        gae = estimator(gamma=0.99, lmbda=0.95, value_network=None).to(self.device)
        batch = nets.trajectories(self.trajectories, self.length, nets.OBSERVATIONS)
        for step in batch, batch["next"]:
            step["state_value"] = torch.randn(*batch.shape, self.agents, 1)
        batch = batch.to(self.device)
        return lambda: gae(batch.copy())

    def time_estimate(self, *_: Any) -> None:
        self.call()


class GroupAdvantage(Workload):
    """GRPO's advantages for eight answers to one prompt. `selected` keeps four of them."""

    version = "1"
    param_names = ["answers"]
    params = [["all", "selected"]]
    gate: Points = []

    def build(self, answers: str) -> Call:
        skips.require_release("0.14", "Support for dense rewards in MCAdvantage")
        options: dict[str, Any] = {"grpo_size": 8}
        if answers == "selected":
            selector = skips.api("torchrl.objectives.llm", "MCAdvantageSelector", "0.14")()
            options = {
                "grpo_size": 4,
                "trajectory_return": "sum",
                "candidate_group_size": 8,
                "candidate_selection_min_size": 8,
                "candidate_selector": selector,
            }
        transform = skips.api("torchrl.objectives.llm", "MCAdvantage", "0.10")(**options)
        group = [
            answer.set_non_tensor("query", "Which way?")
            for answer in nets.trajectories(8, 1, 1).unbind(0)
        ]
        return lambda: [transform.inv(answer.copy()) for answer in group][-1]

    def time_estimate(self, *_: Any) -> None:
        self.call()
