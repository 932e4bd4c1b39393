"""Kinds of replay buffer, their options and transforms, and ways to read them."""

import itertools
import math
import tempfile
from collections import deque
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from torch.utils.data import DataLoader

from .support import absent, buffers, options, real, skips
from .support import networks as nets
from .support.devices import DEVICES
from .support.episodes import LENGTHS, episodes
from .support.workload import Call, FreshWorkload, Points, Workload, rounded_up

with absent.tolerated():
    from torchrl import data, envs


def _newer(name: str, since: str) -> Any:
    return skips.api("torchrl.data", name, since)


class _OfEpisodes(Workload):
    capacity, batch, observations = 4000, 256, nets.OBSERVATIONS
    sizes = buffers.SIZES

    def steps(self, count: int = 0) -> Any:
        """By default, as many as fill the buffer."""
        return episodes(count or max(self.capacity, self.batch), LENGTHS, self.observations)

    def filled(self, device: str, kind: Any = None, content: Any = None, **arguments: Any) -> Any:
        content = self.steps() if content is None else content
        storage = data.LazyTensorStorage(len(content), device=device)
        kind = kind or data.TensorDictReplayBuffer
        buffer = kind(storage=storage, batch_size=self.batch, **arguments)
        buffer.extend(content.to(device))
        return buffer


_OPTIONS: options.Options = {
    "shared": ("0.8", {"shared": True}),
    "generator_seeded": ("0.8", {}),
    "pin_memory": ("0.8", {"pin_memory": True}),
    "delayed_init": ("0.11", {"delayed_init": True}),
    "consume_after_n_samples": ("0.14", {"consume_after_n_samples": 10**9}),
    "plain_prioritized": ("0.8", {"alpha": 0.7, "beta": 0.5}),
    "unsynced_prioritized": ("0.13", {"alpha": 0.7, "beta": 0.5, "sync": False}),
    "rate_limited": ("0.15", {"samples_per_insert": 1e9}),
    "remote": ("0.8", {}),
}
_KINDS = {
    "plain_prioritized": "PrioritizedReplayBuffer",
    "unsynced_prioritized": "TensorDictPrioritizedReplayBuffer",
    "rate_limited": "RateLimitedReplayBuffer",
    "remote": "RemoteTensorDictReplayBuffer",
}


class Option(_OfEpisodes):
    """Write 16 steps to a full buffer of 4,000, and sample 256.

    `remote` is called through torch's RPC, by the process that holds it.
    """

    version = "2"
    param_names = ["option", "device"]
    params = [list(_OPTIONS), DEVICES]
    invalid = [{"option": "pin_memory", "device": "cpu"}, {"option": "shared", "device": "cuda"}]
    gate: Points = []
    multiprocess = [{"option": "remote"}]

    def build(self, option: str) -> Call:
        arguments = options.keywords(_OPTIONS, option)
        device = "cpu" if option == "pin_memory" else self.device
        if option == "generator_seeded":
            arguments["generator"] = torch.Generator(device).manual_seed(0)
        if option.endswith("prioritized"):
            skips.require_extension(device)
        kind = getattr(data, _KINDS.get(option, "TensorDictReplayBuffer"))
        self.buffer, new = self.filled(device, kind, **arguments), self.steps(16).to(device)

        target = self._served() if option == "remote" else self.buffer

        def extend_and_sample() -> Any:
            target.extend(new.copy())
            return target.sample()

        return extend_and_sample

    def _served(self) -> Any:
        rpc, folder = skips.optional("torch.distributed.rpc"), tempfile.TemporaryDirectory()
        if not rpc.is_available():
            raise skips.Skip("this torch has no RPC")
        # Shared memory as the transport, so that RPC listens on no port.
        backend = rpc.TensorPipeRpcBackendOptions(
            num_worker_threads=2,
            init_method=f"file://{self.cleanup.enter_context(folder)}/store",
            device_maps={"learner": {0: 0}} if self.device == "cuda" else None,
            _transports=["shm"],
        )
        rpc.init_rpc("learner", rank=0, world_size=1, rpc_backend_options=backend)
        self.cleanup.callback(rpc.shutdown)
        return rpc.RRef(self.buffer).rpc_sync()

    def time_cycle(self, *_: Any) -> None:
        self.call()


