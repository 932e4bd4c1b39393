"""Observes torch's operators. The tool's worker/support/ has a link to this file."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_NO_TREES = {int, float, bool, str, slice, type(None), type(...), torch.dtype, torch.device}


def tensors_in(*trees: Any) -> list[Any]:
    """The tensors among the `tree_leaves`, which is several times slower on plain arguments."""
    found = []
    for tree in trees:
        if (kind := type(tree)) in _NO_TREES:
            continue
        if isinstance(tree, torch.Tensor):
            found.append(tree)
        elif kind is tuple or kind is list:
            found += tensors_in(*tree)
        elif kind is dict:
            found += tensors_in(*tree.values())
        else:
            found += [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
    return found


def _storages(*trees: Any) -> dict[int, Any]:
    found = {}
    for tensor in tensors_in(*trees):
        if tensor.layout is torch.strided and not tensor.is_meta:
            storage = tensor.untyped_storage()
            found[storage._cdata] = storage
    return found


class Operation(NamedTuple):
    """One finished call of an operator."""

    operator: Any
    args: Any
    kwargs: Any
    result: Any
    caller: FrameType

    def new_storages(self) -> list[Any]:
        """Those that it returned and was not given."""
        # `torch.tensor` and its kin allocate first, and show the result to this operator.
        is_fresh = self.operator is torch.ops.aten.lift_fresh.default
        given = {} if is_fresh else _storages(*self.args, *(self.kwargs or {}).values())
        return [storage for key, storage in _storages(self.result).items() if key not in given]

    def allocated_bytes(self) -> int:
        return sum(storage.nbytes() for storage in self.new_storages())


class Observer(TorchDispatchMode):
    """A context that gives each operation to `note`."""

    def __init__(self, note: Callable[[Operation], object]) -> None:
        super().__init__()
        self._note = note

    def run(self, operator: Any, args: Any, kwargs: Any, caller: FrameType) -> Any:
        return operator(*args, **kwargs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        caller = sys._getframe(1)
        result = self.run(func, args, kwargs or {}, caller)
        self._note(Operation(func, args, kwargs, result, caller))
        return result
