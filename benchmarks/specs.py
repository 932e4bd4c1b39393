"""Specs, which envs and policies consult at each step."""

from functools import partial
from typing import Any

import numpy as np
from torchrl import data

from .support.devices import DEVICES
from .support.workload import Call, Workload


class Operation(Workload):
    """`composite` holds the other three. `project` gets values that are out of bounds."""

    version = "1"
    param_names = ["spec", "operation", "device"]
    params = [
        ["bounded", "categorical", "one_hot", "composite"],
        ["rand", "project", "is_in", "encode"],
        DEVICES,
    ]
    gate = [{"spec": "composite"}]

    def build(self, kind: str, operation: str) -> Call:
        specs = {
            "bounded": data.Bounded(-1, 1, (8,), device=self.device),
            "categorical": data.Categorical(6, device=self.device),
            "one_hot": data.OneHot(6, device=self.device),
        }
        self.spec = specs.get(kind) or data.Composite(specs, device=self.device)
        if operation == "rand":
            return partial(self.spec.rand)
        if operation == "is_in":
            return partial(self.spec.is_in, self.spec.rand())
        if operation == "encode":
            raw = {"bounded": np.zeros(8, np.float32), "categorical": 3, "one_hot": 3}
            return partial(self.spec.encode, raw.get(kind, raw))
        outside = {
            "bounded": specs["bounded"].zero() + 2,
            "categorical": specs["categorical"].zero() + 9,
            "one_hot": ~specs["one_hot"].zero(),
        }
        value = outside[kind] if kind in outside else self.spec.zero().update(outside)
        # Projecting works in place.
        return lambda: self.spec.project(value.clone())

    def time_spec(self, *_: Any) -> None:
        self.call()
