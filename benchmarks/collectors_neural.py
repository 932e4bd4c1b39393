"""Collectors with a neural policy: batches of 128 frames."""

import itertools
from functools import partial
from typing import Any

from tensordict import TensorDict

from .support import absent, collection
from .support.devices import DEVICES
from .support.figures import attributes
from .support.workload import Call, Workload

with absent.tolerated():
    from torchrl.data import LazyTensorStorage, ReplayBuffer


class Batch(Workload):
    """The batch is returned, or written to a buffer that is attached to the collector."""

    version = "1"
    param_names = ["collector", "into", "device"]
    params = [["single", "sync", "async"], ["batch", "buffer"], DEVICES]
    # Its workers would fill the buffer whether or not a batch is asked for.
    invalid = [{"collector": "async", "into": "buffer"}]
    gate = [{"collector": "single"}]
    multiprocess = [{"collector": ["sync", "async"]}]
    throughput = "frames", collection.FRAMES

    def build(self, kind: str, into: str) -> Call:
        if kind == "async":
            # As in collectors.py: one call alone could time the hand-over of a finished batch.
            self.number = self.warmup_calls = 4
        options = {}
        if into == "buffer":
            storage = LazyTensorStorage(2 * collection.FRAMES, ndim=2)
            self.buffer = ReplayBuffer(storage=storage, shared=kind != "single")
            options = {"replay_buffer": self.buffer, "extend_buffer": True}
            if kind != "single" and self.device == "cpu":
                single = collection.collector("single", collection.policy("cpu"), "cpu")
                collection.share_with_workers(self.buffer, single)
        collector = collection.collector(
            kind, collection.policy(self.device), self.device, **options
        )
        self.cleanup.callback(collector.shutdown)
        collector.set_seed(0)
        return partial(next, iter(collector))

    # In version 1, forked workers wrote to private copies of the buffer.
    @attributes(version="2")
    def time_batch(self, *_: Any) -> None:
        self.call()


class WeightSync(Workload):
    """A learner's weights go to the policy of two workers. Each call sends other values."""

    version = "2"
    param_names = ["device"]
    params = [DEVICES]
    multiprocess = [{}]

    def build(self) -> Call:
        # Spawning a worker shares the weights by itself. Forking one does not, in TorchRL 0.10.
        policy = collection.policy(self.device).share_memory()
        # Copies: the workers would see a change to the shared weights without any update.
        weights = TensorDict.from_module(policy).data
        self.versions = weights.clone(), weights.clone().zero_()
        upcoming = itertools.cycle(self.versions)
        collector = collection.collector("sync", policy, self.device)
        self.cleanup.callback(collector.shutdown)
        self.batches = iter(collector)
        next(self.batches)
        return lambda: collector.update_policy_weights_(next(upcoming))

    def time_update(self, *_: Any) -> None:
        self.call()


class Lifetime(Workload):
    """Start a collector, take its first batch, and shut it down."""

    version = "1"
    param_names = ["collector", "device"]
    params = [["single", "sync", "async"], DEVICES]
    gate = [{"collector": "single"}]
    multiprocess = [{"collector": ["sync", "async"]}]
    warmup_calls = 1

    def build(self, kind: str) -> Call:
        policy = collection.policy(self.device)

        def live() -> Any:
            collector = collection.collector(kind, policy, self.device)
            try:
                return next(iter(collector)).clone()
            finally:
                collector.shutdown()

        return live

    def time_start_to_shutdown(self, *_: Any) -> None:
        self.call()
