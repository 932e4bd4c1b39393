"""The phrases for a case's causes."""

from typing import NamedTuple, Protocol

from ..measure.profiling.causes import Causes, Growth
from ..measure.profiling.flame import Frame
from .amounts import amount


class Located(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def file(self) -> str: ...
    @property
    def line(self) -> int: ...


class Table(NamedTuple):
    kind: str
    title: str
    growths: tuple[Growth, ...]
    in_brief: int
    """How many rows the terminal shows."""


def tables(causes: Causes) -> list[Table]:
    timed = any(growth.seconds for growth in causes.functions)
    operators = "Operators, within the lines' time" if timed else "Operators"
    every = [
        Table("reason", "Graph breaks or recompilations", causes.compiler, 5),
        Table("module", "Modules", causes.modules, 3),
        Table("function", "Lines, with what they call" if timed else "Lines", causes.functions, 5),
        Table("operator", operators, causes.operators, 2),
        Table(
            "function", "Edited functions that ran in the set-up or in a worker", causes.set_up, 5
        ),
    ]
    return [table for table in every if table.growths]


def place(found: Located) -> str:
    return f"{found.file}:{found.line}"


def located(found: Located) -> str:
    return f"{found.name} at {place(found)}"


def called(operator: Located) -> str:
    """Words an operator as a call at its line, since a name such as `item` says little alone."""
    return f"the call of {operator.name}() at {place(operator)}"


def mark(growth: Growth) -> str:
    if not growth.touched:
        return ""
    return "in the diff" if growth.file.startswith("torchrl/") else "differs between the installs"


def change(growth: Growth) -> str:
    sizes = (growth.seconds, "seconds"), (growth.bytes, "bytes")
    parts = ["+" * (size > 0) + amount(size, unit) for size, unit in sizes if size]
    before, after = round(growth.base_calls, 1), round(growth.head_calls, 1)
    if before != after and not growth.function:
        parts.append("newly imported" if after else "no longer imported")
    elif before != after:
        parts.append(f"calls {before:g} → {after:g}")
    return ", ".join(parts) or ("in what it calls" if growth.head_calls else "edited")


def readout(frame: Frame) -> str:
    """Such as "Loss.forward at torchrl/a.py:10: 64% of the whole, adds 93% of the change"."""
    name = located(frame) if frame.file else frame.name
    changed = bool(frame.depth and round(frame.change, 2))
    return f"{name}: {frame.share:.0%} of the whole" + f", {effect(frame)}" * changed


def effect(frame: Frame) -> str:
    return f"{'adds' if frame.change > 0 else 'saves'} {abs(frame.change):.0%} of the change"


def in_brief(causes: Causes | None) -> str:
    if not causes:
        return ""
    lines = []
    for table in tables(causes):
        lines.append(f"{table.title}:")
        for growth in table.growths[: table.in_brief]:
            # torch's own names, such as aten.addmm, explain themselves.
            is_bare = table.kind == "operator" and "." not in growth.name
            where = called(growth) if is_bare else located(growth)
            lines.append(f"  {where}: {change(growth)}" + f" [{mark(growth)}]" * growth.touched)
            lines += [f"      {growth.source}"] * bool(growth.source)
    return "\n".join([*lines, causes.note]).strip()
