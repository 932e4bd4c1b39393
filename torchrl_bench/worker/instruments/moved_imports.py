"""Times the imports that one side makes in a case, and the other side made before the case.

An import that moves into a constructor costs a program no more than before, so it is left out.
"""

import sys
import threading
from collections.abc import Set
from typing import Any

from .clock import Stopwatch

_seconds = 0.0
_machinery: Any = sys.modules["_frozen_importlib"]
_load = _machinery._find_and_load


def watch(modules: Set[str], discount_waiting: bool) -> None:
    """`modules` are those that only one side has imported so far."""

    def timed(name: str, *arguments: Any) -> Any:
        global _seconds
        is_timed = threading.current_thread() is threading.main_thread()
        if name not in modules or name in sys.modules or not is_timed:
            return _load(name, *arguments)
        before, loaded = _seconds, list[Any]()
        stopwatch = Stopwatch(discount_waiting)
        reading = stopwatch.time(lambda: lambda: loaded.append(_load(name, *arguments)), 1)
        # The reading includes the imports within this one.
        _seconds = before + reading.seconds
        return loaded[0]

    # Both the import statement and importlib look this function up for each new module.
    if modules:
        _machinery._find_and_load = timed


def take() -> float:
    """The seconds that such imports took since the last call."""
    global _seconds
    taken, _seconds = _seconds, 0
    return taken
