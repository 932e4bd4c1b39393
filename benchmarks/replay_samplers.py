"""Samplers, on items so small that choosing them is the cost: batches of 256."""

from functools import partial
from typing import Any

import torch
from tensordict import TensorDict

from .support import absent, options, real
from .support.devices import DEVICES
from .support.episodes import episodes
from .support.skips import api, require_extension, require_release
from .support.workload import Call, Points, Workload, rounded_up

with absent.tolerated():
    from torchrl import data
    from torchrl.data.replay_buffers import samplers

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
        "prioritized_cached_slice": partial(
            samplers.PrioritizedSliceSampler, capacity, 0.7, 0.5, **_SLICES, cache_values=True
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


def _buffer(sampler: str, capacity: int, fill: int, batch: int, device: str) -> Any:
    capacity = max(capacity, fill)
    buffer = data.TensorDictReplayBuffer(
        storage=data.LazyTensorStorage(capacity, device=device),
        sampler=_sampler(sampler, capacity, device),
        batch_size=rounded_up(batch, 32),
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
            "prioritized_cached_slice",
        ],
        DEVICES,
    ]
    gate = [{"sampler": ["cached_slice", "slice_without_replacement", "prioritized_slice"]}]
    without_sync_count = _NO_PRETEND_GPU
    capacity, batch = 10_000, 256
    sizes = {"capacity": real.CAPACITY, "batch": real.BATCH}

    def build(self, sampler: str) -> Call:
        # Without replacement, each slice needs a trajectory of its own.
        capacity = max(self.capacity, 4 * self.batch)
        sizes = capacity, capacity, self.batch
        if sampler != "ensemble":
            return partial(_buffer(sampler, *sizes, self.device).sample)
        both = [_buffer("random", *sizes, self.device) for _ in range(2)]
        return partial(
            data.ReplayBufferEnsemble(*both, sample_from_all=True).sample,
            rounded_up(self.batch, 32),
        )

    def time_sample(self, *_: Any) -> None:
        self.call()


