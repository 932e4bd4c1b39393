"""Replay buffers as training uses them: writing to a full one, priorities, and checkpoints."""

import tempfile
from functools import partial
from typing import Any

import torch

from .support import absent, buffers, real
from .support import networks as nets
from .support.devices import DEVICES
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data


class Write(Workload):
    """One transition, or 256, into a full buffer of 4,096."""

    version = "1"
    param_names = ["operation", "storage", "sampler", "device"]
    params = [["add", "extend"], buffers.STORAGES, ["random", "prioritized"], DEVICES]
    invalid = [{"storage": "memmap", "device": "cuda"}]
    without_sync_count = buffers.NO_PRETEND_GPU
    gate = [
        {"operation": "add", "storage": "tensor"},
        {"operation": "extend", "storage": "tensor", "sampler": "random"},
    ]
    capacity, batch, observations = 4096, 256, nets.OBSERVATIONS
    sizes = {
        "capacity": real.CAPACITY,
        "batch": (real.WRITE, {"operation": ["extend"]}),
        "observations": real.OBSERVATIONS,
    }

    def build(self, operation: str, storage: str, sampler: str) -> Call:
        capacity = max(self.capacity, self.batch)
        steps = partial(nets.transitions, observations=self.observations)
        self.buffer = buffers.empty_buffer(storage, sampler, capacity, self.device)
        self.buffer.extend(steps(capacity).to(self.device))
        self.new = steps(*(() if operation == "add" else (self.batch,))).to(self.device)
        write = getattr(self.buffer, operation)
        return lambda: write(self.new.copy())

    def time_write(self, *_: Any) -> None:
        self.call()


class Priorities(Workload):
    """New priorities for a batch of 256, in a full buffer of 50,000."""

    version = "1"
    param_names = ["source", "device"]
    params = [["tensors", "tensordict"], DEVICES]
    gate = [{"source": "tensordict"}]
    without_sync_count = [{"device": "cpu"}]
    capacity, batch = 50_000, 256
    sizes = {"capacity": real.CAPACITY, "batch": real.BATCH}

    def build(self, source: str) -> Call:
        self.buffer = buffers.empty_buffer(
            "tensor", "prioritized", self.capacity, self.device, self.batch
        )
        self.buffer.extend(nets.transitions(self.capacity).to(self.device))
        self.sampled = self.buffer.sample()
        self.sampled["td_error"] = 1000 + torch.rand(self.batch, device=self.device)
        if source == "tensordict":
            return partial(self.buffer.update_tensordict_priority, self.sampled)
        return partial(self.buffer.update_priority, self.sampled["index"], self.sampled["td_error"])

    def time_update(self, *_: Any) -> None:
        self.call()


class Prefetch(Workload):
    """16 batches of 256 images in a row, so that the threads cannot run ahead of the timing."""

    version = "1"
    param_names = ["prefetch", "device"]
    params = [[1, 4], DEVICES]
    gate: Points = []
    multiprocess: Points = [{}]

    def build(self, prefetch: int) -> Call:
        storage = data.LazyTensorStorage(10_000, device=self.device)
        buffer = data.TensorDictReplayBuffer(storage=storage, batch_size=256, prefetch=prefetch)
        buffer.extend(buffers.items(10_000, self.device))
        return lambda: [buffer.sample() for _ in range(16)]

    def time_sample(self, *_: Any) -> None:
        self.call()


class Compressed(Workload):
    """16 sparse images, to or from a full buffer that compresses each."""

    version = "1"
    param_names = ["operation"]
    params = [["extend", "sample"]]
    gate = [{"operation": "sample"}]
    batch, image_size = 16, 32
    sizes = {"batch": real.BATCH, "image_size": real.ATARI}

    def build(self, operation: str) -> Call:
        self.items = buffers.items(max(100, self.batch), "cpu", self.image_size)[: self.batch]
        self.items["camera", "pixels"] *= self.items["camera", "pixels"] > 240
        storage = data.CompressedListStorage(self.batch)
        self.buffer = data.ReplayBuffer(storage=storage, batch_size=self.batch)
        self.buffer.extend(self.items)
        if operation == "extend":
            return partial(self.buffer.extend, self.items)
        return partial(self.buffer.sample)

    def time_batch(self, *_: Any) -> None:
        self.call()


class Checkpoint(Workload):
    """A full buffer of 4,096 transitions, over an earlier checkpoint or back from it."""

    version = "1"
    param_names = ["operation", "sampler"]
    params = [["save", "load"], ["random", "prioritized"]]
    gate = [{"operation": "load", "sampler": "prioritized"}]
    capacity, observations = 4096, nets.OBSERVATIONS
    sizes = {"capacity": real.CAPACITY, "observations": real.OBSERVATIONS}

    def build(self, operation: str, sampler: str) -> Call:
        self.folder = self.cleanup.enter_context(tempfile.TemporaryDirectory())
        self.buffer = buffers.empty_buffer("tensor", sampler, self.capacity, "cpu")
        self.buffer.extend(nets.transitions(self.capacity, observations=self.observations))
        self.buffer.dumps(self.folder)
        return partial(self.buffer.dumps if operation == "save" else self.buffer.loads, self.folder)

    def time_checkpoint(self, *_: Any) -> None:
        self.call()
