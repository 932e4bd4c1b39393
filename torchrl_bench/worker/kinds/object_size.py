"""Measures `mem_` benchmarks. asv's own figure is of a shallow copy, which leaves out tensors."""

import gc
import logging
import mmap
import re
import sys
from types import CodeType, FrameType, ModuleType
from typing import Any

from asv_runner.benchmarks import benchmark_types
from asv_runner.benchmarks._base import Benchmark

from ..support import storages

_SHARED = type, ModuleType, CodeType, FrameType, logging.Logger
"""Not counted: these belong to the whole program, and their references lead to all of it."""


def deep_size(root: object) -> int:
    """The bytes of an object and of all that it refers to. What is shared counts once."""
    torch, array = sys.modules["torch"], sys.modules["numpy"].ndarray
    storage = getattr(torch, "UntypedStorage", None)
    modules = [module for module in sys.modules.values() if type(module) is ModuleType]
    # The dict's values keep the objects alive, so that their ids are not reused.
    seen: dict[int, object] = {id(names): names for names in map(vars, modules)}
    pending: list[Any] = [root]
    size, spans = 0, list[storages.Span]()
    while pending:
        if id(value := pending.pop()) in seen or issubclass(kind := type(value), _SHARED):
            continue
        seen[id(value)] = value
        pending += gc.get_referents(value)
        spans += storages.spans(value)
        size += 0 if kind is storage else sys.getsizeof(value, 0)
        if issubclass(kind, array):
            pending += [value.base, *(value.flat if value.dtype == object else ())]
            if value.flags.owndata:
                # A tensor may share it.
                size -= value.nbytes
                spans.append(("cpu", value.ctypes.data, value.nbytes))
        elif issubclass(kind, torch.Tensor):
            pending += storages.saved_for_backward([value])
        elif kind is mmap.mmap and not value.closed:
            size += len(value)
        elif issubclass(kind, dict):
            # The collector does not list keys that are strings.
            pending += dict.keys(value)
        elif type(kind).__name__ == "pybind11_type":
            pending += _native_state(value)
    return size + storages.total(spans)


def _native_state(value: Any) -> list[object]:
    """The state that a C++ object exposes, such as a segment tree's or a scripted module's."""
    if type(value).__name__ == "ScriptModule":
        slots = sys.modules["torch"]._C
        kinds = slots.ParameterDict, slots.BufferDict, slots.ModuleDict
        return [kind(value).items() for kind in kinds]
    states = (vars(base).get("__getstate__") for base in type(value).__mro__[:-1])
    return [state(value) for state in states if state][:1]


class MemBenchmark(Benchmark):
    name_regex = re.compile("Mem[A-Z_].+|mem_.+")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.type, self.unit = "memory", "bytes"

    def run(self, *params: Any) -> int:
        return deep_size(self.func(*params))


# asv_runner takes the first type that matches a name, so this one replaces its own.
benchmark_types.insert(0, MemBenchmark)
