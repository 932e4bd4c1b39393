"""Finds the places where a call makes the host wait for the GPU."""

import multiprocessing
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from types import FrameType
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


class _Tally:
    def __init__(self) -> None:
        self.calls: Counter[tuple[str, str, str, int]] = Counter()

    def note(self, name: str) -> None:
        frame = _caller()
        # Python 3.10 knows only the plain name.
        function = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        file = str(Path(frame.f_code.co_filename).absolute())
        self.calls[name, function, file, frame.f_lineno] += 1

    def sites(self) -> Sites:
        return [
            {"name": name, "function": function, "file": file, "line": line, "calls": calls}
            for (name, function, file, line), calls in self.calls.most_common()
        ]


def on_gpu(call: Callable[[], Any]) -> Sites:
    """The synchronisations that torch reports, and the explicit ones, which it does not."""
    tally, naming = _Tally(), pretend_gpu.NamingMode()
    explicit = {
        torch.cuda.synchronize.__code__: "cuda.synchronize",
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
        tally = _Tally()
        try:
            with pretend_gpu.pretend_gpu(tally.note, strict=True), prepared() as call:
                tally.calls.clear()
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
