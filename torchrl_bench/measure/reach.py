"""Which timings run code that differs between two subjects."""

from contextlib import suppress
from importlib.metadata import distributions

from ..environments.builds import Subject
from ..process.launcher import Launcher
from ..process.processes import ProcessFailure
from ..repo import changes
from ..repo.changes import Changes
from ..suite.catalog import Case
from ..worker import tracing
from ..worker.tracing import Trace


def changes_between(base: Subject, head: Subject) -> Changes:
    if _dependencies(base) != _dependencies(head):
        return Changes(everything=True)
    return changes.between(base.path, head.path)


def _dependencies(subject: Subject) -> tuple[object, ...]:
    installed = {d.metadata["Name"]: d.version for d in distributions(path=[str(subject.path)])}
    return subject.runtime.python, subject.tensordict, installed | {"torchrl": ""}


def trace(case: Case, launcher: Launcher) -> Trace | None:
    """The code that a case runs. None for compiled code and spawned workers, which hide calls."""
    if case.compiles or (case.cuda and case.multiprocess):
        return None
    with suppress(ProcessFailure), launcher.worker(case.cuda) as worker:
        suite = str(launcher.host.suite)
        return worker.call(tracing.record, suite, case.asv_id, timeout=case.timeout)
    return None


def is_reached(found: Changes, traced: Trace | None) -> bool:
    return found.reach(*traced) if traced else bool(found)
