"""Collectors with a neural policy: batches of 128 frames."""

import itertools
from functools import partial
from typing import Any

from tensordict import TensorDict

from .support import absent, collection, real
from .support.collection import Collecting
from .support.devices import DEVICES
from .support.figures import attributes
from .support.workload import Call, Workload

with absent.tolerated():
    from torchrl.data import LazyTensorStorage, ReplayBuffer


class Batch(Collecting, Workload):
    """The batch is returned, or written to a buffer that is attached to the collector."""

    version = "1"
    param_names = ["collector", "into", "device"]
    params = [["single", "sync", "async"], ["batch", "buffer"], DEVICES]
    # Its workers would fill the buffer whether or not a batch is asked for.
    invalid = [{"collector": "async", "into": "buffer"}]
    gate = [{"collector": "single"}]
    multiprocess = [{"collector": ["sync", "async"]}]
    throughput = "frames", collection.FRAMES
    sizes = Collecting.by_collector

    def build(self, kind: str, into: str) -> Call:
        if kind == "async":
            # As in collectors.py: one call alone could time the hand-over of a finished batch.
            self.number = self.warmup_calls = 4
        self.throughput, options = ("frames", self.frames(kind)), {}
        if into == "buffer":
            storage = LazyTensorStorage(2 * self.frames(kind), ndim=2)
            self.buffer = ReplayBuffer(storage=storage, shared=kind != "single")
            options = {"replay_buffer": self.buffer, "extend_buffer": True}
            if kind != "single" and self.device == "cpu":
                single = self.collector("single", self.policy())
                collection.share_with_workers(self.buffer, single)
        collector = self.collector(kind, self.policy(), **options)
        self.cleanup.callback(collector.shutdown)
        collector.set_seed(0)
        return partial(next, iter(collector))

    # In version 1, forked workers wrote to private copies of the buffer.
    @attributes(version="2")
    def time_batch(self, *_: Any) -> None:
        self.call()


class WeightSync(Collecting, Workload):
    """A learner's weights go to the policy of two workers. Each call sends other values."""

    version = "2"
    param_names = ["device"]
    params = [DEVICES]
    multiprocess = [{}]
    sizes = {"workers": real.WORKERS, "observations": real.OBSERVATIONS}

    def build(self) -> Call:
        # Spawning a worker shares the weights by itself. Forking one does not, in TorchRL 0.10.
        policy = self.policy().share_memory()
        # Copies: the workers would see a change to the shared weights without any update.
        weights = TensorDict.from_module(policy).data
        self.versions = weights.clone(), weights.clone().zero_()
        upcoming = itertools.cycle(self.versions)
        collector = self.collector("sync", policy)
        self.cleanup.callback(collector.shutdown)
        self.batches = iter(collector)
        next(self.batches)
        return lambda: collector.update_policy_weights_(next(upcoming))

    def time_update(self, *_: Any) -> None:
        self.call()


class Lifetime(Collecting, Workload):
    """Start a collector, take its first batch, and shut it down."""

    version = "1"
    param_names = ["collector", "device"]
    params = [["single", "sync", "async"], DEVICES]
    gate = [{"collector": "single"}]
    multiprocess = [{"collector": ["sync", "async"]}]
    warmup_calls = 1
    sizes = Collecting.by_collector

    def build(self, kind: str) -> Call:
        policy = self.policy()

        def live() -> Any:
            collector = self.collector(kind, policy)
            try:
                return next(iter(collector)).clone()
            finally:
                collector.shutdown()

        return live

    def time_start_to_shutdown(self, *_: Any) -> None:
        self.call()
