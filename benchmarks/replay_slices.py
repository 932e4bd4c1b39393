"""Sampling stretches of trajectories from a replay buffer."""

import itertools
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict

from .support import absent, options, real, skips
from .support.devices import DEVICES
from .support.episodes import LENGTHS, episodes
from .support.workload import Call, FreshWorkload, Points, Workload, rounded_up

with absent.tolerated():
    from torchrl import data

_BY_ID = {"traj_key": "trajectory"}
_OPTIONS: options.Options = {
    "end_key": ("0.8", {"end_key": ("next", "done")}),
    "end_keys": ("0.14", {"end_keys": [("next", "terminated"), ("next", "truncated")]}),
    "ends": ("0.8", {"cache_values": True}),
    "trajectories": ("0.8", {"cache_values": True}),
    "short_slices": ("0.8", {**_BY_ID, "strict_length": False}),
    "pad_output": ("0.13", {**_BY_ID, "strict_length": False, "pad_output": True}),
    # Earlier releases raise when a slice passes the end of its episode.
    "span": ("0.14", {**_BY_ID, "span": True}),
    "unshuffled": ("0.8", {**_BY_ID, "shuffle": False, "drop_last": True}),
    "wrapped": ("0.8", _BY_ID),
    "use_gpu": ("0.8", {**_BY_ID, "use_gpu": True}),
    "compiled": ("0.8", {**_BY_ID, "compile": True}),
}


def _filled(content: Any, device: str, batch: int = 256, **arguments: Any) -> Any:
    storage = data.LazyTensorStorage(content.numel(), ndim=content.ndim, device=device)
    buffer = data.TensorDictReplayBuffer(storage=storage, batch_size=batch, **arguments)
    buffer.extend(content.to(device))
    return buffer


class Option(Workload):
    """Eight slices of 32 from 10,000 steps, in episodes of 20 to 200.

    `wrapped` has its newest step in the middle of the storage. `use_gpu` stores on the CPU.
    `unshuffled` has episodes of 125.
    """

    version = "1"
    param_names = ["option", "device"]
    params = [list(_OPTIONS), DEVICES]
    invalid = [{"option": "use_gpu", "device": "cpu"}]
    gate = [{"option": "end_key"}]
    capacity, batch = 10_000, 256
    sizes = {"capacity": real.CAPACITY, "batch": real.BATCH}

    def build(self, option: str) -> Call:
        arguments = options.keywords(_OPTIONS, option)
        # Without replacement, each slice needs an episode of its own.
        capacity = max(self.capacity, 4 * rounded_up(self.batch, 32))
        content = episodes(capacity, (125,) if option == "unshuffled" else LENGTHS)
        if option == "ends":
            arguments["ends"] = content["next", "done"].squeeze(-1).to(self.device)
        if option == "trajectories":
            arguments["trajectories"] = content["trajectory"].to(self.device)
        if option == "compiled":
            skips.require_compiler()
            self.cleanup.callback(torch.compiler.reset)
        kind = data.SliceSamplerWithoutReplacement if option == "unshuffled" else data.SliceSampler
        device = "cpu" if option == "use_gpu" else self.device
        buffer = _filled(content, device, rounded_up(self.batch, 32))
        if option == "wrapped":
            buffer.extend(content[:4800].to(device))
        # Set last: a write would make the sampler forget `ends` and `trajectories`.
        buffer.set_sampler(kind(slice_len=32, **arguments))
        return partial(buffer.sample)

    def time_sample(self, *_: Any) -> None:
        self.call()


