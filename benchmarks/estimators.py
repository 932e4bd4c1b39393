"""Return and advantage estimators, as plain functions of tensors."""

from functools import partial
from typing import Any

import torch

from .support import absent, real
from .support.devices import DEVICES
from .support.workload import Call, Workload, peakmem

with absent.tolerated():
    from torchrl.objectives.value import functional

_FUNCTIONS = {
    "gae": "generalized_advantage_estimate",
    "td0": "td0_return_estimate",
    "td1": "td1_return_estimate",
    "td_lambda": "td_lambda_return_estimate",
}


def estimate(estimator: str, form: str, shape: tuple[int, ...], gamma: Any, device: str) -> Call:
    inputs: dict[str, Any] = {
        "next_state_value": torch.randn(shape).to(device),
        "reward": torch.randn(shape).to(device),
        "terminated" if estimator == "td0" else "done": (torch.rand(shape) < 0.1).to(device),
    }
    if estimator == "gae":
        inputs["state_value"] = torch.randn(shape).to(device)
    if estimator in ("gae", "td_lambda"):
        inputs["lmbda"] = 0.95
    prefix = "vec_" if form == "vectorised" and estimator != "td0" else ""
    return partial(getattr(functional, prefix + _FUNCTIONS[estimator]), gamma=gamma, **inputs)


class Returns(Workload):
    """300 trajectories of 500 steps."""

    version = "1"
    param_names = ["estimator", "form", "device"]
    params = [["gae", "td0", "td1", "td_lambda"], ["looped", "vectorised"], DEVICES]
    invalid = [{"estimator": "td0", "form": "looped"}]
    quick = [{"estimator": "gae"}]
    gate = [{"measure": "time"}, {"estimator": "gae", "form": "vectorised"}]
    trajectories, length = 300, 500
    sizes = {"trajectories": real.ENVS, "length": real.LENGTH}

    def build(self, estimator: str, form: str) -> Call:
        self.throughput = "steps", self.trajectories * self.length
        return estimate(estimator, form, (self.trajectories, self.length, 1), 0.95, self.device)

    def time_estimate(self, *_: Any) -> None:
        self.call()

    peakmem_estimate = peakmem()


class GAEShapes(Workload):
    """Trajectories of 512 steps. A tensor gamma takes another code path."""

    version = "1"
    param_names = ["form", "gamma", "trajectories", "device"]
    params = [["looped", "vectorised"], ["scalar", "tensor"], [1, 32], DEVICES]
    invalid = [{"form": "looped", "gamma": "tensor"}, {"form": "looped", "trajectories": 32}]
    gate = [{"measure": "time", "gamma": "scalar"}, {"measure": "time", "trajectories": 32}]
    length = 512
    sizes = Returns.sizes

    def build(self, form: str, gamma: str, trajectories: int) -> Call:
        shape = (trajectories, self.length, 1)
        discount = torch.full(shape, 0.99, device=self.device) if gamma == "tensor" else 0.99
        return estimate("gae", form, shape, discount, self.device)

    def time_gae(self, *_: Any) -> None:
        self.call()

    peakmem_gae = peakmem()
