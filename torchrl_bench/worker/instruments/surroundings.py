"""What a user's code runs with: fixed seeds, no garbage collection, and waits for the GPU."""

import gc
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..support import gpus


def seed() -> None:
    """Gives both sides the same random data."""
    random.seed(0)
    sys.modules["numpy"].random.seed(0)
    sys.modules["torch"].manual_seed(0)


@contextmanager
def without_collector() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def backward_on_this_thread() -> None:
    """On CUDA, backward would run on an autograd thread, which no trace or profile sees."""
    sys.modules["torch.autograd"].set_multithreading_enabled(False)


def synchronised(call: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a call wait for its kernels if CUDA is in use, or only their launch would be timed."""
    if not sys.modules["torch"].cuda.is_initialized():
        return call
    gpus.wait()

    def call_and_wait(*arguments: Any) -> None:
        call(*arguments)
        gpus.wait()

    return call_and_wait
