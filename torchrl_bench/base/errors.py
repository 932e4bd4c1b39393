"""Errors that a user can act on. Each message names the cause and the remedy."""

import difflib
import errno
import re
from collections.abc import Iterable

ERROR, INTERRUPTED = 2, 130
"""Exit codes."""
DISK_FULL = (
    "The disk is full. Free some space, for instance with `torchrl-bench clean`, and run the "
    "command again. TORCHRL_BENCH_CACHE and TMPDIR can name folders on another disk."
)
OUT_OF_SPACE = "No space left on device|Disk quota exceeded"


class BenchError(Exception):
    """An error that is shown to the user without a traceback."""


class BuildError(BenchError):
    """A commit cannot be built, through its own fault and not the machine's."""


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(typed, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def explain(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    # Matched by text: shutil.Error gathers several errors and has no errno.
    if re.search(OUT_OF_SPACE, str(error)):
        return DISK_FULL + f"\nIt could not hold {error.filename}." * bool(error.filename)
    if error.errno == errno.EFBIG:
        return f"{error.filename or 'A file'} would exceed the size limit. Raise `ulimit -f`."
    if error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}. Check that path and its permissions."
    return str(error)
