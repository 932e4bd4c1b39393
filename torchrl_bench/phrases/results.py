"""The phrases for one case's result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..measure.verdicts.tally import CaseResult, Count, HiddenCost
from ..stats.decision import Verdict
from .amounts import amount, count, figure, rounded_down

REMOVED = "Cases that head has removed, which does not block"
_LEAST = "at least "


class Change(NamedTuple):
    """Head over base, in words. Any part may be empty."""

    ratio: str
    interval: str
    figures: str

    def __str__(self) -> str:
        ratio = self.ratio + f" ({self.interval})" * bool(self.interval)
        return f"{ratio}  {self.figures}".strip()


def label(result: CaseResult) -> str:
    remarks = ["accepted"] * result.accepted + ["outputs differ"] * bool(result.outputs)
    return ", ".join([result.word, *remarks])


def bound(result: CaseResult) -> str:
    """The prefix "at least " or "at most " if one side is under the floor and counts as it."""
    if result.base is None or result.head is None or not result.case.floor:
        return ""
    return _bound(result.base, result.head, result.case.floor)


def _bound(base: float, head: float, floor: float) -> str:
    return _LEAST if base < floor < head else "at most " if head < floor < base else ""


def _number(ratio: float, bound: str = "") -> str:
    """Formats a ratio. Rounding neither raises a lower bound nor lowers an upper one."""
    if not math.isfinite(ratio):
        return ""
    if bound == _LEAST:
        return bound + rounded_down(ratio)
    ratio = math.ceil(1000 * ratio) / 1000 if bound else ratio
    return bound + (f"{ratio:.3f}" if ratio < 10 else f"{ratio:,.{int(ratio < 100)}f}")


def ratio(result: CaseResult) -> str:
    if result.interval:
        return _number(result.interval.ratio, bound(result))
    if result.verdict is Verdict.SLOWER and result.log_ratios and result.head is None:
        # Head was stopped.
        return _number(math.exp(min(result.log_ratios)), _LEAST)
    return ""


def interval(result: CaseResult) -> str:
    """The interval as text. It is empty for an exact count."""
    found = result.interval
    if not (found and found.low < found.high):
        return ""
    return f"{_number(found.low)} to {_number(found.high) or 'inf'}"


def change(result: CaseResult, cost: HiddenCost | None = None) -> Change:
    """The result's own figures, or those of the hidden cost that gave its verdict."""
    if not cost:
        return Change(ratio(result), interval(result), figures(result))
    times = _number(cost.ratio, _bound(cost.base, cost.head, cost.floor))
    return Change(times, "", _hidden_cost(cost))


def reason(result: CaseResult, factor: float) -> str:
    """Why the verdict is not the one that the ratio and the run's factor suggest."""
    case, found, base, head = result.case, result.interval, result.base, result.head
    if result.is_unsampled:
        return "The run ended before its first pair."
    if not found or base is None or head is None:
        return ""
    if result.verdict is Verdict.SLOWER and found.ratio <= factor and case.unit == "syncs":
        return "Each added synchronisation counts, however many base has."
    if result.verdict is Verdict.SAME and not 1 / factor <= found.ratio <= factor:
        own = result.factor(factor)
        if own == case.factor(factor):
            return f"Its changes count only beyond a factor of {own:g}."
        least = amount((own - 1) * max(base, case.floor), case.unit)
        return f"A change of less than {least} does not count."
    if case.floor and min(base, head) < case.floor and base != head:
        return f"For the ratio, a figure below {amount(case.floor, case.unit)} counts as that much."
    return ""


def figures(result: CaseResult) -> str:
    """Such as "1.2 ms → 1.5 ms". Head's time follows from the ratio, in which drift cancels."""
    if own := result.own_count:
        return f"{count(own.base, own.unit)} → {count(own.head, own.unit)}"
    if result.base is None and result.head is not None:
        return f"{figure(result.head, result.case)} on head"
    if result.is_removed:
        return f"{figure(result.base, result.case)} on base"
    if result.base is None or result.head is None:
        return figure(result.base, result.case)
    if (cpu := result.cpu_time) and result.interval:
        times = (amount(cpu.base * by, cpu.unit) for by in (1, result.interval.ratio))
        return f"{' → '.join(times)} of CPU time"
    head = result.head
    if (
        result.interval
        and result.case.unit == "seconds"
        and min(result.base, head) > result.case.floor
    ):
        head = result.base * result.interval.ratio
    text = " → ".join(figure(value, result.case) for value in (result.base, head))
    return text + " (the ratio is of the time for one)" * bool(result.case.rate and result.interval)


def _hidden_cost(cost: HiddenCost) -> str:
    """Such as "Memory that grows with use: 0 B → 20 kB a call"."""
    before, after = amount(cost.base, cost.unit), amount(cost.head, cost.unit)
    return f"{cost.kind.capitalize()}: {before} → {after} {cost.per}"


def hidden_costs(result: CaseResult) -> list[str]:
    return [*map(_hidden_cost, result.hidden_costs), *[result.suspicion] * bool(result.suspicion)]


def other_figures(result: CaseResult, shown: HiddenCost | None) -> list[str]:
    """The figures that `change(result, shown)` leaves out."""
    if not shown:
        return hidden_costs(result)
    others = [line for line in hidden_costs(result) if line != _hidden_cost(shown)]
    return [f"A typical call: {change(result)}"] * bool(result.interval) + others


def decisions(result: CaseResult) -> list[str]:
    """What torchrl-bench.toml says of this case, with its reasons."""
    case = result.case
    own = [f"Its own factor is {case.factor(0):g}: {case.factor_reason}"] * bool(case.factor_reason)
    return own + [f"Accepted: {result.accepted_for}"] * bool(result.accepted_for)


def count_name(counted: Count) -> str:
    return counted.name.removeprefix("track_").replace("_", " ")


def changed_counts(result: CaseResult) -> str:
    """The counts that differ, such as "python calls 812 → 1,020"."""
    changes = [
        f"{count_name(counted)} {before} → {after}"
        for counted in result.counts
        if (before := count(counted.base, counted.unit))
        != (after := count(counted.head, counted.unit))
    ]
    return ", ".join(changes) or "same" * bool(result.counts)


def outputs(result: CaseResult) -> str:
    return f"Outputs differ: {result.outputs}." if result.outputs else ""


def removed(results: Sequence[CaseResult]) -> list[str]:
    """Lines that give each name which head lacks, and under it the cases that need it."""
    by_cause: dict[str, list[str]] = {}
    for result in results:
        if result.is_removed:
            by_cause.setdefault(result.note.partition("\n")[0], []).append(f"  {result.case.name}")
    return [line for cause, names in by_cause.items() for line in (cause, *names)]


def without_removed(results: Sequence[CaseResult]) -> list[CaseResult]:
    """The results that `removed` does not list, less the counts of the removed cases."""
    gone = {result.case.workload for result in results if result.is_removed}
    return [
        result
        for result in results
        if result.verdict is not Verdict.SKIPPED
        or result.is_new
        or result.case.workload not in gone
    ]


def line(result: CaseResult) -> str:
    return f"{label(result):9} {result.case.name}  {change(result)}".strip()
