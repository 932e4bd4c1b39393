"""Storages, writers and checkpointers, and their options."""

import math
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tensordict import LazyStackedTensorDict, TensorDict

from .support import absent, buffers, figures, options, real, skips
from .support import networks as nets
from .support.devices import DEVICES
from .support.episodes import LENGTHS, episodes
from .support.workload import Call, Points, Workload, rounded_up

with absent.tolerated():
    from torchrl import data

_BATCHES = {
    "50x3x64x64": (50, 3, 64, 64),
    "100x4x84x84": (100, 4, 84, 84),
    "100x4x128x128": (100, 4, 128, 128),
    "200x4x84x84": (200, 4, 84, 84),
}


class Images(Workload):
    """A batch of float images goes into a tensor storage.

    `contiguous` and `lazy` are stacked beforehand. `stack` and `stack_lazily` time that too.
    """

    version = "1"
    param_names = ["source", "batch", "device"]
    params = [["contiguous", "lazy", "stack", "stack_lazily"], list(_BATCHES), DEVICES]
    gate = [{"source": "stack_lazily", "batch": "50x3x64x64"}]
    count, image_size = 50, 64
    sizes = {
        "count": (real.BATCH, {"batch": ["50x3x64x64"]}),
        "image_size": (real.CAMERA, {"batch": ["50x3x64x64"]}),
    }

    def build(self, source: str, batch: str) -> Call:
        count, *image = _BATCHES[batch]
        if batch == "50x3x64x64":
            count, image = self.count, [3, self.image_size, self.image_size]
        entries = {"pixels": image, "action": [4], "reward": [1]}
        whole = TensorDict({key: torch.rand(count, *entries[key]) for key in entries}, [count])
        self.content = whole = whole.to(self.device)
        self.storage = data.LazyTensorStorage(2 * count, device=self.device)
        self.storage.set(slice(0, count), whole)
        steps = [step.clone() for step in whole.unbind(0)]
        lazy = LazyStackedTensorDict.lazy_stack(steps)
        stacked: dict[str, Call] = {
            "contiguous": lambda: whole,
            "lazy": lambda: lazy,
            "stack": partial(torch.stack, steps),
            "stack_lazily": partial(LazyStackedTensorDict.lazy_stack, steps),
        }
        return lambda: self.storage.set(slice(0, count), stacked[source]())

    def time_set(self, *_: Any) -> None:
        self.call()


_STORAGES: options.Options = {
    "preallocated": ("0.8", {}),
    "consolidated": ("0.8", {"consolidated": True}),
    "compilable": ("0.8", {"compilable": True}),
    "shared_init": ("0.11", {"shared_init": True}),
    "two_dimensional": ("0.8", {"ndim": 2}),
    "pytree": ("0.8", {}),
    "non_tensor": ("0.8", {}),
    "lazy_stack": ("0.8", {}),
    "memmap_two_dimensional": ("0.8", {"ndim": 2}),
    "memmap_pytree": ("0.8", {}),
}
_ON_CPU = ["shared_init", "lazy_stack", "memmap_two_dimensional", "memmap_pytree"]


class _Overwriting(Workload):
    capacity, batch, observations = 512, 64, nets.OBSERVATIONS
    sizes = buffers.SIZES

    def steps_and_writes(self) -> tuple[Any, int]:
        """The steps of one write, and how many writes fill the buffer."""
        new = episodes(rounded_up(self.batch, 4), LENGTHS, self.observations).to(self.device)
        return new, max(8, math.ceil(self.capacity / len(new)))


class Option(_Overwriting):
    """Write 64 steps to a full buffer of 512, and sample 64."""

    version = "1"
    param_names = ["option", "device"]
    params = [list(_STORAGES), DEVICES]
    invalid = [{"option": _ON_CPU, "device": "cuda"}]
    gate: Points = []

    def build(self, option: str) -> Call:
        arguments = options.keywords(_STORAGES, option)
        new, writes = self.steps_and_writes()
        self.new, capacity = new, writes * len(new)
        if option.endswith("two_dimensional"):
            new = new.reshape(4, -1)
        if option == "non_tensor":
            new = torch.stack(
                [step.set_non_tensor("task", f"task {i}") for i, step in enumerate(new)]
            )
            self.new = new
        if option == "preallocated":
            storage = data.TensorStorage(torch.cat([new] * writes), device=self.device)
        elif option == "lazy_stack":
            storage = data.LazyStackStorage(capacity)
        elif option.startswith("memmap"):
            storage = data.LazyMemmapStorage(capacity, **arguments)
        else:
            storage = data.LazyTensorStorage(capacity, device=self.device, **arguments)
        content = new.to_dict() if option.endswith("pytree") else new
        self.buffer = data.ReplayBuffer(storage=storage, batch_size=new.numel())
        if writes > 8:
            bulk = torch.cat([new] * (writes - 8), -1)
            self.buffer.extend(bulk.to_dict() if option.endswith("pytree") else bulk)
        for _write in range(8):
            self.buffer.extend(content)

        def extend_and_sample() -> Any:
            self.buffer.extend(content)
            return self.buffer.sample()

        return extend_and_sample

    def time_cycle(self, *_: Any) -> None:
        self.call()


