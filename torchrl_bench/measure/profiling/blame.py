"""Divides the growth of a call's time among source lines, each including what it calls.

Every second is charged to one line, so the lines add up. That is the nearest new line on the call
stack, or else the nearest line of an edited function, of TorchRL, or of any code. A line that is
charged too little to report passes its time to the next line in that order.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...repo.edits import Edits
from ...worker.profiling.line_times import Trace
from ...worker.profiling.rows import Profile, Row, Stacks
from . import matching
from .causes import SHOWN, Growth, changed_lines, differs, is_marked

Traces = Sequence[tuple[Trace, Trace]]
"""The faster and the slower side's trace, for each block of calls."""

_LEAST_SHARE = 0.05
"""A line is reported only if it holds this share of the growth."""
_NOISE = 0.03
"""Two processes differ by this share of a line's time for no reason."""
_NOISE_UNEDITED = 0.2
"""An unedited line must grow by this share of its time, unless it holds much of the growth."""
_MANY_LINES = 200
_LEAST_SPEED = 0.05
_DEEPEST = 150


@dataclass
class _Node:
    """One line on one call stack. Each list has an entry for either side."""

    caller: int
    key: str
    place: Row
    blocks: list[list[float]]
    runs: list[float] = field(default_factory=lambda: [0, 0])
    seconds: list[float] = field(default_factory=lambda: [0, 0])
    growth: float = 0


def python_speed(traces: Traces, untraced: Sequence[tuple[float, float]]) -> float:
    """The factor that scales traced Python time so that the traces match the untraced calls."""
    factors = [
        (seconds - sum(step.native for step in trace)) / python
        for pair, times in zip(traces, untraced, strict=False)
        for trace, seconds in zip(pair, times, strict=True)
        if (python := sum(step.python for step in trace))
    ]
    return min(1, max(_LEAST_SPEED, statistics.median(factors or [1])))


def _drift(nodes: list[_Node], block: int) -> float:
    """How much slower the machine was on the slower side's turn, by the typical line."""
    pairs = ((node.blocks[0][block], node.blocks[1][block]) for node in nodes)
    ratios = [after / before for before, after in pairs if before and after]
    return statistics.median(ratios) if len(ratios) >= _MANY_LINES else 1


@dataclass
class _Bill:
    line: int
    """The index of the node, among this line's, with the most growth."""
    growth: float = 0
    before: float = 0
    runs: float = 0
    more_runs: float = 0
    """How many lines ran under it on the faster side, and how many more on the slower."""

    def add(self, growth: float, before: float, runs: float, more_runs: float) -> None:
        self.growth, self.before = self.growth + growth, self.before + before
        self.runs, self.more_runs = self.runs + runs, self.more_runs + more_runs


def _bills(nodes: list[_Node], ranks: list[int], passed: set[str]) -> dict[str, _Bill]:
    """The growth charged to each line. A line in `passed` leaves its part to a calling line."""
    payers, by_node = {-1: -1}, dict[int, _Bill]()
    for index, node in enumerate(nodes):
        payer = payers[node.caller]
        if node.key not in passed and (payer < 0 or ranks[index] >= ranks[payer]):
            payer = index
        payers[index] = payer
        if payer >= 0:
            bill = by_node.setdefault(payer, _Bill(payer))
            bill.add(node.growth, node.seconds[0], node.runs[0], node.runs[1] - node.runs[0])
    found: dict[str, _Bill] = {}
    for part in sorted(by_node.values(), key=lambda bill: -bill.growth):
        bill = found.setdefault(nodes[part.line].key, _Bill(part.line))
        bill.add(part.growth, part.before, part.runs, part.more_runs)
    return found