class Transformed(Workload):
    """Write 256 steps and sample 256, through a transform. Steps with images are 4 x 32 x 32."""

    version = "1"
    param_names = ["transform", "device"]
    params = [["function", "inverse_function", "images", "cat_frames", "multi_step"], DEVICES]
    gate = [{"transform": ["cat_frames", "multi_step"]}]
    capacity, batch, length, observations, image_size = 1024, 256, 32, nets.OBSERVATIONS, 32
    sizes = {
        "capacity": real.CAPACITY,
        "batch": real.BATCH,
        "length": (real.LENGTH, {"transform": ["cat_frames"]}),
        "observations": real.OBSERVATIONS,
        "image_size": (real.ATARI, {"transform": ["images"]}),
    }

    def build(self, transform: str) -> Call:
        # Longer slices make the batch larger, and leave their number as it is.
        rows, length = rounded_up(self.batch, 32) // 32, self.length
        new = episodes(rows * length, (2 * length,), self.observations)
        writes = max(4, math.ceil(self.capacity / len(new)))
        slices = {"sampler": data.SliceSampler(slice_len=length, traj_key="trajectory")}
        self.buffer = buffer = data.ReplayBuffer(
            storage=data.LazyTensorStorage(writes * len(new), device=self.device),
            batch_size=len(new),
            **(slices if transform == "cat_frames" else {}),
        )
        if transform == "images":
            shape = (len(new), self.image_size, self.image_size, 4)
            new["pixels"] = torch.full(shape, 255, dtype=torch.uint8)
            buffer.append_transform(envs.ToTensorImage(in_keys=["pixels"], out_keys=["scaled"]))
        elif transform == "cat_frames":
            buffer.append_transform(
                lambda batch: batch.reshape(rows, length).refine_names(None, "time")
            )
            buffer.append_transform(envs.CatFrames(4, -1, ["observation"], ["frames"]))
        elif transform == "multi_step":
            buffer.append_transform(envs.MultiStepTransform(n_steps=3, gamma=0.5))
        else:
            buffer.append_transform(
                lambda batch: batch.set("doubled", 2 * batch["action"]),
                invert=transform == "inverse_function",
            )
        new = new.to(self.device)

        def extend_and_sample() -> Any:
            buffer.extend(new.copy())
            return buffer.sample()

        if writes > 4:
            buffer.extend(new.repeat(writes - 4))
        for _write in range(4):
            extend_and_sample()
        return extend_and_sample

    def time_cycle(self, *_: Any) -> None:
        self.call()


_UNITS: options.Options = {
    "transition": ("0.14", {}),
    "sequence_pad": ("0.14", {"length": 8}),
    "sequence_stop": ("0.14", {"length": 8, "episode_boundary": "stop"}),
    "sequence_include_reset": ("0.14", {"length": 8, "episode_boundary": "include_reset"}),
    "sequence_dilation": ("0.14", {"length": 8, "dilation": 2}),
    "subgoal_triplet": ("0.15", {}),
}


class SampleUnit(_OfEpisodes):
    """256 anchors from 4,000 steps, each with the steps that its unit adds."""

    version = "1"
    param_names = ["unit", "device"]
    params = [list(_UNITS), DEVICES]
    gate: Points = []

    def build(self, unit: str) -> Call:
        arguments = options.keywords(_UNITS, unit)
        name = {"transition": "Transition", "subgoal_triplet": "SubgoalTriplet"}.get(
            unit, "Sequence"
        )
        return partial(
            self.filled(self.device, sample_unit=getattr(data, name)(**arguments)).sample
        )

    def time_sample(self, *_: Any) -> None:
        self.call()


class Hindsight(_OfEpisodes):
    """256 of 4,000 steps, four in five of them with a new goal and reward."""

    version = "1"
    param_names = ["strategy", "device"]
    params = [["future", "final", "episode", "random"], DEVICES]
    # TorchRL 0.15 draws their goals on the CPU, and mixes them with the storage's device.
    invalid = [{"strategy": ["future", "episode"], "device": "cuda"}]
    gate: Points = []

    def build(self, strategy: str) -> Call:
        kind, content = _newer("HERReplayBuffer", "0.13"), self.steps()
        content["achieved_goal"] = content["step"].float().view(-1, 1)
        content["desired_goal"] = torch.full((len(content), 1), -1.0)

        def reward(batch: Any) -> Any:
            return batch["desired_goal"] - batch["achieved_goal"]

        return partial(
            self.filled(self.device, partial(kind, reward), content, strategy=strategy).sample
        )

    def time_sample(self, *_: Any) -> None:
        self.call()


