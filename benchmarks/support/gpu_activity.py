"""What one call does on a real GPU: its kernels, their time, and the allocator's peak."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from . import devices, gpus
from .skips import Skip

_LEAD_INS = (16, 256, 4096, 65536)


def _events(call: Callable[[], Any]) -> list[Any]:
    """The kernels, copies and fills that the GPU ran.

    From CUDA 12.6 Update 2 until 13.1, CUPTI loses a session's first kernels, and more of them in
    each session. So idle kernels go first, and one of them must have been seen.
    """
    lead_in = _lead_in()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(lead_in):
            torch.cuda._sleep(1)
        devices.synchronise("cuda")
        call()
        devices.synchronise("cuda")
    own = [event for event in _on_gpu(profile) if "spin_kernel" not in event.name]
    if len(own) == len(_on_gpu(profile)):
        raise RuntimeError("torch's profiler lost kernels. CUDA 13.1 or later does not.")
    return own


def _on_gpu(profile: Any) -> list[Any]:
    on_gpu = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    return [event for event in on_gpu if not event.is_user_annotation]


def _lead_in() -> int:
    """Twice as many kernels as a session loses now, or more. Zero if it sees none."""
    for count in _LEAD_INS:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(count):
                torch.cuda._sleep(1)
            torch.cuda.synchronize()
        if 2 * len(_on_gpu(profile)) > count:
            return count
    return 0


@functools.cache
def has_profiler() -> bool:
    """Whether torch's profiler sees kernels. Without access to CUPTI it silently sees none."""
    # A torch that was built without CUPTI raises instead.
    if torch.profiler.ProfilerActivity.CUDA not in torch.profiler.supported_activities():
        return False
    return bool(_lead_in())


def require_profiler(*_: Any) -> None:
    if not has_profiler():
        raise Skip("torch's profiler sees no CUDA kernels here: it needs CUPTI")


def kernel_launches(call: Callable[[], Any]) -> int:
    return sum(not event.name.startswith(("Memcpy", "Memset")) for event in _events(call))


def busy_seconds(call: Callable[[], Any]) -> float:
    """The time in which the GPU ran anything. What overlaps on several streams counts once."""
    microseconds, reached = 0.0, -math.inf
    for start, end in sorted((e.time_range.start, e.time_range.end) for e in _events(call)):
        microseconds += max(0, end - max(start, reached))
        reached = max(reached, end)
    return microseconds / 1e6


def peak_bytes(call: Callable[[], Any]) -> float:
    """The most that the call adds. Requested bytes, as rounded ones depend on what is cached."""
    # cudaMallocAsync reports zero requested bytes, whatever is allocated.
    if torch.cuda.get_allocator_backend() != "native":
        return math.nan
    gpus.forget_peaks()
    before = _requested("current")
    call()
    return _requested("peak") - before


def _requested(moment: str) -> int:
    each = map(torch.cuda.memory_stats, gpus.all_devices())
    return sum(stats.get(f"requested_bytes.all.{moment}", 0) for stats in each)
