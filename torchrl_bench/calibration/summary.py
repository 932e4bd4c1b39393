"""The table that a calibration's records add up to."""

import math
import statistics
from collections.abc import Callable, Sequence

from scipy.stats import spearmanr

from .experiments import TWO_INSTALLS, Record
from .plants import FAULTS


def table(records: Sequence[Record]) -> str:
    def runs(experiment: str, tool: str = "gate") -> list[Record]:
        measured = (record for record in records if not record.get("skipped"))
        return [r for r in measured if (r["experiment"], r["tool"]) == (experiment, tool)]

    def count(chosen: list[Record], test: Callable[[Record], object]) -> str:
        return f"{sum(bool(test(record)) for record in chosen)} of {len(chosen)}" if chosen else ""

    def failed(experiment: str, tool: str = "gate") -> str:
        return count(runs(experiment, tool), lambda record: record["failed"])

    def caught(experiment: str, tool: str = "gate") -> str:
        return count(runs(experiment, tool), lambda record: record["caught"])

    def seconds(experiment: str, tool: str = "gate") -> str:
        chosen = runs(experiment, tool)
        return f"{statistics.median(r['seconds'] for r in chosen):.0f} s" if chosen else ""

    def same(experiment: str) -> str:
        verdicts = [case[0] for record in runs(experiment) for case in record["cases"].values()]
        return f"{verdicts.count('same')} of {len(verdicts)}" if verdicts else ""

    def undecided(experiment: str) -> str:
        verdicts = [case[0] for record in runs(experiment) for case in record["cases"].values()]
        open_cases = verdicts.count("undecided")
        return (
            f"{open_cases} of {len(verdicts)} ({open_cases / len(verdicts):.1%})"
            if verdicts
            else ""
        )

    def ratio(experiment: str) -> str:
        ratios = [record["ratio"] for record in runs(experiment) if record["ratio"]]
        if not ratios:
            return ""
        return f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"

    def dependence() -> str:
        """The rank correlation between a case's two rounds. An inherited bias would raise it."""
        no_ops = [*runs("no-op"), *runs("strict-no-op"), *runs("whole-profile")]
        rows = [case[1:5] for r in no_ops for case in r["cases"].values() if len(case) >= 5]
        if len(rows) < 3:
            return ""
        correlation = spearmanr([sum(row[:2]) for row in rows], [sum(row[2:]) for row in rows])[0]
        return f"{correlation:+.2f} ± {2 / math.sqrt(len(rows)):.2f}"

    def found(fault: str) -> str:
        cases = [case for record in runs(fault) for case in record["found"]]
        caught, named = len(cases) - cases.count("missed"), cases.count("named")
        return f"{caught} of {len(cases)}, {named} by kind" if cases else ""

    named = count(runs("planted-10"), lambda record: record["function"] in record["top"])
    at_two = "at factor 1.02"
    rows = [
        ("no-ops that fail, fixed set", failed("no-op"), failed("no-op", "stock")),
        ("no-ops that fail, whole gate profile", failed("whole-profile"), ""),
        ("undecided cases, fixed set", undecided("no-op"), ""),
        ("undecided cases, whole gate profile", undecided("whole-profile"), ""),
        ("runs that fail on two installs of the same versions", failed(TWO_INSTALLS), ""),
        ("timings among them that are `same`", same(TWO_INSTALLS), ""),
        ("correlation of a case's first two rounds (0 if independent)", dependence(), ""),
        ("10% slowdown caught", caught("planted-10"), caught("planted-10", "stock")),
        ("10% slowdown caught, and its function in the top three", named, ""),
        ("ratio reported for it: median (range)", ratio("planted-10"), ""),
        (f"5% slowdown caught {at_two}", caught("planted-5"), caught("planted-5", "stock")),
        ("ratio reported for it: median (range)", ratio("planted-5"), ""),
        (f"no-ops that fail {at_two}", failed("strict-no-op"), ""),
        ("undecided cases among them", undecided("strict-no-op"), ""),
        (f"3% slowdown caught {at_two}", caught("planted-3"), caught("planted-3", "stock")),
        ("ratio reported for it: median (range)", ratio("planted-3"), ""),
        *((f"caught: {fault.description}", found(name), "") for name, fault in FAULTS.items()),
        (f"median time of a no-op {at_two}", seconds("strict-no-op"), ""),
        ("median time on two installs", seconds(TWO_INSTALLS), ""),
        ("median time of a no-op, fixed set", seconds("no-op"), seconds("no-op", "stock")),
        ("median time of a no-op, whole gate profile", seconds("whole-profile"), ""),
        ("time of a no-op on the 104 core cases", seconds("speed"), ""),
    ]
    columns = 3 if any(row[2] for row in rows) else 2
    lines = [("", "gate", "stock asv"), ("---",) * 3, *(row for row in rows if any(row[1:]))]
    return "\n".join(f"| {' | '.join(line[:columns])} |" for line in lines)
