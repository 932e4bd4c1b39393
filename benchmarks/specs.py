"""Specs, which envs and policies consult at each step."""

from functools import partial
from typing import Any

import numpy as np
import torch

from .support import absent, real
from .support.devices import DEVICES
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data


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
    observations, actions, keys = 8, 6, 3
    sizes = {
        "observations": (real.OBSERVATIONS, {"spec": ["bounded", "composite"]}),
        "actions": (real.ACTIONS, {"spec": ["one_hot", "composite"]}),
        "keys": (real.KEYS, {"spec": ["composite"]}),
    }

    def build(self, kind: str, operation: str) -> Call:
        specs = {
            "bounded": data.Bounded(-1, 1, (self.observations,), device=self.device),
            "categorical": data.Categorical(6, device=self.device),
            "one_hot": data.OneHot(self.actions, device=self.device),
        }
        more = [f"sensor_{key}" for key in range(len(specs), self.keys)]
        specs |= {key: data.Bounded(-1, 1, (1,), device=self.device) for key in more}
        self.spec = specs.get(kind) or data.Composite(specs, device=self.device)
        if operation == "rand":
            return partial(self.spec.rand)
        if operation == "is_in":
            return partial(self.spec.is_in, self.spec.rand())
        if operation == "encode":
            raw = {
                "bounded": np.zeros(self.observations, np.float32),
                "categorical": 3,
                "one_hot": 3,
            }
            raw |= dict.fromkeys(more, np.zeros(1, np.float32))
            return partial(self.spec.encode, raw.get(kind, raw))
        outside = {
            "bounded": specs["bounded"].zero() + 2,
            "categorical": specs["categorical"].zero() + 9,
            "one_hot": ~specs["one_hot"].zero(),
        }
        outside |= {key: specs[key].zero() + 2 for key in more}
        value = outside[kind] if kind in outside else self.spec.zero().update(outside)
        # Projecting works in place.
        return lambda: self.spec.project(value.clone())

    def time_spec(self, *_: Any) -> None:
        self.call()


class Draw(Workload):
    """A random value of each other kind of spec, for 16 rows, and the test that it belongs."""

    version = "1"
    param_names = ["spec", "device"]
    params = [
        [
            *("unbounded", "unbounded_discrete", "bounded_discrete", "binary"),
            *("multi_categorical", "multi_one_hot", "masked_categorical", "masked_one_hot"),
            *("choice", "non_tensor", "stacked", "stacked_composite"),
        ],
        DEVICES,
    ]
    invalid = [{"spec": ["non_tensor", "stacked"], "device": "cuda"}]
    gate: Points = []
    batch = 16
    sizes = {"batch": real.ENVS}

    def build(self, kind: str) -> Call:
        rows = self.batch
        mask = (torch.arange(6) < 2).repeat(rows, 1).to(self.device)
        on = {"device": self.device}
        uneven = [data.Bounded(-1, 1, (1 + row % 2,), **on) for row in range(rows)]
        make: dict[str, Call] = {
            "unbounded": partial(data.Unbounded, (rows, 8), **on),
            "unbounded_discrete": partial(data.Unbounded, (rows, 8), dtype=torch.int64, **on),
            "bounded_discrete": partial(data.Bounded, 0, 9, (rows, 8), dtype=torch.int64, **on),
            "binary": partial(data.Binary, 8, (rows, 8), **on),
            "multi_categorical": partial(data.MultiCategorical, [3, 4, 5], (rows, 3), **on),
            "multi_one_hot": partial(data.MultiOneHot, [3, 4, 5], (rows, 12), **on),
            "masked_categorical": partial(data.Categorical, 6, (rows,), mask=mask, **on),
            "masked_one_hot": partial(data.OneHot, 6, (rows, 6), mask=mask, **on),
            "choice": lambda: data.Choice([data.Bounded(i, i + 1, (rows,), **on) for i in (0, 5)]),
            "non_tensor": partial(data.NonTensor, (rows,), example_data="task"),
            "stacked": partial(torch.stack, uneven),
            "stacked_composite": lambda: torch.stack(
                [data.Composite(part=s, **on) for s in uneven]
            ),
        }
        spec = make[kind]()

        def draw() -> Any:
            value = spec.rand()
            return value, spec.is_in(value)

        return draw

    def time_draw(self, *_: Any) -> None:
        self.call()