class TwoBuffers(_OfEpisodes):
    """256 steps from two buffers of 4,000. The second has a reward of two."""

    version = "1"
    param_names = ["mixture", "device"]
    params = [["weighted_ensemble", "offline_to_online"], DEVICES]
    gate: Points = []

    def build(self, mixture: str) -> Call:
        second = self.steps().to(self.device)
        second["next", "reward"] *= 2
        if mixture == "weighted_ensemble":
            both = self.filled(self.device), self.filled(self.device, content=second)
            ensemble = data.ReplayBufferEnsemble(*both, p=[0.5, 0.5], num_buffer_sampled=16)
            return partial(ensemble.sample, rounded_up(self.batch, 16))
        kind = _newer("OfflineToOnlineReplayBuffer", "0.14")
        offline = self.filled(self.device, data.ReplayBuffer, writer=data.RoundRobinWriter())
        buffer = kind(
            offline, online_storage=data.LazyTensorStorage(len(second), device=self.device)
        )
        buffer.extend(second)
        return partial(buffer.sample, self.batch)

    def time_sample(self, *_: Any) -> None:
        self.call()


class RoutedEnsemble(FreshWorkload):
    """An ensemble of eight streams: the first 32 steps of each, or 64 slices of 4 from them."""

    version = "1"
    param_names = ["operation"]
    params = [["extend", "sample"]]
    gate: Points = []

    def build(self, operation: str) -> Call:
        sampler = _newer("StreamingSliceSampler", "0.14")
        streams = [
            data.TensorDictReplayBuffer(
                storage=data.LazyTensorStorage(1024),
                sampler=sampler(slice_len=4),
                writer=data.TensorDictRoundRobinWriter(track_generations=True),
            )
            for _ in range(8)
        ]
        self.buffer = data.ReplayBufferEnsemble(
            *streams, routing_dim=1, p="sampleable", num_buffer_sampled=64, batch_size=256
        )
        self.content = TensorDict(observation=torch.randn(32, 8, 32), batch_size=[32, 8])
        self.content["next", "done"] = torch.zeros(32, 8, 1, dtype=torch.bool)

        def prepare() -> None:
            self.buffer.empty()
            if operation == "sample":
                self.buffer.extend(self.content)

        self.fresh = prepare
        if operation == "sample":
            return lambda _prepared: self.buffer.sample()
        return lambda _prepared: self.buffer.extend(self.content)

    def time_batch(self, *_: Any) -> None:
        self.call()


class Query(_OfEpisodes):
    """The ten longest of 40 stored episodes."""

    version = "1"
    param_names = ["predicate", "device"]
    params = [["expression", "function"], DEVICES]
    gate: Points = []
    sizes = {"capacity": real.CAPACITY, "observations": real.OBSERVATIONS}

    def build(self, predicate: str) -> Call:
        traj = _newer("traj", "0.14")
        chosen = {
            "expression": (traj.reward.sum() > 150) & (traj.length > 100),
            "function": lambda trajectory: bool(trajectory.total_reward > 150),
        }[predicate]
        return partial(self.filled(self.device).query, chosen)

    def time_query(self, *_: Any) -> None:
        self.call()


class UpdateIfPresent(_OfEpisodes):
    """New actions for 256 steps, of which half have been overwritten since they were read."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    gate: Points = []

    def build(self) -> Call:
        skips.require_release("0.14", "update_if_present")
        writer = data.TensorDictRoundRobinWriter(track_generations=True)
        buffer = self.filled(self.device, writer=writer)
        index = torch.arange(self.batch, device=self.device)
        handles = {"index": index, "generation": writer.generations_of(index).clone()}
        buffer.extend(self.steps(self.batch // 2).to(self.device))
        patch = {"action": torch.zeros_like(buffer[index]["action"])}
        return lambda: buffer.update_if_present(**handles, patch=patch).updated_count

    def time_update(self, *_: Any) -> None:
        self.call()


class Readiness(Workload):
    """Questions that a learner's loop asks of a buffer of 64 numbers.

    `client` takes a client, which for a local buffer is free, and samples through it.
    """

    version = "2"
    param_names = ["method"]
    params = [["client", "wait_until_sampleable", "can_sample"]]
    gate: Points = []

    def build(self, method: str) -> Call:
        skips.require_release("0.14" if method == "client" else "0.15", method)
        kind = data.ReplayBuffer
        if method == "can_sample":
            kind = partial(data.RateLimitedReplayBuffer, samples_per_insert=1.0)
        self.buffer = kind(storage=data.ListStorage(64), batch_size=32)
        self.buffer.extend(torch.arange(64))
        if method == "client":
            return lambda: self.buffer.client().sample()
        return partial(getattr(self.buffer, method))

    def time_ask(self, *_: Any) -> None:
        self.call()


class TokenDataset(_OfEpisodes):
    """`TorchRLBufferDataset` gives 256 of 1,024 sequences of 128 tokens, one by one."""

    version = "1"
    gate: Points = []
    sizes = {"batch": real.BATCH}

    def build(self) -> Call:
        kind = skips.api("torchrl.modules.llm", "TorchRLBufferDataset", "0.14")
        content = TensorDict(input_ids=torch.randint(1024, (1024, 128)), batch_size=1024)
        content["metadata", "score"] = torch.randn(1024)
        return partial(
            list, kind(self.filled("cpu", data.ReplayBuffer, content), batch_size=self.batch)
        )

    def time_epoch(self) -> None:
        self.call()


def _on_disk(content: Any, **arguments: Any) -> Any:
    buffer = data.TensorDictReplayBuffer(storage=data.LazyMemmapStorage(len(content)), **arguments)
    buffer.extend(content)
    return buffer


class StorageLoader(Workload):
    """The first shuffled batch of 256 that torch's `DataLoader` takes from a memory map."""

    version = "1"
    param_names = ["dataset"]
    params = [["as_dataset", "storage"]]
    gate: Points = []

    def build(self, dataset: str) -> Call:
        collate = _newer("tensordict_collate", "0.15")
        entries = {"observation": torch.randn(10_000, 64), "action": torch.randn(10_000, 8)}
        storage = _on_disk(TensorDict(entries, [10_000])).storage
        source = storage.as_dataset() if dataset == "as_dataset" else storage
        loader = DataLoader(source, batch_size=256, shuffle=True, collate_fn=collate)
        return lambda: next(iter(loader))

    def time_batch(self, *_: Any) -> None:
        self.call()


