"""Saving, loading, seeding, emptying and shutting down a full buffer of 256 steps.

Each case has a tensor storage, a random sampler and a round-robin writer, but for one part.
"""

import copy
import tempfile
from functools import partial
from typing import Any

import torch

from .support import absent, real, skips
from .support.episodes import episodes
from .support.workload import Call, FreshWorkload, Points, Workload

with absent.tolerated():
    from torchrl import data

_PARTS = [
    *("tensor", "list", "memmap"),
    *("without_replacement", "prioritized", "slice", "prioritized_slice"),
    "max_value_writer",
]


def _part(name: str, capacity: int) -> dict[str, Any]:
    if name.startswith("prioritized"):
        skips.require_extension()
    slices = {"num_slices": 2, "end_key": ("next", "done")}
    parts: dict[str, Call] = {
        "tensor": dict,
        "list": lambda: {"storage": data.ListStorage(capacity)},
        "memmap": lambda: {"storage": data.LazyMemmapStorage(capacity)},
        "without_replacement": lambda: {"sampler": data.SamplerWithoutReplacement()},
        "prioritized": lambda: {"sampler": data.PrioritizedSampler(capacity, 0.7, 0.9)},
        "slice": lambda: {"sampler": data.SliceSampler(**slices)},
        "prioritized_slice": lambda: {
            "sampler": data.PrioritizedSliceSampler(capacity, 0.7, 0.9, **slices)
        },
        "max_value_writer": lambda: {"writer": data.TensorDictMaxValueWriter(("next", "reward"))},
    }
    return dict(parts[name]())


def _buffer(part: str, capacity: int) -> Any:
    parts = {"storage": data.LazyTensorStorage(capacity)} | _part(part, capacity)
    return data.TensorDictReplayBuffer(**parts, batch_size=8, generator=torch.Generator())


def _fill(buffer: Any, content: Any) -> Any:
    buffer.extend(content.clone())
    # Some samplers have no state until then.
    buffer.sample()
    return buffer


class Operation(Workload):
    """One call. `dumps` writes over an earlier checkpoint."""

    version = "1"
    param_names = ["part", "operation"]
    params = [_PARTS, ["state_dict", "load_state_dict", "dumps", "loads", "set_rng", "shutdown"]]
    invalid = [
        {"part": "list", "operation": ["dumps", "loads"]},
        {"part": "max_value_writer", "operation": ["state_dict", "load_state_dict"]},
        {"part": _PARTS[1:], "operation": ["set_rng", "shutdown"]},
    ]
    gate: Points = []
    capacity = 256
    sizes = {"capacity": real.CAPACITY}

    def build(self, part: str, operation: str) -> Call:
        self.content = episodes(self.capacity)
        buffer = self.buffer = _fill(_buffer(part, self.capacity), self.content)
        if operation == "load_state_dict":
            state = copy.deepcopy(buffer.state_dict())
            # A prioritised sampler takes its trees out of the state that it is given.
            return lambda: buffer.load_state_dict(state | {"_sampler": dict(state["_sampler"])})
        if operation in ("dumps", "loads"):
            self.folder = self.cleanup.enter_context(tempfile.TemporaryDirectory())
            buffer.dumps(self.folder)
            return partial(getattr(buffer, operation), self.folder)
        if operation == "set_rng":
            self.generator = torch.Generator()
            return partial(buffer.set_rng, self.generator)
        if operation == "shutdown" and not hasattr(buffer, "shutdown"):
            raise skips.missing("torchrl.data.ReplayBuffer.shutdown")
        return partial(getattr(buffer, operation))

    def time_call(self, *_: Any) -> None:
        self.call()


class Empty(FreshWorkload):
    """`empty`. Filling the buffer again is not timed."""

    version = "1"
    param_names = ["part"]
    params = [_PARTS]
    gate: Points = []
    capacity = 256
    sizes = {"capacity": real.CAPACITY}

    def build(self, part: str) -> Call:
        self.buffer = _buffer(part, self.capacity)
        self.fresh = partial(_fill, self.buffer, episodes(self.capacity))
        return lambda buffer: buffer.empty()

    def time_empty(self, *_: Any) -> None:
        self.call()