class TwoDimensional(Workload):
    """256 steps from a storage of eight envs by 1,250 steps, in episodes of 20 to 200."""

    version = "1"
    param_names = ["sampler", "device"]
    params = [["random", "prioritized", "slice", "prioritized_slice"], DEVICES]
    gate = [{"sampler": "prioritized_slice"}]
    without_sync_count = [{"sampler": ["prioritized", "prioritized_slice"], "device": "cpu"}]
    envs, capacity, batch = 8, 10_000, 256
    sizes = {"capacity": real.CAPACITY, "batch": real.BATCH, "envs": real.ENVS}

    def build(self, sampler: str) -> Call:
        if sampler.startswith("prioritized"):
            skips.require_extension(self.device)
        # More envs make the storage larger, and leave the steps of each as they are.
        capacity = self.envs * (self.capacity // 8)
        make = {
            "random": data.RandomSampler,
            "prioritized": partial(data.PrioritizedSampler, capacity, 0.7, 0.5),
            "slice": partial(data.SliceSampler, slice_len=32, **_BY_ID),
            "prioritized_slice": partial(
                data.PrioritizedSliceSampler, capacity, 0.7, 0.5, slice_len=32, **_BY_ID
            ),
        }[sampler]
        content, batch = episodes(capacity).reshape(self.envs, -1), rounded_up(self.batch, 32)
        return partial(_filled(content, self.device, batch, sampler=make()).sample)

    def time_sample(self, *_: Any) -> None:
        self.call()


class BoundaryCache(FreshWorkload):
    """32 slices of 8 from eight trajectories, whose boundaries the sampler caches.

    The cache is up to date (`hot`), a step behind (`stale`), or yet to be made (`cold`).
    `fragmented` stores the steps in random order. `batch_time` returns a row for each slice.
    """

    version = "1"
    param_names = ["cache", "layout", "steps", "device"]
    params = [
        ["hot", "stale", "cold"],
        ["contiguous", "fragmented", "batch_time"],
        [1_000, 100_000],
        DEVICES,
    ]
    invalid = [{"cache": ["stale", "cold"], "layout": "batch_time"}]
    gate: Points = []
    layouts: options.Options = {
        "contiguous": ("0.8", {}),
        "fragmented": ("0.14", {"fragmented": True}),
        "batch_time": ("0.15", {"output_layout": "batch_time"}),
    }
    sizes = {"steps": real.CAPACITY}

    def build(self, cache: str, layout: str, steps: int) -> Call:
        arguments = options.keywords(self.layouts, layout)
        order = torch.randperm(steps) if layout == "fragmented" else slice(None)
        content = episodes(steps, (steps // 8,)).select("trajectory", "step_count")[order]
        content = content.to(self.device)

        def make() -> Any:
            sampler = data.SliceSampler(slice_len=8, cache_values=True, **_BY_ID, **arguments)
            return _filled(content, self.device, sampler=sampler)

        buffer, upcoming = make(), itertools.cycle(range(steps))

        def written_to() -> Any:
            buffer.add(content[next(upcoming)])
            return buffer

        self.fresh = {"hot": lambda: buffer, "stale": written_to, "cold": make}[cache]
        return lambda subject: subject.sample()

    def time_sample(self, *_: Any) -> None:
        self.call()


def _done_flags(steps: int, episode: int, *lanes: int) -> Any:
    done = torch.zeros(steps, *lanes, 1, dtype=torch.bool)
    done[episode - 1 :: episode] = done[-1] = True
    return TensorDict({("next", "done"): done}, [steps, *lanes])


class Boundaries(Workload):
    """The sampler alone finds where episodes end, and draws 256 slices of two steps."""

    version = "1"
    param_names = ["cache_values", "steps", "episode", "device"]
    params = [[False, True], [10_000, 1_000_000], [32, 256], DEVICES]
    gate: Points = []
    sizes = {"steps": real.CAPACITY}

    def build(self, cache_values: bool, steps: int, episode: int) -> Call:
        storage = _filled(_done_flags(steps, episode), self.device).storage
        sampler = data.SliceSampler(
            num_slices=256, end_key=("next", "done"), cache_values=cache_values
        )
        return partial(sampler.sample, storage, 512)

    def time_sample(self, *_: Any) -> None:
        self.call()


def _window() -> Any:
    return skips.api("torchrl.data", "Sequence", "0.14")(length=64, burn_in=40, bootstrap=5)


def _anchors(steps: int, device: str) -> Any:
    return torch.linspace(0, steps - 1, 256).long().to(device)


class Windows(FreshWorkload):
    """`Sequence` finds 109 steps around each of 256 anchors. `stale` follows a write."""

    version = "1"
    param_names = ["cache", "steps", "episode", "device"]
    params = [["hot", "stale"], [10_000, 1_000_000], [32, 256], DEVICES]
    gate: Points = []
    sizes = {"steps": real.CAPACITY}

    def build(self, cache: str, steps: int, episode: int) -> Call:
        unit, anchors = _window(), _anchors(steps, self.device)
        storage = _filled(_done_flags(steps, episode), self.device).storage
        last = storage[steps - 1].clone()
        self.fresh = lambda: storage.set(steps - 1, last) if cache == "stale" else None
        return lambda _written: unit.expand(anchors, {}, storage)

    def time_expand(self, *_: Any) -> None:
        self.call()


class WindowsOfEnvs(Workload):
    """As `Windows`, in a storage of 100,000 steps for each of several envs."""

    version = "1"
    param_names = ["lanes", "device"]
    params = [[8, 64], DEVICES]
    gate: Points = []

    def build(self, lanes: int) -> Call:
        unit = _window()
        storage = _filled(_done_flags(100_000, 256, lanes), self.device, dim_extend=0).storage
        anchors = _anchors(100_000, self.device), torch.arange(256, device=self.device) % lanes
        return partial(unit.expand, anchors, {}, storage)

    def time_expand(self, *_: Any) -> None:
        self.call()


class BoundaryKernel(Workload):
    """The private function that gives 256 anchors' distances to their episodes' ends."""

    version = "1"
    param_names = ["mode", "device"]
    params = [["eager", "compiled"], DEVICES]
    gate: Points = []

    def build(self, mode: str) -> Call:
        kernel = skips.api("torchrl.data.replay_buffers.utils", "_boundary_distances_1d", "0.14")
        if mode == "compiled":
            skips.require_compiler()
            kernel = self.compile(kernel, fullgraph=True)
        steps = 1_000_000
        starts = torch.arange(0, steps, 256, device=self.device)
        stops = (starts + 255).clamp_max(steps - 1)
        return partial(kernel, _anchors(steps, self.device), starts, stops, steps)

    def time_distances(self, *_: Any) -> None:
        self.call()
