"""Attributes torch's operators to the TorchRL lines that call them."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, record_function
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .places import qualified_name, relative
from .profiles import Profile, Row

_LARGE = 1 << 20
_PLAIN = (torch.Tensor, torch.nn.Parameter)


def _storages(tree: Any) -> dict[int, int]:
    tensors = [leaf for leaf in tree_leaves(tree) if type(leaf) in _PLAIN and not leaf.is_sparse]
    return {t.untyped_storage()._cdata: t.untyped_storage().nbytes() for t in tensors}


def _caller() -> FrameType:
    """The nearest frame of TorchRL, or failing that the nearest outside torch."""
    frame: FrameType | None = sys._getframe(2)
    fallback = None
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "torchrl":
            return frame
        if package != "torch":
            fallback = fallback or frame
        frame = frame.f_back
    return fallback or sys._getframe(2)


class OperatorProfiler(TorchDispatchMode):
    def __init__(self, number: int, device: str | None) -> None:
        super().__init__()
        self.number, self.device = number, device
        self.rows: Profile = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        kernels = self._timing_on_the_device() if self.device else nullcontext()
        with torch.compiler.set_stance("force_eager"), kernels, self:
            yield

    @contextmanager
    def _timing_on_the_device(self) -> Iterator[None]:
        cuda = self.device == "cuda"
        with profile(activities=[ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * cuda]) as seen:
            yield
        for event in seen.events():
            # A label appears on the GPU's timeline too, where it spans the gaps between kernels.
            if event.name in self.rows and event.device_type == DeviceType.CPU:
                microseconds = event.device_time_total if cuda else event.cpu_time_total
                self.rows[event.name].own += microseconds / 1e6 / self.number

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        caller = _caller()
        name, function = str(func.overloadpacket), qualified_name(caller.f_code)
        key, file = f"{function}:{name}", relative(caller.f_code.co_filename)
        row = self.rows.setdefault(key, Row(name, function, file, caller.f_lineno))
        if self.device:
            with record_function(key):
                result = func(*args, **(kwargs or {}))
        else:
            started = time.perf_counter()
            result = func(*args, **(kwargs or {}))
            row.own += (time.perf_counter() - started) / self.number
        inputs = _storages((args, kwargs))
        new = [size for storage, size in _storages(result).items() if storage not in inputs]
        row.calls += 1 / self.number
        row.bytes += sum(new) / self.number
        row.large_bytes += sum(size for size in new if size >= _LARGE) / self.number
        return result
