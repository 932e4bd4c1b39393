"""What a user's code runs with: fixed seeds, and waits for the GPU."""

import random
import sys
from collections.abc import Callable
from typing import Any

from . import gpus


def seed() -> None:
    """Gives both sides the same random data."""
    random.seed(0)
    sys.modules["numpy"].random.seed(0)
    sys.modules["torch"].manual_seed(0)


def backward_on_this_thread() -> None:
    """On CUDA it would run on a thread of autograd's, which no trace or profile sees."""
    sys.modules["torch.autograd"].set_multithreading_enabled(False)


def synchronised(call: Callable[..., Any]) -> Callable[..., Any]:
    """A call that waits for its kernels, if CUDA is in use. Else only their launch is timed."""
    if not sys.modules["torch"].cuda.is_initialized():
        return call
    gpus.wait()

    def call_and_wait(*arguments: Any) -> None:
        call(*arguments)
        gpus.wait()

    return call_and_wait
