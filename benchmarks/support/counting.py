"""Counts of the work in one call. Unlike times, they are the same in every process."""

import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any
from unittest import mock

from tensordict import MemoryMappedTensor
from torch.utils._python_dispatch import _disable_current_modes

from .dispatch import Observer, Operation


def python_calls(call: Callable[[], Any]) -> int:
    """Entries into Python functions. Builtins do not count."""
    count = 0

    def observe(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal count
        count += event == "call"

    sys.setprofile(observe)
    try:
        call()
    finally:
        sys.setprofile(None)
    return count


def _new_memmap(*args: Any, new: Any = MemoryMappedTensor.__new__, **options: Any) -> Any:
    """Makes a memory map outside dispatch modes, under which its class could not be set."""
    with _disable_current_modes():
        return new(*args, **options)


def memmaps_under_dispatch() -> Any:
    """A context in which memory maps can be made while a dispatch mode is on."""
    return mock.patch.object(MemoryMappedTensor, "__new__", _new_memmap)


class Operators:
    """Counts torch's operators, and the storage that they return and were not given."""

    def __init__(self) -> None:
        self.calls = self.allocated = self.peak = self._live = 0

    def watch(self, call: Callable[[], Any]) -> None:
        with memmaps_under_dispatch(), Observer(self._note):
            call()

    def _note(self, operation: Operation) -> None:
        self.calls += 1
        for storage in operation.new_storages():
            self.allocated += storage.nbytes()
            self._live += storage.nbytes()
            weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self._live)

    def _free(self, size: int) -> None:
        self._live -= size
