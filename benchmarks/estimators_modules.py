"""The estimator modules, which also run the critic."""

from typing import Any

import torch
from tensordict.nn import TensorDictModule

from .support import absent, real
from .support import networks as nets
from .support.devices import DEVICES
from .support.workload import Call, Workload

with absent.tolerated():
    from torchrl.modules import OneHotCategorical, ProbabilisticActor
    from torchrl.objectives import value


def _linear(inputs: int, outputs: int, key: str) -> Any:
    return TensorDictModule(torch.nn.Linear(inputs, outputs), ["observation"], [key])


class WithCritic(Workload):
    """16 trajectories of 64 steps. The critic is linear, so that moving the data shows."""

    version = "1"
    param_names = ["estimator", "observations", "device"]
    params = [["gae", "gae_shifted", "td0", "td1", "td_lambda", "vtrace"], [8, 4096], DEVICES]
    gate = [
        {"estimator": ["gae", "gae_shifted"]},
        {"estimator": ["td0", "vtrace"], "observations": 8},
        {"estimator": "td_lambda", "observations": 4096},
    ]
    trajectories, length = 16, 64
    sizes = {"trajectories": real.ENVS, "length": real.LENGTH, "observations": real.OBSERVATIONS}

    def build(self, estimator: str, observations: int) -> Call:
        batch = nets.trajectories(self.trajectories, self.length, observations)
        self.throughput = "steps", batch.numel()
        # An estimator's networks are no submodules of it, so its `to` leaves them behind.
        self.critic = _linear(observations, 1, "state_value").to(self.device)
        common = {"gamma": 0.99, "value_network": self.critic}
        if estimator == "vtrace":
            actor = ProbabilisticActor(
                _linear(observations, nets.ACTIONS, "logits"),
                ["logits"],
                distribution_class=OneHotCategorical,
                return_log_prob=True,
            )
            with torch.no_grad():
                actor(batch)
            module = value.VTrace(actor_network=actor.to(self.device), **common)
            module.set_keys(sample_log_prob=actor.log_prob_keys[0])
        elif estimator.startswith("gae"):
            module = value.GAE(lmbda=0.95, shifted=estimator == "gae_shifted", **common)
        elif estimator == "td_lambda":
            module = value.TDLambdaEstimator(lmbda=0.95, **common)
        else:
            module = (value.TD0Estimator if estimator == "td0" else value.TD1Estimator)(**common)
        module, batch = module.to(self.device), batch.to(self.device)
        return lambda: module(batch.copy())

    def time_estimate(self, *_: Any) -> None:
        self.call()
