"""Times and traces the import of TorchRL in forks of a process that has imported only torch.

The benchmark itself starts an interpreter for each figure. Most of that time goes to torch and to
tensordict, which are usually the same on both sides. So tensordict's import is timed once for both,
and its seconds are added to those of TorchRL's own.
"""

import ast
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from ...process.processes import Process, ProcessFailure
from ...suite.catalog import Case
from ...worker import import_times
from ...worker.tracing.recording import Request, Trace
from .process_pair import ProcessPair, Side, Sides

_PAIRS_FOR_A_STEM = 4
"""tensordict's import is timed again after this many pairs, since its noise scales their ratios."""


def lead_in(source: bytes) -> list[str] | None:
    """The statements of TorchRL's `__init__.py` that come before its import of tensordict.

    Returns None unless the file imports tensordict unconditionally, before any module of TorchRL.
    """
    before: list[str] = []
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(source).body:
            if "torchrl" in _packages(ast.walk(statement)):
                break
            if "tensordict" in _packages([statement]):
                return before
            before.append(ast.dump(statement))
    return None


def _packages(nodes: Iterable[ast.AST]) -> set[str]:
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append("torchrl" if node.level else node.module or "")
    return {name.partition(".")[0] for name in names}


def parents(sides: Sides) -> dict[Side, Process]:
    """The process that each side's import forks from, with tensordict if that hides no difference.

    The result is empty outside the lanes, or if such a process has died.
    """
    bares = {side: launcher.bare for side, launcher in sides.items() if launcher.bare}
    if not bares:
        return {}
    subjects, bare = [launcher.subject for launcher in sides.values()], bares[Side.HEAD]
    first, *others = (lead_in(Path(s.path, "torchrl/__init__.py").read_bytes()) for s in subjects)
    with suppress(ProcessFailure):
        if first is None or any(other != first for other in others):
            bare.stem.close()
        elif (stem := bare.stem.parent(bare.process, subjects)) is not bare.process:
            return dict.fromkeys(sides, stem)
        for each in bares.values():
            each.process.call(os.getpid)
        return {side: each.process for side, each in bares.items()}
    return {}


def is_forked(case: Case) -> bool:
    return case.kind.times_the_import and not case.rival


def values(both: ProcessPair, sides: Sides) -> dict[Side, float] | None:
    """Each side's seconds, or None if the case must take its figure by itself.

    The case is set up in `both`, whose processes this replaces.
    """
    bare, suite = sides[Side.HEAD].bare, str(sides[Side.HEAD].host.suite)
    # The bias of a bare process cancels only if both sides fork from it.
    is_shared = all(launcher.bare is bare for launcher in sides.values())
    if not (is_forked(both.case) and bare and is_shared and (forked_from := parents(sides))):
        return None
    listed = both.in_turn(import_times.modules_of, suite, both.case.asv_id)
    both.in_turn(import_times.renew_bytecode)
    with ExitStack() as stack:
        for side in list(both.workers):
            try:
                both.workers[side] = stack.enter_context(forked_from[side].fork())
            except ProcessFailure as failure:
                both.errors[side] = str(failure)
                del both.workers[side]
        imports = {f.pid: (str(sides[s].subject.path), listed[s]) for s, f in both.workers.items()}
        # Run at once on one core, both sides see the same drift in the machine's speed.
        own = (both.in_turn if both.spins else both.at_once)(import_times.seconds, imports)
    found = {side: bare.stem.seconds + seconds for side, seconds in own.items()}
    bare.pairs += 1
    # A commit paired with itself is measured for its absolute time, so each pair needs a new
    # sample.
    is_level = len({launcher.subject for launcher in sides.values()}) == 1
    if is_level or not bare.pairs % _PAIRS_FOR_A_STEM:
        bare.stem.close()
    return found


def trace(case: Case, sides: Sides, side: Side, request: Request) -> Trace | None:
    """Traces a forked import. None for other cases or on failure: the usual trace then says why."""
    if is_forked(case) and (forked_from := parents(sides)):
        with suppress(ProcessFailure):
            with sides[side].worker(cuda=False) as worker:
                modules = worker.call(import_times.modules_of, request.suite, request.asv_id)
            with forked_from[side].fork() as fork:
                return fork.call(import_times.trace, modules, request, timeout=case.timeout)
    return None
