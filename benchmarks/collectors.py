"""Collectors under a random policy: one batch of 100 frames, in episodes of 50 steps."""

from abc import abstractmethod
from functools import partial
from typing import Any

from .support import collection, real, simulators
from .support.bridges import collector_class
from .support.devices import DEVICES
from .support.workload import Call, Points, Sizes, Workload, peakmem


class _RandomCollection(Workload):
    param_names = ["collector", "device"]
    params = [["single", "sync", "async"], DEVICES]
    multiprocess: Points = [{"collector": ["sync", "async"]}]
    warmup_calls = 1
    throughput = "frames", 100
    length, workers = 100, 2
    sizes: Sizes = {"length": real.LENGTH, "workers": (real.WORKERS, multiprocess[0])}

    @abstractmethod
    def make_env(self) -> Call: ...

    def build(self, kind: str) -> Call:
        if kind == "async":
            # Its workers run ahead by a batch each. Several calls in a row time the collecting,
            # where one alone could time the hand-over of a finished batch.
            self.number = self.warmup_calls = 4
        make = self.make_env()
        # Made here for every kind, so that a missing simulator skips before workers start.
        env = make()
        env.set_seed(0)
        frames = collection.frames(kind, self.length, self.workers)
        self.throughput = "frames", frames
        collector = collector_class(kind)(
            env if kind == "single" else [make] * self.workers,
            policy=None,
            frames_per_batch=frames,
            total_frames=-1,
            device=self.device,
        )
        self.cleanup.callback(collector.shutdown)
        collector.set_seed(0)
        return partial(next, iter(collector))


class Cheetah(_RandomCollection):
    version = "1"
    quick = [{"collector": "single"}]
    gate = [{"measure": "time"}]

    def make_env(self) -> Call:
        return partial(simulators.short_cheetah, self.device)

    def time_batch(self, *_: Any) -> None:
        self.call()

    peakmem_batch = peakmem()


class Pong(_RandomCollection):
    version = "1"
    gate: Points = []

    def make_env(self) -> Call:
        return simulators.short_pong

    def time_batch(self, *_: Any) -> None:
        self.call()

    peakmem_batch = peakmem()
