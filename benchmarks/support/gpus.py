"""Waits for every GPU that this process uses, and reads their allocators.

torch's own functions cover the current device only. None of these makes a context on an unused
one. The tool's worker/support/ has a link to this file, so it imports no torch.
"""

import sys


def all_devices() -> range:
    """None until this process has started CUDA."""
    torch = sys.modules.get("torch")
    return range(torch.cuda.device_count() if torch and torch.cuda.is_initialized() else 0)


def wait() -> None:
    for index in (devices := all_devices()):
        torch = sys.modules["torch"]
        if len(devices) == 1 or torch._C._cuda_hasPrimaryContext(index):
            torch.cuda.synchronize(index)


def held() -> int:
    return sum(sys.modules["torch"].cuda.memory_allocated(index) for index in all_devices())


def most_held() -> int:
    return sum(sys.modules["torch"].cuda.max_memory_allocated(index) for index in all_devices())


def forget_peaks() -> None:
    for index in all_devices():
        sys.modules["torch"].cuda.reset_peak_memory_stats(index)
