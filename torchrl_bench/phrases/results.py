"""The phrases for one case's result."""

from collections.abc import Sequence

from ..measure.tally import CaseResult, Count
from ..stats.decision import Verdict
from .amounts import amount, count, figure

FINDINGS = (Verdict.BROKEN, Verdict.SLOWER, Verdict.UNDECIDED, Verdict.FASTER, Verdict.FIXED)
REMOVED = "Cases that head has removed. They do not fail the gate"


def label(result: CaseResult) -> str:
    remarks = ["accepted"] * result.accepted + ["outputs differ"] * bool(result.outputs)
    return ", ".join([result.word, *remarks])


def ratio(result: CaseResult) -> str:
    return f"{result.interval.ratio:.3f}" if result.interval else ""


def interval(result: CaseResult) -> str:
    return f"{result.interval.low:.3f} to {result.interval.high:.3f}" if result.interval else ""


def figures(result: CaseResult) -> str:
    """Such as "1.2 ms → 1.5 ms". Head's time follows from the ratio, in which drift cancels."""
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
    if min(result.base, result.head) < result.case.floor and result.verdict in FINDINGS:
        text += f" (in the ratio, at least {amount(result.case.floor, result.case.unit)})"
    return text + " (the ratio is of the time for one)" * bool(result.case.rate and result.interval)


def hidden_costs(result: CaseResult) -> list[str]:
    """A line for each hidden cost, such as "Memory that grows with use: 0 B → 20 kB a call"."""
    return [
        f"{cost.kind.capitalize()}: {amount(cost.base, cost.unit)} → "
        f"{amount(cost.head, cost.unit)} {cost.per}"
        for cost in result.hidden_costs
    ] + [result.suspicion] * bool(result.suspicion)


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


def removed(results: Sequence[CaseResult], most: int | None = None) -> list[str]:
    """The lines that tell each missing name once, and under it the first of its cases."""
    by_cause: dict[str, list[str]] = {}
    for result in results:
        if result.is_removed:
            by_cause.setdefault(result.note.partition("\n")[0], []).append(result.case.name)
    lines = []
    for cause, names in by_cause.items():
        more = len(names) - len(names[:most])
        lines += [cause, *(f"  {name}" for name in names[:most])]
        lines += [f"  and {more} more"] * bool(more)
    return lines


def without_removed(results: Sequence[CaseResult]) -> list[CaseResult]:
    """The results that `removed` does not tell of. A removed case's counts go with it."""
    gone = {result.case.workload for result in results if result.is_removed}
    return [
        result
        for result in results
        if result.verdict is not Verdict.SKIPPED
        or result.is_new
        or result.case.workload not in gone
    ]


def line(result: CaseResult) -> str:
    change = f"  {ratio(result)} ({interval(result)})" * bool(result.interval)
    return f"{label(result):9} {result.case.name}{change}  {figures(result)}".strip()
