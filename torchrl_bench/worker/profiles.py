"""Per-call profiles of the case that paired_case has set up."""

import cProfile
import functools
import gc
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from . import paired_case

Rows = dict[str, dict[str, Any]]


@functools.cache
def _relative(file: str) -> str:
    """The path from its import root, which is the same on both sides."""
    roots = [root for root in sys.path if root and file.startswith(root + "/")]
    return file[len(max(roots, key=len)) + 1 :] if roots else Path(file).name


def _add(rows: Rows, key: str, place: dict[str, Any], number: int, **amounts: float) -> None:
    row = rows.setdefault(key, place)
    for name, amount in amounts.items():
        row[name] = row.get(name, 0) + amount / number


def _run(call: Callable[[], object], number: int, observer: Any) -> None:
    gc.disable()
    try:
        with observer:
            for _ in range(number):
                call()
    finally:
        gc.enable()


def functions(number: int) -> Rows:
    # Without builtins, time in C counts for the Python function that called it, which has a line.
    profiler = cProfile.Profile(builtins=False)
    _run(paired_case.next_call(), number, profiler)
    rows: Rows = {}
    for entry in profiler.getstats():
        code: Any = entry.code
        if code.co_filename == cProfile.__file__:
            continue
        file, name = _relative(code.co_filename), code.co_qualname
        place = {"name": name, "function": name, "file": file, "line": code.co_firstlineno}
        amounts = {"own": entry.inlinetime, "total": entry.totaltime, "calls": entry.callcount}
        # By package, not file: a function that only moved has not grown.
        package = "/".join(Path(file).parts[:-1][:2])
        _add(rows, f"{package if '.' in name else file}:{name}", place, number, **amounts)
    return rows


def _storages(tree: Any) -> dict[int, int]:
    tensors = [leaf for leaf in tree_leaves(tree) if type(leaf) in _PLAIN and not leaf.is_sparse]
    return {t.untyped_storage()._cdata: t.untyped_storage().nbytes() for t in tensors}


_PLAIN = (torch.Tensor, torch.nn.Parameter)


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


class _Operators(TorchDispatchMode):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
        self.rows: Rows = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        started = time.perf_counter()
        result = func(*args, **(kwargs or {}))
        own = time.perf_counter() - started
        inputs = _storages((args, kwargs))
        new = sum(size for storage, size in _storages(result).items() if storage not in inputs)
        caller = _caller()
        name, function = str(func.overloadpacket), caller.f_code.co_qualname
        file = _relative(caller.f_code.co_filename)
        place = {"name": name, "function": function, "file": file, "line": caller.f_lineno}
        _add(self.rows, f"{function}:{name}", place, self.number, own=own, calls=1, bytes=new)
        return result


def operators(number: int) -> Rows:
    """By operator and calling function. Compiled code runs eagerly under this."""
    mode = _Operators(number)
    with torch.compiler.set_stance("force_eager"):
        _run(paired_case.next_call(), number, mode)
    return mode.rows
