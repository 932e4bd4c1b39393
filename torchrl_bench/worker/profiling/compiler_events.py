"""Where and why torch.compile breaks a graph or compiles again, while a case is set up.

These are torch's internals. If they have moved, the report says so in place of the causes.
"""

import re
import sys
from traceback import FrameSummary
from typing import Any

from ..places import name_around, relative
from ..running import paired_case
from .rows import Profile, row_of_line


def _add(rows: Profile, reason: str, file: str, line: int, name: str) -> None:
    """Counts one event."""
    rows[row_of_line(rows, reason, name_around(file, line, name), file, line)].calls += 1


def _innermost(stack: list[FrameSummary]) -> FrameSummary:
    """The last frame of TorchRL, which its authors can change, or else the last of all."""
    ours = [frame for frame in stack if relative(frame.filename).startswith("torchrl/")]
    return (ours or stack)[-1]


def graph_breaks(suite: str, asv_id: str) -> Profile:
    """Each break that torch counts. A row's name is torch's reason."""
    from torch._dynamo.exc import Unsupported

    counted: dict[int, Any] = {}
    add, remove = Unsupported.add_to_stats, Unsupported.remove_from_stats

    def on_add(error: Any, *category: str) -> None:
        counted[id(error)] = error
        add(error, *category)

    def on_remove(error: Any) -> None:
        counted.pop(id(error), None)
        remove(error)

    Unsupported.add_to_stats, Unsupported.remove_from_stats = on_add, on_remove
    paired_case.setup(suite, asv_id, paired_case.Options())
    rows: Profile = {}
    for error in counted.values():
        if error.real_stack:
            frame, reason = _innermost(error.real_stack), error.msg.strip().splitlines()[0]
            _add(rows, reason, frame.filename, frame.lineno or 0, frame.name)
    return rows


def recompilations(suite: str, asv_id: str) -> Profile:
    """Each function that was compiled again. A row's name is the guard that failed."""
    paired_case.setup(suite, asv_id, paired_case.Options())
    rows: Profile = {}
    for code, failures in sys.modules["torch._dynamo.utils"].guard_failures.items():
        for failure in failures:
            # Strips the compilation's number before the guard, and the comment after it.
            guard = re.sub(r"^\d+/\d+: |\s+#.*", "", str(failure).strip().partition("\n")[0])
            _add(rows, guard, code.co_filename, code.co_firstlineno, code.co_name)
    return rows