class Comparison:
    """Both sides' traces as one tree."""

    def __init__(self, traces: Traces, edits: Edits, speed: float = 1) -> None:
        self._edits = edits
        self._changed = changed_lines(edits)
        self._before = defaultdict[str, dict[int, Row]](dict)
        """The faster side's functions by checksum, since two may have one name."""
        self._calls = defaultdict[str, list[float]](lambda: [0, 0])
        self._nodes = self._merged(traces, speed)
        self._net_moved_work()

    @property
    def places(self) -> list[Row]:
        """The lines that the slower side ran."""
        return [node.place for node in self._nodes if node.runs[1]]

    def _merged(self, traces: Traces, speed: float) -> list[_Node]:
        places = [{id(s.place): s.place for pair in traces for s in pair[side]} for side in (0, 1)]
        for row in (row for row in places[0].values() if row.checksum):
            self._before[row.key][row.checksum] = row
        keys = self._keys(*places)
        nodes, found = list[_Node](), dict[tuple[int, str], int]()
        for block, pair in enumerate(traces):
            for side, trace in enumerate(pair):
                merged, key_of = list[int](), keys[side]
                for caller, place, native, python, runs, _, calls in trace:
                    path = merged[caller] if caller >= 0 else -1, key_of[id(place)]
                    if path not in found:
                        found[path] = len(nodes)
                        nodes.append(_Node(*path, place, [[0] * len(traces) for _ in pair]))
                    merged.append(found[path])
                    node = nodes[found[path]]
                    node.place = place if side or not node.runs[1] else node.place
                    node.blocks[side][block] += native + speed * python
                    node.runs[side] += runs / len(traces)
                    if calls:
                        self._calls[place.key][side] += calls / len(traces)
        drifts = [_drift(nodes, block) for block in range(len(traces))]
        for node in nodes:
            node.blocks[0] = [own * by for own, by in zip(node.blocks[0], drifts, strict=True)]
            node.seconds = [statistics.median(blocks) for blocks in node.blocks]
            node.growth = statistics.median(b - a for a, b in zip(*node.blocks, strict=True))
        return nodes

    def _keys(self, before: dict[int, Row], after: dict[int, Row]) -> list[dict[int, str]]:
        """Each line's key, by side. An edited or moved line has the slower side's key on both."""
        old, new = ({n: f"{r.key}:{r.source}" for n, r in rows.items()} for rows in (before, after))
        # A new line may have the text of an old one in its function.
        kept = {new[n] for n, row in after.items() if not self._is_changed(row)}
        new |= {n: f"{new[n]}+" for n, r in after.items() if new[n] in kept and self._is_changed(r)}
        edited = {row.key for row in after.values() if self._is_touched(row)}
        gone = {row.key for row in before.values()} - {row.key for row in after.values()}
        was: Profile = {old[n]: row for n, row in before.items() if row.key in edited | gone}
        now: Profile = {new[n]: row for n, row in after.items() if row.key in edited}
        renamed = {key: to for key, to, _ in matching.moves(was, now)}
        return [{n: renamed.get(key, key) for n, key in old.items()}, new]

    def _is_changed(self, place: Row) -> bool:
        return (place.file, place.line) in self._changed

    def _is_touched(self, place: Row) -> bool:
        versions = self._before[place.key]
        before = versions.get(place.checksum) or next(iter(versions.values()), Row())
        return differs(before, place, self._edits)

    def _net_moved_work(self) -> None:
        """Cancels the growth of lines that only moved: less on one call stack, more on another."""
        by_line = defaultdict(list)
        for node in self._nodes:
            if round(node.runs[1] - node.runs[0], 6):
                by_line[node.key].append(node)
        for nodes in by_line.values():
            more = [node for node in nodes if node.runs[1] > node.runs[0] and node.growth > 0]
            fewer = [node for node in nodes if node.runs[1] < node.runs[0] and node.growth < 0]
            gained, lost = (abs(sum(node.growth for node in group)) for group in (more, fewer))
            for group, total in (more, gained), (fewer, lost):
                for node in group:
                    node.growth *= 1 - min(gained, lost) / total

    def lines(self, change: float = 0) -> tuple[Growth, ...]:
        """The lines that grew, largest first. `change` is the measured growth in seconds, or 0."""
        whole = change or sum(node.growth for node in self._nodes)
        least = _LEAST_SHARE * max(whole, _NOISE * sum(node.seconds[0] for node in self._nodes))
        nodes, old = self._folded(least), {node.key for node in self._nodes if node.runs[0]}
        ranks = [self._rank(node.place, node.key not in old) for node in nodes]
        passed = set[str]()
        while True:
            bills = _bills(nodes, ranks, passed)
            small = [key for key, bill in bills.items() if abs(bill.growth) < least]
            if not small:
                break
            # Drop one line at a time, callees first, since its caller may then have enough growth.
            passed.add(max(small, key=lambda key: bills[key].line))
        grown = [bill for bill in bills.values() if bill.growth > _NOISE * bill.before]
        # Counts are exact and times are not. So a line that does the same work as before gets
        # only what the others leave of the measured change.
        alike = [
            bill
            for bill in grown
            if bill.more_runs <= _NOISE * bill.runs and not self._is_edit(nodes[bill.line].place)
        ]
        doubtful = sum(bill.growth for bill in alike)
        left = max(0, change - sum(bill.growth for bill in grown) + doubtful)
        for bill in alike if change else ():
            bill.growth *= min(1, left / doubtful)
        whole = change or max([whole, *(bill.growth for bill in grown)])
        found = []
        for bill in sorted(grown, key=lambda bill: -bill.growth):
            is_likely = bill not in alike or bill.growth > whole / 3
            if bill.growth > max(
                _LEAST_SHARE * whole, 0 if is_likely else _NOISE_UNEDITED * bill.before
            ):
                found.append(self._growth(nodes[bill.line].place, bill.growth))
        return tuple(found[:SHOWN])

    def _is_edit(self, row: Row) -> bool:
        return self._is_touched(row) and is_marked(row, self._changed)

    def _growth(self, row: Row, seconds: float) -> Growth:
        before, after = (round(calls, 6) for calls in self._calls[row.key])
        figures = seconds, before, after, self._is_edit(row)
        return Growth(row.name, row.file, row.line, *figures, 0, row.function, row.source)

    def _rank(self, place: Row, is_new: bool) -> int:
        if self._is_touched(place):
            return 3 if is_new and self._is_changed(place) else 2
        return place.file.startswith("torchrl/")

    def _folded(self, least: float) -> list[_Node]:
        """The nodes of lines that grew or shrank by `least` or more. Smaller ones are folded in."""
        under, of_line = [node.growth for node in self._nodes], defaultdict[str, float](float)
        for index, node in reversed([*enumerate(self._nodes)]):
            of_line[node.key] += under[index]
            if node.caller >= 0:
                under[node.caller] += under[index]
        kept, heirs = list[_Node](), {-1: -1}
        for index, node in enumerate(self._nodes):
            heirs[index] = heir = heirs[node.caller]
            if abs(of_line[node.key]) >= least:
                heirs[index] = len(kept)
                kept.append(replace(node, caller=heir, seconds=[*node.seconds], runs=[*node.runs]))
            elif heir >= 0:
                kept[heir].growth += node.growth
                for side in 0, 1:
                    kept[heir].seconds[side] += node.seconds[side]
                    kept[heir].runs[side] += node.runs[side]
        return kept

    def stacks(self) -> tuple[Stacks, Stacks]:
        """Each side's own times by call stack, for a flame graph."""
        found, paths = (Stacks(), Stacks()), list[tuple[str, ...]]()
        for node in self._nodes:
            above = paths[node.caller] if node.caller >= 0 else ()
            is_inner = above[-1:] == (node.place.key,) or len(above) >= _DEEPEST
            paths.append(above if is_inner else (*above, node.place.key))
            for stacks, seconds in zip(found, node.seconds, strict=True):
                if paths[-1] not in stacks:
                    stacks[paths[-1]] = replace(node.place, own=0)
                stacks[paths[-1]].own += seconds
        return found
