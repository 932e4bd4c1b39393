"""The meter of meter.py, for the suite's cases."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import meter
from .skips import Skip


def require_support(*_: Any) -> None:
    if reason := meter.lack():
        raise Skip(reason)


@contextmanager
def metering() -> Iterator[meter.Meter]:
    require_support()
    with meter.returning_freed_blocks(), tempfile.TemporaryDirectory() as notes:
        yield meter.Meter(Path(notes))
