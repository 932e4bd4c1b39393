"""Finds the places where a call makes the host wait for the GPU."""

import functools
import multiprocessing
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import starmap
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from . import pretend_gpu
from .skips import Skip

Sites = list[dict[str, Any]]
_OBSERVERS = {"torch", "warnings", "_py_warnings", __name__, pretend_gpu.__name__}


def _caller() -> FrameType:
    """The nearest frame of TorchRL, or failing that the nearest outside torch."""
    outside = []
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        package = module.partition(".")[0]
        if package == "torchrl":
            return frame
        if not {module, package} & _OBSERVERS:
            outside.append(frame)
    return outside[0]


@functools.cache
def _positions(code: CodeType) -> list[object]:
    return list(code.co_positions()) if hasattr(code, "co_positions") else []


def _expression(code: CodeType, offset: int) -> object:
    """Its span in the source: from Python 3.11 on, one call can run at several offsets."""
    positions = _positions(code)
    return code.co_filename, code.co_firstlineno, positions[offset // 2] if positions else offset


class _Tally:
    def __init__(self, started: bool = True) -> None:
        self.started = started
        self.calls: list[tuple[str, CodeType, int, list[tuple[CodeType, int]]]] = []

    def note(self, name: str) -> None:
        if not self.started:
            return
        caller, frames = _caller(), traceback.walk_stack(sys._getframe())
        stack = [(frame.f_code, frame.f_lasti) for frame, _ in frames]
        self.calls.append((name, caller.f_code, caller.f_lineno, stack))

    def sites(self) -> Sites:
        """One for each call stack, so only a loop or a recursion has more than one call."""
        counted = Counter(
            (name, code, code.co_filename, line, frozenset(starmap(_expression, stack)))
            for name, code, line, stack in self.calls
        )
        return [
            {
                "name": name,
                # Python 3.10 knows only the plain name.
                "function": getattr(code, "co_qualname", code.co_name),
                "file": str(Path(file).absolute()),
                "line": line,
                "calls": calls,
            }
            for (name, code, file, line, _), calls in counted.most_common()
        ]


def on_gpu(call: Callable[[], Any]) -> Sites:
    """The synchronisations that torch reports, and the explicit ones, which it does not."""
    tally, naming = _Tally(), pretend_gpu.NamingMode()
    explicit = {
        torch.cuda.synchronize.__code__: "cuda.synchronize",
        torch.accelerator.synchronize.__code__: "cuda.synchronize",
        torch.cuda.Event.synchronize.__code__: "cuda.Event.synchronize",
    }

    def on_warning(message: Any, *_: Any, **__: Any) -> None:
        if "called a synchronizing" in str(message):
            tally.note(naming.running)

    def on_call(frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and frame.f_code in explicit:
            tally.note(explicit[frame.f_code])

    with warnings.catch_warnings(), torch.compiler.set_stance("force_eager"), naming:
        warnings.simplefilter("always")
        warnings.showwarning = on_warning
        torch.cuda.set_sync_debug_mode("warn")
        sys.setprofile(on_call)
        try:
            call()
        finally:
            sys.setprofile(None)
            torch.cuda.set_sync_debug_mode("default")
    return tally.sites()


def on_pretend_gpu(prepared: Callable[[], AbstractContextManager[Callable[[], Any]]]) -> Sites:
    """The synchronisations of the "cuda" call that `prepared` builds, counted in a fork.

    Raises Skip if the call does not run there, or mixes devices as a real GPU would refuse.
    """
    processes = multiprocessing.get_context("fork")
    receiver, sender = processes.Pipe(duplex=False)

    def count() -> None:
        tally = _Tally(started=False)
        try:
            with pretend_gpu.pretend_gpu(tally.note, strict=True), prepared() as call:
                tally.started = True
                call()
                sites = tally.sites()
            sender.send(sites)
        except Exception:
            sender.send(traceback.format_exc())

    child = processes.Process(target=count)
    with receiver:
        with sender:
            child.start()
        found: Sites | str = receiver.recv()
    child.join()
    if isinstance(found, str):
        raise Skip(f"the case does not run on the pretend GPU:\n{found}")
    return found
