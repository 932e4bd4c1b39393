"""Replay buffers: reading batches of 256, and filling."""

import itertools
from functools import partial
from typing import Any

import torch

from .support import absent, buffers, real
from .support.devices import DEVICES
from .support.skips import require_compiler
from .support.workload import Call, FreshWorkload, Points, Sizes, Workload, peakmem, rounded_up

with absent.tolerated():
    from torchrl.data import LazyTensorStorage, RandomSampler, ReplayBuffer

_AXES = ["storage", "sampler", "device"]
# A memory map lives on disk, whatever the device.
_MEMMAP_ON_GPU: Points = [{"storage": "memmap", "device": "cuda"}]


class _Reading(Workload):
    capacity, list_capacity, batch, image_size = 10_000, 4_000, 256, 32
    sizes: Sizes = {
        "capacity": (real.CAPACITY, {"storage": ["memmap", "tensor"]}),
        "list_capacity": (real.CAPACITY, {"storage": ["list"]}),
        "batch": real.BATCH,
        "image_size": real.ATARI,
    }

    def full_buffer(self, storage: str, sampler: str) -> Any:
        capacity = self.list_capacity if storage == "list" else self.capacity
        batch = rounded_up(self.batch, 32) if sampler == "slice" else self.batch
        self.throughput = "samples", batch
        capacity = max(capacity, batch)
        return buffers.full_buffer(storage, sampler, capacity, self.device, batch, self.image_size)


class Sample(_Reading):
    """A full buffer: 4,000 items in a list, 10,000 otherwise."""

    version = "1"
    param_names = _AXES
    params = [buffers.STORAGES, [*buffers.SAMPLERS, "slice"], DEVICES]
    invalid = [*_MEMMAP_ON_GPU, {"storage": "list", "sampler": "slice"}]
    without_sync_count = buffers.NO_PRETEND_GPU
    quick = [{"storage": "tensor", "sampler": ["random", "prioritized", "slice"]}]
    gate = [{"measure": "time"}, {"storage": "tensor", "sampler": "random"}]
    throughput = "samples", 256

    def build(self, storage: str, sampler: str) -> Call:
        sample: Call = self.full_buffer(storage, sampler).sample
        return sample

    def time_sample(self, *_: Any) -> None:
        self.call()

    peakmem_sample = peakmem()


class Iterate(_Reading):
    """One `next()` on the buffers of Sample, starting over when an epoch ends."""

    version = "1"
    param_names = _AXES
    params = [buffers.STORAGES, buffers.SAMPLERS, DEVICES]
    invalid = _MEMMAP_ON_GPU
    without_sync_count = buffers.NO_PRETEND_GPU
    gate = [{"measure": "time", "storage": "tensor"}]

    def build(self, storage: str, sampler: str) -> Call:
        buffer = self.full_buffer(storage, sampler)
        return partial(next, itertools.chain.from_iterable(itertools.repeat(buffer)))

    def time_next(self, *_: Any) -> None:
        self.call()

    peakmem_next = peakmem()


class Populate(FreshWorkload):
    """The first `extend` of a buffer, with 400 items. It allocates the storage."""

    version = "1"
    param_names = _AXES
    params = [buffers.STORAGES, buffers.SAMPLERS, DEVICES]
    invalid = _MEMMAP_ON_GPU
    without_sync_count = buffers.NO_PRETEND_GPU
    quick = [{"storage": "tensor", "sampler": "random"}]
    throughput = "items", 400
    gate = [
        {"measure": "time", "sampler": "random"},
        {"measure": "time", "storage": "tensor", "sampler": "prioritized"},
    ]
    capacity, batch, image_size = 400, 400, 32
    sizes = {"capacity": real.CAPACITY, "batch": real.WRITE, "image_size": real.ATARI}

    def build(self, storage: str, sampler: str) -> Call:
        items = buffers.items(self.batch, self.device, self.image_size)
        self.throughput = "items", self.batch
        # `extend` writes indices into its argument, so each call gets a container of its own.
        self.fresh = lambda: (
            buffers.empty_buffer(storage, sampler, max(self.capacity, self.batch), self.device),
            items.copy(),
        )

        def populate(subject: tuple[Any, Any]) -> Any:
            buffer, content = subject
            buffer.extend(content)
            return buffer

        return populate

    def time_extend(self, *_: Any) -> None:
        self.call()

    peakmem_extend = peakmem()


class ExtendAndSample(FreshWorkload):
    """100 times: extend with 10,000 numbers, then sample three."""

    version = "1"
    param_names = ["capacity", "mode", "device"]
    params = [[10_000, 100_000, 1_000_000], ["eager", "compiled"], DEVICES]
    invalid = [{"measure": "peakmem", "mode": "compiled"}]
    gate = [{"measure": "time", "capacity": 100_000, "mode": "eager"}]
    batch = 10_000
    sizes = {"capacity": real.LARGEST_CAPACITY, "batch": real.WRITE}

    def build(self, capacity: int, mode: str) -> Call:
        compiled = mode == "compiled"
        if compiled:
            require_compiler()
        numbers = torch.randn(self.batch, 1).to(self.device)
        capacity = max(capacity, self.batch)
        self.fresh = lambda: ReplayBuffer(
            storage=LazyTensorStorage(capacity, device=self.device, compilable=compiled),
            sampler=RandomSampler(),
            batch_size=3,
            compilable=compiled,
        )

        def extend_and_sample(buffer: Any) -> Any:
            buffer.extend(numbers)
            return buffer.sample()

        step = self.compile(extend_and_sample) if compiled else extend_and_sample
        return lambda buffer: [step(buffer) for _ in range(100)][-1]

    def time_cycle(self, *_: Any) -> None:
        self.call()

    peakmem_cycle = peakmem()
