"""Attributes torch's operators to the lines and call stacks that run them."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, FrameType
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, record_function

from ..graph_hash import short
from ..places import Functions, frame_in, is_harness, qualified_name
from ..support.dispatch import Observer, Operation
from .rows import Profile, Row, Stacks, function_name, row_of_line

_AROUND_DISPATCH = ("torch/_compile.py", "torch/_dynamo/")
_PLAIN = (torch.Tensor, torch.nn.Parameter)


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Enters the observer, and lets code make memory maps, which fails under a plain observer."""
    with ExitStack() as stack:
        if hasattr(sys.modules.get("tensordict"), "MemoryMappedTensor"):
            from ..support.counting import memmaps_under_dispatch

            stack.enter_context(memmaps_under_dispatch())
        with observer:
            yield


def _nearest(caller: FrameType, packages: tuple[str, ...]) -> FrameType:
    """The nearest frame of these packages, or failing that the nearest outside torch."""
    frame: FrameType | None = caller
    fallback = None
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in packages:
            return frame
        if package != "torch" and not is_harness(frame.f_code.co_filename):
            fallback = fallback or frame
        frame = frame.f_back
    return fallback or caller


@contextmanager
def by_line(
    rows: Profile,
    number: int,
    device: str | None,
    callers: tuple[str, ...],
    also: Callable[[Operation], None] = lambda _: None,
    edited: Functions = frozenset(),
) -> Iterator[None]:
    """Fills `rows` with per-call amounts. The block must make `number` calls."""

    spent = 0.0

    def key_of(operator: Any, caller: FrameType) -> str:
        frame = frame_in(edited, caller) or _nearest(caller, callers)
        name, function = str(operator.overloadpacket), function_name(qualified_name(frame.f_code))
        return row_of_line(rows, name, function, frame.f_code.co_filename, frame.f_lineno)

    def note(operation: Operation) -> None:
        row = rows[key_of(operation.operator, operation.caller)]
        row.own += spent / number
        row.calls += 1 / number
        row.bytes += operation.allocated_bytes() / number
        also(operation)

    class Timing(Observer):
        def run(self, operator: Any, args: Any, kwargs: Any, caller: FrameType) -> Any:
            """Measures CPU time, since a single call cannot average out other programs' load."""
            nonlocal spent
            began = time.thread_time()
            result = operator(*args, **kwargs)
            spent = time.thread_time() - began
            return result

    class Labelling(Observer):
        def run(self, operator: Any, args: Any, kwargs: Any, caller: FrameType) -> Any:
            with record_function(key_of(operator, caller)):
                return operator(*args, **kwargs)

    if not device:
        with torch.compiler.set_stance("force_eager"), observing(Timing(note)):
            yield
        return
    cuda = device == "cuda"
    on_device = profile(activities=[ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * cuda])
    with torch.compiler.set_stance("force_eager"), on_device as seen, observing(Labelling(note)):
        # Before CUDA 13.1, the profiler may lose one more of its first kernels in each session.
        for _ in range(64 * cuda):
            torch.cuda._sleep(1)
        yield
    for event in seen.events():
        # A label appears on the GPU's timeline too, where it spans the gaps between kernels.
        if event.name in rows and event.device_type == DeviceType.CPU:
            microseconds = kernel_microseconds(event) if cuda else event.cpu_time_total
            rows[event.name].own += microseconds / 1e6 / number


def kernel_microseconds(event: Any) -> float:
    """The time of an operator's kernels, each counted once.

    torch's own total counts them again under each CUPTI overhead record with the operator's id.
    """
    pending, by_id = [event], dict[int, float]()
    while pending:
        pending += (current := pending.pop()).cpu_children
        if current is event or "::" in current.name:
            by_id[current.id] = sum(kernel.duration for kernel in current.kernels)
    return sum(by_id.values())


def _describe(argument: Any) -> object:
    if isinstance(argument, torch.Tensor):
        dense = type(argument) in _PLAIN and argument.layout is torch.strided
        layout = (tuple(argument.shape), argument.stride()) if dense else None
        return layout, argument.dtype, argument.requires_grad
    if isinstance(argument, list | tuple):
        return tuple(_describe(part) for part in argument if isinstance(part, torch.Tensor))
    return None


def by_shape(call: Callable[[], object]) -> dict[str, int]:
    """For each operator and layout of its tensors: how often it runs."""
    found = Counter[tuple[object, ...]]()

    def note(operation: Operation) -> None:
        shapes = _describe([operation.result]) or _describe(operation.result)
        found[operation.operator, tuple(map(_describe, operation.args)), shapes] += 1

    with observing(Observer(note)):
        call()
    return {short(repr(key)): count for key, count in found.items()}


@contextmanager
def by_stack(stacks: Stacks, outermost: CodeType) -> Iterator[None]:
    """Fills `stacks` with the bytes that each call stack allocates, starting below `outermost`."""

    def note(operation: Operation) -> None:
        if not (size := operation.allocated_bytes()):
            return
        name = str(operation.operator.overloadpacket)
        rows, frame = [Row(name, name)], operation.caller
        while frame.f_back and frame.f_code is not outermost:
            if not (row := Row.of(frame.f_code)).file.startswith(_AROUND_DISPATCH):
                rows.append(row)
            frame = frame.f_back
        stack: tuple[str, ...] = ()
        for row in reversed(rows):
            stack += (row.key,)
            stacks.setdefault(stack, row)
        stacks[stack].own += size

    with torch.compiler.set_stance("force_eager"), observing(Observer(note)):
        yield
