"""A differential flame graph, from both sides' amounts by call stack."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...worker.profiling.rows import Row, Stacks

MOST_FRAMES = 80
_NARROWEST = 0.01
_WRAPPER_SHARE = 0.1
_Stack = tuple[str, ...]


@dataclass(frozen=True)
class Frame:
    """A function on one call stack of the slower side. Its figures include its callees."""

    name: str
    file: str
    line: int
    depth: int
    start: float
    """The position of its left edge, from 0 to 1."""
    share: float
    """Its share of the call, from 0 to 1."""
    change: float
    """Its share of the change, from -1 to 1. Positive where head takes more."""


@dataclass
class _Node:
    row: Row
    amount: float = 0
    growth: float = 0
    children: list["_Node"] = field(default_factory=list)


def _net_growths(growths: dict[_Stack, float]) -> dict[_Stack, float]:
    """Shares each function's net growth among the stacks that grew in its direction.

    Otherwise all that runs below a new or renamed function would look new.
    """
    by_function = defaultdict(list)
    for stack in growths:
        by_function[stack[-1]].append(stack)
    net = dict.fromkeys(growths, 0.0)
    for stacks in by_function.values():
        total = sum(growths[stack] for stack in stacks)
        alike = [stack for stack in stacks if growths[stack] * total > 0]
        gross = sum(growths[stack] for stack in alike)
        net |= {stack: growths[stack] * total / gross for stack in alike}
    return net


def _tree(blocks: Sequence[tuple[Stacks, Stacks]]) -> dict[_Stack, _Node]:
    rows = {stack: row for side in (0, 1) for pair in blocks for stack, row in pair[side].items()}
    absent = Row()

    def own(stack: _Stack, side: int) -> float:
        return max(0, statistics.median(pair[side].get(stack, absent).own for pair in blocks))

    growths = _net_growths({stack: own(stack, 1) - own(stack, 0) for stack in rows})
    nodes = {stack: _Node(row, own(stack, 1), growths[stack]) for stack, row in rows.items()}
    nodes[()] = _Node(Row("all"))
    for stack in sorted(rows, key=len, reverse=True):
        node, parent = nodes[stack], nodes[stack[:-1]]
        parent.amount += node.amount
        parent.growth += node.growth
        parent.children.append(node)
    return nodes


def _only_wraps(node: _Node, callee: _Node, change: float) -> bool:
    """Whether a frame outside TorchRL adds too little to its callee to be worth a row."""
    return (
        not node.row.file.startswith("torchrl/")
        and node.amount - callee.amount < _WRAPPER_SHARE * node.amount
        and abs(node.growth - callee.growth) <= _WRAPPER_SHARE * change
    )


def between(blocks: Sequence[tuple[Stacks, Stacks]], detailed: bool = False) -> tuple[Frame, ...]:
    """The second side's frames, callers before callees, each with its change from the first side.

    A `detailed` graph has a page to itself, so it keeps wrappers and has more frames.
    """
    nodes = _tree(blocks)
    whole, change = nodes[()].amount, max(abs(node.growth) for node in nodes.values())

    def frames(node: _Node, depth: int, start: float, least: float) -> Iterator[Frame]:
        def weight(child: _Node) -> float:
            """A small change must not be lost because its frame is narrow."""
            return max(child.amount / whole, child.growth / (change or 1) / 5)

        shown = sorted((c for c in node.children if weight(c) >= least), key=lambda c: -c.amount)
        if detailed or not (depth and len(shown) == 1 and _only_wraps(node, shown[0], change)):
            figures = start, node.amount / whole, node.growth / (change or 1)
            place = node.row.name, node.row.file, node.row.line
            yield Frame(*place, depth, *(round(figure, 4) for figure in figures))
            depth += 1
        for child in shown:
            yield from frames(child, depth, start, least)
            start += child.amount / whole

    least, most = _NARROWEST, MOST_FRAMES * (8 if detailed else 1)
    while whole and len(found := tuple(frames(nodes[()], 0, 0, least))) > most:
        least *= 1.25
    return found if whole else ()