class Writer(_Overwriting):
    """64 steps into a full buffer of 512. `max_value` ranks them above all earlier ones.

    `max_value_reduced` ranks each by the largest of four numbers.
    """

    version = "1"
    param_names = ["writer", "device"]
    params = [["max_value", "max_value_add", "max_value_reduced", "generations"], DEVICES]
    gate = [{"writer": "max_value"}]

    def build(self, writer: str) -> Call:
        new, writes = self.steps_and_writes()
        if writer == "generations":
            skips.require_release("0.14", "track_generations")
            arguments = {"writer": data.TensorDictRoundRobinWriter(track_generations=True)}
        elif writer == "max_value_reduced":
            # A view, which rises with the steps.
            new["ranks"] = new["step"].view(-1, 1).expand(-1, 4)
            arguments = {"writer": data.TensorDictMaxValueWriter("ranks", reduction="max")}
        else:
            arguments = {"writer": data.TensorDictMaxValueWriter(rank_key="step")}
        storage = data.LazyTensorStorage(writes * len(new), device=self.device)
        self.buffer = data.TensorDictReplayBuffer(storage=storage, **arguments)

        def write() -> Any:
            new["step"].add_(len(new))
            if writer == "max_value_add":
                return [self.buffer.add(step) for step in new.unbind(0)]
            return self.buffer.extend(new.copy())

        if writes > 8:
            self.buffer.extend(new.repeat(writes - 8))
        for _write in range(8):
            write()
        return write

    def time_write(self, *_: Any) -> None:
        self.call()


class Generations(Workload):
    """Ten writes of 1,000 overwrite a plain buffer that counts the uses of each slot."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    gate: Points = []

    def build(self) -> Call:
        skips.require_release("0.14", "track_generations")
        self.buffer = data.ReplayBuffer(
            storage=data.LazyTensorStorage(10_000, device=self.device),
            writer=data.RoundRobinWriter(track_generations=True),
        )
        new = TensorDict(vector=torch.randn(1000, 5), batch_size=1000).to(self.device)
        return lambda: [self.buffer.extend(new) for _ in range(10)]

    def time_extend(self, *_: Any) -> None:
        self.call()


class OverwrittenMemmap(Workload):
    """256 images from a memory map of 1,000 that has been overwritten 30 times."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        content = buffers.items(1000, "cpu")
        self.overwritten, self.written_once = (
            buffers.empty_buffer("memmap", "random", 1000, "cpu") for _ in "ab"
        )
        self.written_once.extend(content.copy())
        for part in content.split(250) * 31:
            self.overwritten.extend(part.copy())
        return partial(self.overwritten.sample)

    def time_sample(self) -> None:
        self.call()

    @figures.sampled("ratio")
    def track_ratio_to_written_once(self) -> float:
        """Its time over that of a memory map written once. In turns, so that drift cancels."""
        totals = [0.0, 0.0]
        with figures.no_collection():
            for _turn in range(50):
                for index, buffer in enumerate((self.overwritten, self.written_once)):
                    started = time.perf_counter()
                    buffer.sample()
                    totals[index] += time.perf_counter() - started
        return totals[0] / totals[1]


class Dump(Workload):
    """A checkpoint of a full buffer of small images, over an earlier one."""

    version = "1"
    param_names = ["storage", "items"]
    params = [["tensor", "memmap"], [10_000, 100_000]]
    gate: Points = []
    warmup_calls = 1
    sizes = {"items": real.CAPACITY}

    def build(self, storage: str, items: int) -> Call:
        self.folder = self.cleanup.enter_context(tempfile.TemporaryDirectory())
        self.buffer = buffers.empty_buffer(storage, "random", items, "cpu")
        self.buffer.extend(buffers.items(items, "cpu"))
        return partial(self.buffer.dumps, self.folder)

    def time_dumps(self, *_: Any) -> None:
        self.call()


class Checkpointer(Workload):
    """A storage of 400 steps in four episodes. `compressed` holds 20 steps."""

    version = "1"
    param_names = ["checkpointer", "operation"]
    params = [["flat", "nested", "h5", "compressed", "ensemble"], ["save", "load"]]
    gate: Points = []

    def build(self, checkpointer: str, operation: str) -> Call:
        if checkpointer == "h5":
            skips.optional("h5py")
        folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.content = episodes(400)
        if checkpointer == "compressed":
            # It cannot save nested entries.
            self.content = self.content[:20].exclude("next")
            storage = skips.api("torchrl.data", "CompressedListStorage", "0.10")(20)
        else:
            storage = data.LazyTensorStorage(400)
        if checkpointer in ("flat", "nested", "h5"):
            storage.checkpointer = getattr(data, f"{checkpointer.title()}StorageCheckpointer")()
        self.buffer = data.ReplayBuffer(storage=storage)
        self.buffer.extend(self.content.clone())
        if checkpointer == "ensemble":
            skips.require_release("0.14", "A working checkpoint of an ensemble")
            storage = data.StorageEnsemble(storage)
        self.save = partial(storage.dumps, folder)
        self.load = partial(storage.loads, folder)
        self.save()
        return self.save if operation == "save" else self.load

    def time_checkpoint(self, *_: Any) -> None:
        self.call()


class SplitEpisodes(Workload):
    """The hooks of the HDF5 checkpointer, without the file: 400 steps to episodes and back."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        nest = data.TED2Nested()
        nest.shift, nest.is_full = 400, True
        self.content = episodes(400)
        nested, split, combine = nest(self.content.clone()), data.H5Split(), data.H5Combine()
        return lambda: combine(split(nested))

    def time_round_trip(self) -> None:
        self.call()
