"""Saves the numbers in what a workload returns, for the gate to compare."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..graph_hash import short
from . import paired_case

NOTHING = short([])
"""The digest of a result without numbers."""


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


def _returned() -> dict[str, Any]:
    workload = paired_case.workload()
    return dict(_arrays(workload.outputs() if hasattr(workload, "outputs") else None, ("result",)))


def save(file: str) -> None:
    np.savez(file, **_returned())


def digest() -> str:
    arrays = _returned().items()
    return short([(name, a.shape, a.dtype.str, zlib.crc32(a.tobytes())) for name, a in arrays])
