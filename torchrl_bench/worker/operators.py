"""Attributes torch's operators to the TorchRL lines that call them."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import CodeType, FrameType
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, record_function
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .digests import short
from .places import qualified_name, relative, source_line
from .profiles import Profile, Row, Stacks

_AROUND_DISPATCH = ("torch/_compile.py", "torch/_dynamo/")
_PLAIN = (torch.Tensor, torch.nn.Parameter)


def _storages(tree: Any) -> dict[int, Any]:
    tensors = [leaf for leaf in tree_leaves(tree) if type(leaf) in _PLAIN and not leaf.is_sparse]
    return {storage._cdata: storage for storage in (t.untyped_storage() for t in tensors)}


def new_storages(inputs: Any, result: Any) -> list[Any]:
    """The storages that an operator made."""
    known = _storages(inputs)
    return [storage for key, storage in _storages(result).items() if key not in known]


def _allocated(inputs: Any, result: Any) -> int:
    return sum(storage.nbytes() for storage in new_storages(inputs, result))


def _caller(packages: tuple[str, ...]) -> FrameType:
    """The nearest frame of these packages, or failing that the nearest outside torch."""
    frame: FrameType | None = sys._getframe(2)
    fallback = None
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in packages:
            return frame
        if package != "torch":
            fallback = fallback or frame
        frame = frame.f_back
    return fallback or sys._getframe(2)


class OperatorProfiler(TorchDispatchMode):
    def __init__(self, number: int, device: str | None, callers: tuple[str, ...]) -> None:
        super().__init__()
        self.number, self.device, self.callers = number, device, callers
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
        caller = _caller(self.callers)
        name, function = str(func.overloadpacket), qualified_name(caller.f_code)
        file, line = caller.f_code.co_filename, caller.f_lineno
        key = f"{function}:{name}:{line}"
        if key not in self.rows:
            self.rows[key] = Row(
                name, function, relative(file), line, source=source_line(file, line)
            )
        row = self.rows[key]
        if self.device:
            with record_function(key):
                result = func(*args, **(kwargs or {}))
        else:
            started = time.perf_counter()
            result = func(*args, **(kwargs or {}))
            row.own += (time.perf_counter() - started) / self.number
        row.calls += 1 / self.number
        row.bytes += _allocated((args, kwargs), result) / self.number
        return result


def _describe(argument: Any) -> object:
    if isinstance(argument, torch.Tensor):
        dense = type(argument) in _PLAIN and argument.layout is torch.strided
        layout = (tuple(argument.shape), argument.stride()) if dense else None
        return layout, str(argument.dtype), argument.requires_grad
    if isinstance(argument, list | tuple):
        return [_describe(part) for part in argument if isinstance(part, torch.Tensor)]
    return None


class _ByShape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: dict[str, tuple[int, float]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        started = time.perf_counter()
        result = func(*args, **(kwargs or {}))
        took, shapes = time.perf_counter() - started, _describe([result]) or _describe(result)
        key = short(str(func), list(map(_describe, args)), shapes)
        count, seconds = self.found.get(key, (0, 0))
        self.found[key] = count + 1, (count * seconds + took) / (count + 1)
        return result


def by_shape(call: Callable[[], object]) -> dict[str, tuple[int, float]]:
    """For each operator and layout of its tensors: how often it runs, and its mean seconds."""
    mode = _ByShape()
    with mode:
        call()
    return mode.found


class AllocationProfiler(TorchDispatchMode):
    def __init__(self, outermost: CodeType) -> None:
        """Stacks start below the function `outermost`."""
        super().__init__()
        self.outermost = outermost
        self.stacks: Stacks = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        with torch.compiler.set_stance("force_eager"), self:
            yield

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if size := _allocated((args, kwargs), result):
            name = str(func.overloadpacket)
            rows, frame = [Row(name, name)], sys._getframe(1)
            while frame.f_back and frame.f_code is not self.outermost:
                if not (row := Row.of(frame.f_code)).file.startswith(_AROUND_DISPATCH):
                    rows.append(row)
                frame = frame.f_back
            stack: tuple[str, ...] = ()
            for row in reversed(rows):
                stack += (row.key,)
                self.stacks.setdefault(stack, row)
            self.stacks[stack].own += size
        return result
