"""Chooses a few cases and axes to check for growth, preferring those that the change dominates."""

import ast
import math
from collections.abc import Hashable, Mapping

from ...repo import outline
from ...repo.edits import Line, LineKind
from ...repo.outline import Function
from ...suite.catalog import Case
from ..tracing.reach import Change, Reach
from .ladder import Ladder

_MOST_LADDERS = 8
"""The limit is exceeded only to cover changed lines that no chosen case runs."""
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


def can_grow(case: Case) -> bool:
    return case.measure == "time" and not (case.compiles or case.size) and bool(_ladders(case))


def _ladders(case: Case) -> list[Ladder]:
    return [Ladder(case, (axis,)) for axis in case.axes if axis.real > axis.own]


def every(reached: Mapping[Case, Reach]) -> list[Ladder]:
    return [
        one for case, r in reached.items() if can_grow(case) and r.runs for one in _ladders(case)
    ]


def few(reached: Mapping[Case, Reach], change: Change) -> list[Ladder]:
    """Covers each changed line with all axes of one case, and then with other cases' axes."""
    usable = {case: reach for case, reach in reached.items() if can_grow(case) and reach.runs}
    unrun = change.edits.lines.difference(*(reach.lines for reach in usable.values()))
    waiting = {line.function for line in unrun if _may_wait_for_a_size(line, change)}
    needs: dict[Case, set[Hashable]] = {}
    for case, reach in sorted(usable.items(), key=lambda item: item[0].name):
        entered = {function for function in waiting if reach.head and reach.head.ran(function)}
        lines = {line for line in reach.lines if line.kind is not LineKind.IMPORT}
        needs[case] = {*entered, *((line, line in reach.timed) for line in lines)}
    # A set-up need not be looked at for a line that a call runs.
    left = set[Hashable]().union(*needs.values())
    left -= {(line, False) for reach in usable.values() for line in reach.timed}
    worth = {case: _worth(case, reach) for case, reach in usable.items()}
    open_axes = {
        ladder: {(need, ladder.axes[0].name) for need in needs[case] & left}
        for case in needs
        for ladder in _ladders(case)
    }
    chosen: list[Ladder] = []

    def choose(ladder: Ladder) -> None:
        chosen.append(ladder)
        covered = open_axes.pop(ladder)
        for others in open_axes.values():
            others -= covered

    while left:
        best = max(needs, key=lambda case: len(left & needs[case]) * worth[case])
        left -= needs[best]
        for ladder in [ladder for ladder in open_axes if ladder.case == best]:
            choose(ladder)
    # Workers make each size cost seconds.
    while len(chosen) < _MOST_LADDERS and (
        useful := [one for one in open_axes if open_axes[one] and not one.case.needs_whole_machine]
    ):
        choose(max(useful, key=lambda ladder: len(open_axes[ladder]) * worth[ladder.case]))
    # A line in a `waiting` function may run only at a large size. Climbing to the cap takes
    # seconds, so only one case does it for each such function and axis.
    tried = set[tuple[Hashable, str]]()
    for ladder in sorted(chosen, key=lambda ladder: -worth[ladder.case]):
        new = {(function, ladder.axes[0].name) for function in needs[ladder.case] & waiting} - tried
        ladder.thorough = bool(new)
        tried |= new
    return chosen


def _worth(case: Case, reach: Reach) -> float:
    """The changed lines' share of the case, discounted by the case's cost."""
    set_up, call = reach.head.seconds if reach.head else (0, 0)
    cost = (0.2 + set_up + 3 * call) * (1000 if case.needs_whole_machine else 1)
    return (0.01 + reach.weight) / math.sqrt(cost)


def _may_wait_for_a_size(line: Line, change: Change) -> bool:
    """Whether a line that no case runs follows a test such as `len(data) > 1000`."""
    if line.raises or line.removed or line.kind is not LineKind.IN_FUNCTION:
        return False
    return any(first <= line.numbers[0] for first in _size_tests(line.function, change))


def _size_tests(function: Function, change: Change) -> list[int]:
    """The lines of the comparisons that can change with a size. One with 0, 1 or 2 cannot."""
    definition = outline.outline(change.head.sources[function[0]]).functions.get(function[1])
    return [
        node.lineno
        for root in (definition.nodes if definition else ())
        for branch in ast.walk(root)
        if isinstance(branch, ast.If | ast.IfExp | ast.While) and not _only_raises(branch)
        for node in ast.walk(branch.test)
        if isinstance(node, ast.Compare)
        and any(isinstance(operator, _ORDERINGS) for operator in node.ops)
        and not any(getattr(part, "value", None) in (0, 1, 2) for part in node.comparators)
    ]


def _only_raises(branch: ast.AST) -> bool:
    """Whether this is an `if` that begins by raising. Outlines drop `pass`, so it may be empty."""
    return isinstance(branch, ast.If) and any(isinstance(s, ast.Raise) for s in branch.body[:1])
