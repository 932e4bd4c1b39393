"""Saves the numbers in what a workload returns, for the gate to compare."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from . import paired_case


def _arrays(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    import torch

    if isinstance(value, torch.Tensor):
        plain = value.detach().cpu()
        yield ".".join(path), (plain.float() if plain.dtype == torch.bfloat16 else plain).numpy()
    elif isinstance(value, int | float | np.ndarray):
        yield ".".join(path), np.asarray(value)
    elif isinstance(value, list | tuple) or hasattr(value, "items"):
        for key, member in value.items() if hasattr(value, "items") else enumerate(value):
            yield from _arrays(member, (*path, str(key)))


def save(file: str) -> None:
    workload = paired_case.workload()
    returned = workload.outputs() if hasattr(workload, "outputs") else None
    np.savez(file, **dict(_arrays(returned, ("result",))))
