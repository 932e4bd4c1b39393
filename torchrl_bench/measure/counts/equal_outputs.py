"""Whether two runs of a workload computed the same."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.generic]
Outputs = Mapping[str, Array]

TOLERANCE = 1e-3
"""The tolerated difference, as a share of an array's largest magnitude. Far above rounding."""
_ROUNDING = 1e-5
_NEGLIGIBLE = 1e-3
_NAMED = 3


def _difference(base: Array, head: Array | None, tolerance: float) -> str | None:
    if head is None:
        return "is gone"
    if base.shape != head.shape:
        return f"has shape {head.shape}, was {base.shape}"
    if np.array_equal(base, head, equal_nan=True):
        return None
    wide = np.result_type(base, head, np.float64)
    before, after = base.astype(wide), head.astype(wide)
    finite = np.isfinite(before) & np.isfinite(after)
    if not np.array_equal(before[~finite], after[~finite], equal_nan=True):
        return "differs in values that are not finite"
    scale, gap = np.abs(before[finite]).max(), np.abs(after[finite] - before[finite]).max()
    allowed = tolerance * (scale + _NEGLIGIBLE) if base.dtype.kind in "fc" else 0
    return f"is off by up to {gap:.3g}, in values up to {scale:.3g}" if gap > allowed else None


def differences(base: Outputs, head: Outputs, tolerance: float = TOLERANCE) -> dict[str, str]:
    """How each output differs, by name. An output that only head has is no difference."""
    found = {name: _difference(base[name], head.get(name), tolerance) for name in base}
    return {name: how for name, how in found.items() if how}


def repeat(first: Outputs, second: Outputs) -> bool:
    """Whether two runs agree. Far stricter than `differences`, to catch slight randomness."""
    return not differences(first, second, _ROUNDING)


def describe(found: Mapping[str, str]) -> str:
    named = [f"{name} {how}" for name, how in list(found.items())[:_NAMED]]
    return "; ".join(named + [f"and {len(found) - _NAMED} more"] * (len(found) > _NAMED))
