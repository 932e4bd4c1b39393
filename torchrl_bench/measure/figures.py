"""Takes figures that need no partner, such as counts, in one process."""

from collections.abc import Sequence
from typing import Any

from ..process.launcher import Launcher
from ..suite.catalog import Case


class Skipped(Exception):
    """Holds the reason."""


def take(launcher: Launcher, cases: Sequence[Case]) -> dict[Case, Any]:
    """`cases` are of one workload. Raises ProcessFailure or Skipped."""
    suite, ids = str(launcher.host.suite), [case.asv_id for case in cases]
    timeout = max(case.timeout for case in cases)
    with launcher.worker(cases[0].cuda) as worker:
        setup = ("inside.paired_case.setup", suite, ids[0], False, False)
        if reason := worker.call(*setup, timeout=timeout):
            raise Skipped(reason)
        values = worker.call("inside.paired_case.figures", suite, ids, timeout=timeout)
    return dict(zip(cases, values, strict=True))