class Consume(Workload):
    """Sampling uses up 256 of 10,000 steps, and 256 new ones take their places."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    capacity, batch = 10_000, 256
    sizes = {"capacity": real.CAPACITY, "batch": real.BATCH}

    def build(self) -> Call:
        sampler = api(samplers.__name__, "ConsumingSampler", "0.14")(max_sample_count=1)
        storage = data.LazyTensorStorage(self.capacity, device=self.device)
        self.buffer = data.TensorDictReplayBuffer(
            storage=storage, sampler=sampler, batch_size=self.batch
        )
        content = TensorDict(step=torch.arange(self.capacity), batch_size=self.capacity)
        self.buffer.extend(content.to(self.device))
        new = TensorDict(step=torch.full((self.batch,), -1), batch_size=self.batch).to(self.device)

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
    batch = 256
    sizes = {"capacity": real.LARGEST_CAPACITY, "fill": real.CAPACITY, "batch": real.BATCH}

    def build(self, sampler: str, capacity: int, fill: int) -> Call:
        return partial(_buffer(sampler, capacity, fill, self.batch, self.device).sample)

    def time_sample(self, *_: Any) -> None:
        self.call()


_GROUPS = {"num_groups": 8, "group_key": "trajectory"}
_PRIORITIES = {"alpha": 0.7, "beta": 0.5}
_OPTIONS: options.Options = {
    "unshuffled": ("0.8", {"shuffle": False, "drop_last": True}),
    "priority_within_buffer": ("0.8", {**_PRIORITIES, "max_priority_within_buffer": True}),
    "max_staleness": ("0.12", {"max_staleness": 1, "version_key": "trajectory"}),
    "group_recency": ("0.14", {**_GROUPS, "strategy": "recency"}),
    "group_reward": ("0.14", {**_GROUPS, "strategy": "reward"}),
    "group_variance": ("0.14", {**_GROUPS, "strategy": "variance"}),
    "group_uncached": ("0.14", {**_GROUPS, "cache_groups": False}),
}
_CLASSES = {
    "unshuffled": "SamplerWithoutReplacement",
    "priority": "PrioritizedSampler",
    "max": "StalenessAwareSampler",
    "group": "PromptGroupSampler",
}


class Option(Workload):
    """64 of 4,000 steps in episodes of 40. Prioritized samplers then get new priorities."""

    version = "1"
    param_names = ["option", "device"]
    params = [list(_OPTIONS), DEVICES]
    gate: Points = []
    capacity, batch = 4000, 64
    sizes = {"capacity": real.CAPACITY, "batch": real.BATCH}

    def build(self, option: str) -> Call:
        arguments, kind = options.keywords(_OPTIONS, option), option.partition("_")[0]
        batch_size = rounded_up(self.batch, 8)
        capacity = max(self.capacity, batch_size)
        if kind == "priority":
            require_extension(self.device)
            arguments["max_capacity"] = capacity
        sampler = getattr(samplers, _CLASSES[kind])(**arguments)
        storage = data.LazyTensorStorage(capacity, device=self.device)
        buffer = data.TensorDictReplayBuffer(
            storage=storage, sampler=sampler, batch_size=batch_size
        )
        content = episodes(capacity, (40,))
        content["next", "reward"] = -content["step_count"].float().view(-1, 1)
        buffer.extend(content.to(self.device))
        if option == "max_staleness":
            sampler.consumer_version = (capacity - 1) // 40

        def sample_and_update() -> Any:
            batch = buffer.sample()
            buffer.update_priority(batch["index"], 1.0 + batch["step"])
            return batch

        return sample_and_update if kind == "priority" else partial(buffer.sample)

    def time_sample(self, *_: Any) -> None:
        self.call()


class PriorityReduction(Workload):
    """64 of 256 stored trajectories get a priority each, from the errors of their 15 steps."""

    version = "1"
    param_names = ["reduction", "device"]
    params = [["max", "mean", "median"], DEVICES]
    gate: Points = []

    def build(self, reduction: str) -> Call:
        require_extension(self.device)
        storage = data.LazyTensorStorage(256, device=self.device)
        self.buffer = data.TensorDictPrioritizedReplayBuffer(
            alpha=1, beta=0.5, storage=storage, reduction=reduction
        )
        self.buffer.extend(episodes(256 * 15).reshape(256, 15).to(self.device))
        self.batch = self.buffer.sample(64)
        self.batch["td_error"] = torch.arange(1.0, 16, device=self.device).square().repeat(64, 1)
        return partial(self.buffer.update_tensordict_priority, self.batch)

    def time_update(self, *_: Any) -> None:
        self.call()


class PromptGroups(Workload):
    """Eight answers to each of eight prompts, from a lazy stack with 64 prompts."""

    version = "1"
    param_names = ["items"]
    params = [[1_000, 100_000]]
    gate: Points = []

    def build(self, items: int) -> Call:
        sampler = api(samplers.__name__, "PromptGroupSampler", "0.14")
        buffer = data.ReplayBuffer(
            storage=data.LazyStackStorage(items),
            sampler=sampler(num_groups=8, group_key="prompt"),
            batch_size=64,
        )
        numbers = torch.arange(items)
        buffer.extend(TensorDict(prompt=numbers % 64, number=numbers, batch_size=items))
        return partial(buffer.sample)

    def time_sample(self, *_: Any) -> None:
        self.call()


class LargePrioritized(Workload):
    """The sampler alone draws 65,536 indices. Priorities rise with the index."""

    version = "1"
    param_names = ["items", "device"]
    params = [[1_000_000, 10_000_000], DEVICES]
    gate: Points = []

    def build(self, items: int) -> Call:
        require_release("0.13", "A sampler's device")
        require_extension(self.device)
        index = torch.arange(items, device=self.device)
        storage = data.TensorStorage(index, device=self.device)
        sampler = samplers.PrioritizedSampler(items, 0.7, 0.5, device=self.device)
        priorities = torch.linspace(0.1, 1, items, device=self.device)
        sampler.update_priority(index, priorities, storage=storage)
        return lambda: sampler.sample(storage, 65_536)[0]

    def time_sample(self, *_: Any) -> None:
        self.call()


class PrioritizedPlacement(Workload):
    """65,536 of a million items. On CUDA, `placement` says what is on the GPU."""

    version = "1"
    param_names = ["placement", "device"]
    params = [["memmap", "both", "sampler_only", "storage_only"], DEVICES]
    invalid = [
        {"placement": "memmap", "device": "cuda"},
        {"placement": ["both", "sampler_only", "storage_only"], "device": "cpu"},
    ]
    gate: Points = []

    def build(self, placement: str) -> Call:
        require_release("0.13", "sampler_device")
        sampler_device = "cpu" if placement == "storage_only" else self.device
        require_extension(sampler_device)
        items = 1_000_000
        if placement in ("memmap", "sampler_only"):
            storage = data.LazyMemmapStorage(items)
        else:
            storage = data.LazyTensorStorage(items, device=self.device)
        buffer = data.TensorDictPrioritizedReplayBuffer(
            alpha=0.7, beta=0.5, storage=storage, sampler_device=sampler_device, batch_size=65_536
        )
        entries = {"step": torch.arange(items).float(), "td_error": torch.linspace(0.1, 1, items)}
        buffer.extend(TensorDict(entries, [items]).to(storage.device))
        return lambda: buffer.sample()["step"]

    def time_sample(self, *_: Any) -> None:
        self.call()
