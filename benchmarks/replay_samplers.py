"""Samplers, on items so small that choosing them is the cost: batches of 256."""

from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from torchrl import data
from torchrl.data.replay_buffers import samplers

from .support.devices import DEVICES
from .support.skips import api, require_extension
from .support.workload import Call, Points, Workload

_SLICES = {"slice_len": 32, "traj_key": "trajectory"}
_NO_PRETEND_GPU: Points = [{"sampler": ["prioritized", "prioritized_slice"], "device": "cpu"}]


def _sampler(kind: str, capacity: int, device: str) -> Any:
    def newer(name: str, since: str) -> Any:
        return api(samplers.__name__, name, since)

    if kind.startswith("prioritized"):
        require_extension(device)
    make: dict[str, Call] = {
        "random": samplers.RandomSampler,
        "without_replacement": partial(samplers.SamplerWithoutReplacement, drop_last=True),
        "prioritized": partial(samplers.PrioritizedSampler, capacity, 0.7, 0.5),
        "slice": partial(samplers.SliceSampler, **_SLICES),
        "cached_slice": partial(samplers.SliceSampler, **_SLICES, cache_values=True),
        "slice_without_replacement": partial(
            samplers.SliceSamplerWithoutReplacement, **_SLICES, drop_last=True
        ),
        "prioritized_slice": partial(
            samplers.PrioritizedSliceSampler, capacity, 0.7, 0.5, **_SLICES
        ),
        "staleness_aware": lambda: newer("StalenessAwareSampler", "0.12")(),
        "streaming_slice": lambda: newer("StreamingSliceSampler", "0.14")(**_SLICES),
        "prompt_group": lambda: newer("PromptGroupSampler", "0.14")(
            num_groups=8, group_key="trajectory"
        ),
        # Times only the bookkeeping: no item is ever used up. `Consume` uses items up.
        "consuming": lambda: newer("ConsumingSampler", "0.14")(max_sample_count=10**9),
    }
    return make[kind]()


def _buffer(sampler: str, capacity: int, fill: int, device: str) -> Any:
    buffer = data.TensorDictReplayBuffer(
        storage=data.LazyTensorStorage(capacity, device=device),
        sampler=_sampler(sampler, capacity, device),
        batch_size=256,
    )
    steps = torch.arange(fill)
    entries = {
        "step": steps,
        "trajectory": steps // 100,
        "policy_version": torch.zeros_like(steps),
        ("next", "done"): (steps % 100 == 99).view(-1, 1),
    }
    buffer.extend(TensorDict(entries, [fill]).to(device))
    return buffer


class Sampler(Workload):
    """A full buffer of 10,000 steps, in trajectories of 100. `ensemble` draws from two."""

    version = "1"
    param_names = ["sampler", "device"]
    params = [
        [
            *("random", "without_replacement", "prioritized", "slice", "cached_slice"),
            *("slice_without_replacement", "prioritized_slice", "staleness_aware"),
            *("streaming_slice", "prompt_group", "consuming", "ensemble"),
        ],
        DEVICES,
    ]
    gate = [{"sampler": ["cached_slice", "slice_without_replacement", "prioritized_slice"]}]
    without_sync_count = _NO_PRETEND_GPU

    def build(self, sampler: str) -> Call:
        if sampler != "ensemble":
            return partial(_buffer(sampler, 10_000, 10_000, self.device).sample)
        both = [_buffer("random", 10_000, 10_000, self.device) for _ in range(2)]
        return partial(data.ReplayBufferEnsemble(*both, sample_from_all=True).sample, 256)

    def time_sample(self, *_: Any) -> None:
        self.call()


class Consume(Workload):
    """Sampling uses up 256 of 10,000 steps, and 256 new ones take their places."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]

    def build(self) -> Call:
        sampler = api(samplers.__name__, "ConsumingSampler", "0.14")(max_sample_count=1)
        storage = data.LazyTensorStorage(10_000, device=self.device)
        self.buffer = data.TensorDictReplayBuffer(storage=storage, sampler=sampler, batch_size=256)
        self.buffer.extend(TensorDict(step=torch.arange(10_000), batch_size=10_000).to(self.device))
        new = TensorDict(step=torch.full((256,), -1), batch_size=256).to(self.device)

        def consume_and_refill() -> Any:
            batch = self.buffer.sample()
            self.buffer.extend(new.copy())
            return batch

        return consume_and_refill

    def time_cycle(self, *_: Any) -> None:
        self.call()


class Scaling(Workload):
    """Capacity varies at a fill of 10,000, and fill at a capacity of a million."""

    version = "1"
    param_names = ["sampler", "capacity", "fill", "device"]
    params = [
        ["random", "without_replacement", "prioritized", "slice", "prioritized_slice"],
        [10_000, 100_000, 1_000_000],
        [10_000, 100_000, 1_000_000],
        DEVICES,
    ]
    invalid = [{"capacity": [10_000, 100_000], "fill": [100_000, 1_000_000]}]
    gate = [
        {"sampler": ["prioritized", "slice"], "capacity": 1_000_000, "fill": 10_000},
        {"sampler": ["without_replacement", "slice"], "capacity": 1_000_000, "fill": 100_000},
    ]
    without_sync_count = _NO_PRETEND_GPU

    def build(self, sampler: str, capacity: int, fill: int) -> Call:
        return partial(_buffer(sampler, capacity, fill, self.device).sample)

    def time_sample(self, *_: Any) -> None:
        self.call()
