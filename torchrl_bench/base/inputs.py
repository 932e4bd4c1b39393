"""Factors and durations as people type them."""

import math
import re

from .errors import BenchError


def factor(text: str) -> float:
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError:
        number = math.nan
    value = 1 + number / 100 if text.strip().endswith("%") else number
    if not 1 < value < math.inf:
        guess = f"{1 + number:g}" if 0 < number < 1 else "1.05"
        raise BenchError(f"The factor must be a ratio above 1, such as {guess}. Got {text!r}.")
    return value


def seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(s|m|min|h)?", text.strip())
    if not match or not float(match[1]):
        raise BenchError(f"The budget must be a time such as 90, 90s, 10m or 1h. Got {text!r}.")
    return float(match[1]) * {"s": 1, "m": 60, "h": 3600}[(match[2] or "s")[0]]
