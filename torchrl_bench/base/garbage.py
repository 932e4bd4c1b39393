"""Settings of the garbage collector, for the tool's own process."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_rarely() -> None:
    """Raises the threshold for a collection.

    The tool keeps most of what it loads, and default collections would take a fifth of its time.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Python collects several times as it exits, and skips frozen objects.
    atexit.register(gc.freeze)
