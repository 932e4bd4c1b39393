"""Device choice, synchronisation, threads and how worker processes start."""

import functools
import multiprocessing
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from . import gpus
from .skips import Skip

DEVICES = ["cpu", "cuda"]


def prepare(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise Skip("no GPU")
    if device == "cpu":
        # Some releases synchronise with any GPU that they can see.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    fix_threads()
    # Forked workers run the same code as spawned ones without importing torch again. CUDA
    # does not survive a fork.
    multiprocessing.set_start_method("spawn" if device == "cuda" else "fork", force=True)
    # A spawned worker imports the suite by name, and TorchRL has a `benchmarks` of its own.
    if sys.path[0] != (root := str(Path(__file__).resolve().parents[2])):
        sys.path.insert(0, root)


def fix_threads() -> None:
    torch.set_num_threads(1)


@functools.cache
def _has_several_gpus() -> bool:
    """Cached, so that it adds nothing to the count of Python calls."""
    return bool(torch.cuda.device_count() > 1)


def synchronise(device: str) -> None:
    if device == "cuda":
        (gpus.wait if _has_several_gpus() else torch.cuda.synchronize)()


def synchronised(call: Callable[[], Any], device: str) -> Callable[[], Any]:
    """A call that returns only when the device has finished its work."""
    if device == "cpu":
        return call

    def call_and_wait() -> Any:
        result = call()
        synchronise(device)
        return result

    return call_and_wait
