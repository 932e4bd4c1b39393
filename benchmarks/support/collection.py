"""Collectors with a neural policy, on an env that costs next to nothing."""

import math
from functools import partial
from typing import Any

from . import absent, real
from . import networks as nets
from .bridges import collector_class
from .toy_envs import OnIdleEnv
from .workload import Call, Sizes

with absent.tolerated():
    from torchrl import data

FRAMES = 128


def policy(device: str, observations: int = nets.OBSERVATIONS) -> Any:
    return nets.small_policy(data.Bounded(-1, 1, (nets.ACTIONS,)), observations).to(device)


def frames(kind: str, length: int, workers: int) -> int:
    """The steps in a batch. Two `sync` workers share `length`, and each other one adds a share."""
    return math.ceil(length / 2) * workers if kind == "sync" else length


class Collecting(OnIdleEnv):
    """Four rows an env. `sync` and `async` have two workers with an env each."""

    length, workers = FRAMES // OnIdleEnv.envs, 2
    by_collector: Sizes = OnIdleEnv.sizes | {
        "workers": (real.WORKERS, {"collector": ["sync", "async"]})
    }

    def policy(self) -> Any:
        return policy(self.device, self.observations)

    def frames(self, kind: str) -> int:
        return self.envs * frames(kind, self.length, self.workers)

    def collector(
        self, kind: str, policy: Any = None, env: Call | None = None, **options: Any
    ) -> Any:
        """`env` makes an env from its batch size."""
        make = partial(env or self.env_maker(), self.envs)
        usual = {"frames_per_batch": self.frames(kind), "total_frames": -1, "device": self.device}
        source = make if kind == "single" else [make] * self.workers
        return collector_class(kind)(source, policy=policy, **usual | options)


def share_with_workers(buffer: Any, single: Any) -> None:
    """Allocates a buffer in shared memory, for batches like those of the collector `single`.

    TorchRL does that when it spawns workers. Forked ones would write to copies of their own.
    """
    buffer.extend(next(iter(single)))
    single.shutdown()
    for tensor in buffer.storage[:].values(include_nested=True, leaves_only=True):
        tensor.share_memory_().zero_()
    buffer.empty()
