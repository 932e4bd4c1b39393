"""Replay buffers of each kind, and the items that go in them."""

from typing import Any

import torch
from tensordict import TensorDict

from . import absent
from .skips import require_extension

with absent.tolerated():
    from torchrl import data

STORAGES = ["list", "memmap", "tensor"]
SAMPLERS = ["random", "without_replacement", "prioritized"]
# Their CUDA twins keep priorities in TorchRL's own CUDA kernels, which need a real GPU.
NO_PRETEND_GPU: list[dict[str, Any]] = [
    {"storage": "tensor", "sampler": "prioritized", "device": "cpu"}
]


def items(count: int, device: str) -> Any:
    # Drawing every image afresh would take longer than measuring the case.
    images = torch.randint(256, (100, 3, 32, 32), dtype=torch.uint8).repeat(count // 100, 1, 1, 1)
    entries = {"vector": torch.randn(count, 5), ("camera", "pixels"): images}
    return TensorDict(entries, [count]).to(device)


def empty_buffer(storage: str, sampler: str, capacity: int, device: str) -> Any:
    if storage == "tensor":
        store = data.LazyTensorStorage(capacity, device=device)
    else:
        store = (data.ListStorage if storage == "list" else data.LazyMemmapStorage)(capacity)
    if sampler == "prioritized":
        require_extension(device if storage == "tensor" else "cpu")
        return data.TensorDictPrioritizedReplayBuffer(
            alpha=1, beta=0.9, storage=store, batch_size=256
        )
    if sampler == "slice":
        chooser = data.SliceSampler(num_slices=8, traj_key="trajectory")
    else:
        chooser = (data.RandomSampler if sampler == "random" else data.SamplerWithoutReplacement)()
    return data.TensorDictReplayBuffer(storage=store, sampler=chooser, batch_size=256)


def full_buffer(storage: str, sampler: str, device: str) -> Any:
    capacity = 4_000 if storage == "list" else 10_000
    content = items(capacity, device)
    if sampler == "slice":
        content["trajectory"] = torch.arange(capacity) // 123
    buffer = empty_buffer(storage, sampler, capacity, device)
    buffer.extend(content)
    return buffer
