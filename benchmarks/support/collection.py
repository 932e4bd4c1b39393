"""Collectors with a neural policy, on an env that costs next to nothing."""

from functools import partial
from typing import Any

from . import absent
from . import networks as nets
from .bridges import collector_class
from .toy_envs import IdleEnv

with absent.tolerated():
    from torchrl import data

FRAMES = 128


def policy(device: str) -> Any:
    return nets.small_policy(data.Bounded(-1, 1, (nets.ACTIONS,))).to(device)


def collector(kind: str, actor: Any, device: str, env: Any = IdleEnv, **options: Any) -> Any:
    """Four rows an env. `sync` and `async` have two workers with an env each."""
    make = partial(env, 4, device=device)
    return collector_class(kind)(
        make if kind == "single" else [make, make],
        actor,
        frames_per_batch=FRAMES,
        total_frames=-1,
        device=device,
        **options,
    )


def share_with_workers(buffer: Any, single: Any) -> None:
    """Allocates a buffer in shared memory, for batches like those of the collector `single`.

    TorchRL does that when it spawns workers. Forked ones would write to copies of their own.
    """
    buffer.extend(next(iter(single)))
    single.shutdown()
    for tensor in buffer.storage[:].values(include_nested=True, leaves_only=True):
        tensor.share_memory_().zero_()
    buffer.empty()