def _enlarge_one_by_one(batch: Any) -> Any:
    enlarge = partial(torch.nn.functional.interpolate, size=128, mode="bilinear")
    return batch.set("large", torch.cat([enlarge(one) for one in batch["pixels"].float().split(1)]))


class BufferLoader(Workload):
    """Batches of 32 images through `DataLoader`'s workers, which resize each image.

    A call takes 32 batches, because four workers can have eight ready before it.
    """

    version = "1"
    param_names = ["workers"]
    params = [[0, 2, 4]]
    gate: Points = []
    multiprocess = [{"workers": [2, 4]}]
    warmup_calls = 1

    def build(self, workers: int) -> Call:
        collate = _newer("tensordict_collate", "0.15")
        pixels = torch.randint(256, (1024, 3, 96, 96), dtype=torch.uint8)
        content = TensorDict(pixels=pixels, batch_size=1024)
        dataset = _on_disk(content, batch_size=32, transform=_enlarge_one_by_one).as_dataset()
        # Freeing the iterator ends its workers.
        self.batches = iter(DataLoader(dataset, None, num_workers=workers, collate_fn=collate))
        return lambda: deque(itertools.islice(self.batches, 32), maxlen=1)[0]

    def time_batches(self, *_: Any) -> None:
        self.call()


class Windowing(Workload):
    """Transforms that give each sampled step a window: eight actions ahead, or four frames back.

    Actions are 64 x 32 x 7, with or without regard to episodes. Frames are 8 x 32 x 3 x 32 x 32.
    """

    version = "1"
    param_names = ["window", "device"]
    params = [["action_chunks", "action_chunks_without_done", "frames"], DEVICES]
    gate: Points = []
    batch, trajectories, length, image_size = 64, 8, 32, 32
    sizes = {
        "batch": (real.BATCH, {"window": params[0][:2]}),
        "trajectories": (real.SEQUENCES, {"window": ["frames"]}),
        "length": real.LENGTH,
        "image_size": (real.ATARI, {"window": ["frames"]}),
    }

    def build(self, window: str) -> Call:
        if window == "frames":
            transform = envs.CatFrames(4, -3, ["pixels"], ["frames"])
            shape, side = (self.trajectories, self.length), self.image_size
            pixels = torch.randn(*shape, 3, side, side)
            batch = TensorDict({"pixels": pixels}, shape, names=[None, "time"])
        else:
            chunks = skips.api("torchrl.envs.transforms", "ActionChunkTransform", "0.14")
            transform = chunks(chunk_size=8, done_key="done" if window == "action_chunks" else None)
            batch = TensorDict({"action": torch.randn(self.batch, self.length, 7)}, [self.batch])
        batch["next", "done"] = torch.zeros(len(batch), self.length, 1, dtype=torch.bool)
        batch = batch.to(self.device)
        return lambda: transform(batch.copy())

    def time_transform(self, *_: Any) -> None:
        self.call()
