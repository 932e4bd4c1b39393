"""The memory behind tensors and arrays. The tool's worker/support/ has a link to this file."""

import functools
import gc
import sys
from collections.abc import Iterable, Iterator
from typing import Any

Span = tuple[str, int, int]
"""A device, an address and a number of bytes."""
_OF_SPARSE = ("_indices", "_values", "crow_indices", "col_indices", "ccol_indices", "row_indices")


def spans(value: Any) -> Iterator[Span]:
    """The memory of a storage, or of a tensor and its gradient. Other objects have none."""
    torch = sys.modules["torch"]
    if issubclass(type(value), torch.Tensor):
        if value.is_leaf and value.grad is not None:
            yield from spans(value.grad)
        try:
            yield from spans(value.untyped_storage())
        except (RuntimeError, ValueError):
            # It is sparse, or it wraps tensors that are objects of their own.
            for part in _parts(value):
                yield from spans(part)
    elif type(value) is getattr(torch, "UntypedStorage", None) and value.data_ptr():
        yield value.device.type, value.data_ptr(), value.nbytes()


def _parts(tensor: Any) -> Iterator[Any]:
    for name in (*_OF_SPARSE, "values") if "sparse" in str(tensor.layout) else ():
        try:
            yield getattr(tensor.detach(), name)()
        except RuntimeError:
            continue


def saved_for_backward(tensors: Iterable[Any]) -> Iterator[Any]:
    """What their graphs hold, which need not have a Python object."""
    pending, seen = [tensor.grad_fn for tensor in tensors], {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += (following for following, _ in node.next_functions)
            for name in _saved_names(node.__class__):
                try:
                    saved = getattr(node, name)
                except RuntimeError:
                    # A backward pass has freed it.
                    continue
                for one in saved if isinstance(saved, tuple) else [saved]:
                    yield getattr(one, "data", None)


@functools.cache
def _saved_names(kind: type) -> list[str]:
    """The raw ones, since unpacking would run hooks."""
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]


def of_all_cpu_tensors() -> int:
    """The bytes behind those that Python can reach, and that were made since `gc.freeze`."""
    torch = sys.modules["torch"]
    kinds = torch.Tensor, torch.UntypedStorage
    held = [value for value in gc.get_objects() if issubclass(type(value), kinds)]
    held += saved_for_backward([value for value in held if isinstance(value, torch.Tensor)])
    return total(span for value in held for span in spans(value) if span[0] == "cpu")


def total(found: Iterable[Span]) -> int:
    """What several spans cover counts once."""
    size, reached = 0, dict[str, int]()
    for device, start, length in sorted(found):
        covered = max(start, reached.get(device, 0))
        reached[device] = max(covered, start + length)
        size += reached[device] - covered
    return size
