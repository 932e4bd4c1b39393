"""Replay buffers: reading batches of 256, and filling."""

import itertools
from functools import partial
from typing import Any

import torch

from .support import absent, buffers
from .support.devices import DEVICES
from .support.skips import require_compiler
from .support.workload import Call, FreshWorkload, Points, Workload, peakmem

with absent.tolerated():
    from torchrl.data import LazyTensorStorage, RandomSampler, ReplayBuffer

_AXES = ["storage", "sampler", "device"]
# A memory map lives on disk, whatever the device.
_MEMMAP_ON_GPU: Points = [{"storage": "memmap", "device": "cuda"}]


class Sample(Workload):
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
        sample: Call = buffers.full_buffer(storage, sampler, self.device).sample
        return sample

    def time_sample(self, *_: Any) -> None:
        self.call()

    peakmem_sample = peakmem()


class Iterate(Workload):
    """One `next()` on the buffers of Sample, starting over when an epoch ends."""

    version = "1"
    param_names = _AXES
    params = [buffers.STORAGES, buffers.SAMPLERS, DEVICES]
    invalid = _MEMMAP_ON_GPU
    without_sync_count = buffers.NO_PRETEND_GPU
    gate = [{"measure": "time", "storage": "tensor"}]

    def build(self, storage: str, sampler: str) -> Call:
        buffer = buffers.full_buffer(storage, sampler, self.device)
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

    def build(self, storage: str, sampler: str) -> Call:
        items = buffers.items(400, self.device)
        # `extend` writes indices into its argument, so each call gets a container of its own.
        self.fresh = lambda: (
            buffers.empty_buffer(storage, sampler, 400, self.device),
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

    def build(self, capacity: int, mode: str) -> Call:
        compiled = mode == "compiled"
        if compiled:
            require_compiler()
        numbers = torch.randn(10_000, 1).to(self.device)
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
