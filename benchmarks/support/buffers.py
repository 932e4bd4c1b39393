"""Replay buffers of each kind, and the items that go in them."""

import math
from typing import Any

import torch
from tensordict import TensorDict

from . import absent, real
from .skips import require_extension
from .workload import Sizes, rounded_up

with absent.tolerated():
    from torchrl import data

STORAGES = ["list", "memmap", "tensor"]
SAMPLERS = ["random", "without_replacement", "prioritized"]
# Their CUDA twins keep priorities in TorchRL's own CUDA kernels, which need a real GPU.
NO_PRETEND_GPU: list[dict[str, Any]] = [
    {"storage": "tensor", "sampler": "prioritized", "device": "cpu"}
]
SIZES: Sizes = {"capacity": real.CAPACITY, "batch": real.BATCH, "observations": real.OBSERVATIONS}
_PART = 10_000


def items(count: int, device: str, image_size: int = 32) -> Any:
    # Drawing every image afresh would take longer than measuring the case.
    images = torch.randint(256, (100, 3, image_size, image_size), dtype=torch.uint8)
    images = images.repeat(math.ceil(count / 100), 1, 1, 1)[:count]
    entries = {"vector": torch.randn(count, 5), ("camera", "pixels"): images}
    return TensorDict(entries, [count]).to(device)


def empty_buffer(storage: str, sampler: str, capacity: int, device: str, batch: int = 256) -> Any:
    if storage == "tensor":
        store = data.LazyTensorStorage(capacity, device=device)
    else:
        store = (data.ListStorage if storage == "list" else data.LazyMemmapStorage)(capacity)
    if sampler == "prioritized":
        require_extension(device if storage == "tensor" else "cpu")
        return data.TensorDictPrioritizedReplayBuffer(
            alpha=1, beta=0.9, storage=store, batch_size=batch
        )
    if sampler == "slice":
        batch = rounded_up(batch, 32)
        chooser = data.SliceSampler(num_slices=batch // 32, traj_key="trajectory")
    else:
        chooser = (data.RandomSampler if sampler == "random" else data.SamplerWithoutReplacement)()
    return data.TensorDictReplayBuffer(storage=store, sampler=chooser, batch_size=batch)


def full_buffer(
    storage: str, sampler: str, capacity: int, device: str, batch: int = 256, image_size: int = 32
) -> Any:
    """It is filled in parts, so that the items of a large one are not in memory twice."""
    content = items(min(capacity, _PART), device, image_size)
    buffer = empty_buffer(storage, sampler, capacity, device, batch)
    for steps in torch.arange(capacity).split(_PART):
        part = content.copy() if len(steps) == len(content) else content[: len(steps)]
        if sampler == "slice":
            part["trajectory"] = steps // 123
        buffer.extend(part)
    return buffer
