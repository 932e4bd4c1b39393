"""One stack of Atari frames to bytes, by general-purpose means and by TorchRL's own."""

import io
import pickle
from functools import partial
from typing import Any

import torch

from .support import absent, figures, real
from .support.skips import optional
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data


def _frames(side: int = 84) -> Any:
    """Flat areas with a few bright pixels, as compressible as a game's screen."""
    return (torch.rand(1, 4, side, side) < 0.05).to(torch.uint8) * 200


def _torch_save(tensor: Any) -> bytes:
    stream = io.BytesIO()
    torch.save(tensor, stream)
    return stream.getvalue()


def _of_pickling(count: Call) -> Call:
    others = ["torch_save", "untyped_storage", "numpy", "safetensors"]
    return figures.variant(count, follows_timing=False, invalid=[{"method": others}])


class TensorToBytes(Workload):
    """General-purpose serialisers, as a baseline for compressed storage. None calls TorchRL."""

    version = "1"
    param_names = ["method"]
    params = [["pickle", "torch_save", "untyped_storage", "numpy", "safetensors"]]
    gate: Points = []

    # Inherited counts exist only at gate points, and stored results hold these.
    track_python_calls = _of_pickling(Workload.track_python_calls)
    track_operator_calls = _of_pickling(Workload.track_operator_calls)
    track_allocated_bytes = _of_pickling(Workload.track_allocated_bytes)
    track_peak_tensor_bytes = _of_pickling(Workload.track_peak_tensor_bytes)

    def build(self, method: str) -> Call:
        frames = _frames()
        if method == "safetensors":
            return partial(optional("safetensors.torch").save, {"frames": frames})
        calls: dict[str, Call] = {
            "pickle": partial(pickle.dumps, frames),
            "torch_save": partial(_torch_save, frames),
            "untyped_storage": lambda: bytes(frames.untyped_storage()),
            "numpy": lambda: frames.numpy().tobytes(),
        }
        return calls[method]

    def time_serialise(self, *_: Any) -> None:
        self.call()


class CompressedStorage(Workload):
    version = "1"
    param_names = ["operation"]
    params = [["write", "read"]]
    image_size = 84
    sizes = {"image_size": real.CAMERA}

    def build(self, operation: str) -> Call:
        self.frames, self.storage = _frames(self.image_size), data.CompressedListStorage(1)
        self.storage.set(0, self.frames)
        if operation == "write":
            return partial(self.storage.set, 0, self.frames)
        return partial(self.storage.get, 0)

    def time_item(self, *_: Any) -> None:
        self.call()
