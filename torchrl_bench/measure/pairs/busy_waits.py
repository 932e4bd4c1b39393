"""Finds calls that spin until a deadline.

On a shared core, a busy wait gets less CPU time and would look too cheap. So the sides of such a
case take turns instead. The stopwatch allows for other programs on that core.
"""

import ast
import re

from ...repo.edits import Edits
from ...repo.effects import declarations
from ...repo.outline import Sources, outline
from ...worker.running import paired_case
from ..sides.process_pair import ProcessPair

_CLOCK = re.compile(r"\b(perf_counter|monotonic|time|now)(_ns)?$")
_BLOCKING = re.compile(r"(\b|_)(sleep|poll|wait|get|recv|join|select|acquire)(_bytes|_for)?$")


def in_a_call(both: ProcessPair) -> bool:
    """Whether the sides read the clock unequally often, which means a busy wait or a new timer."""
    return len(set(both.in_turn(paired_case.clock_readings).values())) > 1


def in_edits(edits: Edits, head: Sources) -> bool:
    """Whether edited code has a busy wait, even in a worker, script, import or rare branch."""
    roots: list[ast.AST] = [
        node for file, name in edits.functions for node in outline(head[file]).functions[name].nodes
    ]
    for file in {line.function[0] for line in edits.other_lines} & head.keys():
        if file.endswith(".py"):
            roots += (declared.statement.node for declared in declarations(outline(head[file])))
    return any(_spins(node) for root in roots for node in ast.walk(root))


def _spins(loop: ast.AST) -> bool:
    """Whether a `while` loop reads the clock, and neither blocks nor raises as on a timeout."""
    parts = list(ast.walk(loop)) if isinstance(loop, ast.While) else []
    called = [ast.unparse(part.func) for part in parts if isinstance(part, ast.Call)]
    waits = any(map(_BLOCKING.search, called)) or any(isinstance(p, ast.Raise) for p in parts)
    return any(map(_CLOCK.search, called)) and not waits
