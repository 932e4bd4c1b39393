"""The table that a calibration's records add up to."""

import statistics
from collections.abc import Callable, Sequence

from . import places
from .plants import FAULTS
from .trials import HARMLESS, SLOWDOWN, Record

_HARD = 1.25 * places.SLOWDOWN


def _count(runs: list[Record], test: Callable[[Record], object]) -> str:
    return f"{sum(bool(test(run)) for run in runs)} of {len(runs)}" if runs else ""


def _failed(runs: list[Record]) -> str:
    return _count(runs, lambda run: run["exit_code"] == 1)


def _caught(runs: list[Record]) -> str:
    return _count(runs, lambda run: run.get("caught"))


def _seconds(runs: list[Record]) -> str:
    seconds = [run["seconds"] for run in runs]
    return f"{statistics.median(seconds):.0f} s; {max(seconds):.0f} s" if runs else ""


def _ratios(runs: list[Record]) -> str:
    ratios = [r for run in runs if (r := run["aimed_at"].get(run["case"], {}).get("ratio"))]
    if not ratios:
        return ""
    return f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"


def _found(runs: list[Record]) -> str:
    return f"{_caught(runs)}, {sum(run['named'] for run in runs)} by kind" if runs else ""


def _table(heading: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    filled = [row for row in rows if any(row[1:])]
    lines = [heading, ("---",) * len(heading), *filled] if filled else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(records: Sequence[Record]) -> str:
    def runs(experiment: str, tool: str = "gate") -> list[Record]:
        return [r for r in records if (r["experiment"], r["tool"]) == (experiment, tool)]

    def beside(experiment: str, cell: Callable[[list[Record]], str]) -> tuple[str, str]:
        stock = runs(experiment, "stock")
        serials = {run["serial"] for run in stock}
        return cell([run for run in runs(experiment) if run["serial"] in serials]), cell(stock)

    harmless, slowdowns = runs(HARMLESS), runs(SLOWDOWN)
    gated = [record for record in records if record["tool"] == "gate"]
    hard = [run for run in slowdowns if run["largest_share"] <= _HARD]
    rows: list[tuple[str, ...]] = [
        ("harmless edits that fail", _failed(harmless)),
        (f"slowdowns of {places.SLOWDOWN:.0%} that fail", _failed(slowdowns)),
        ("slowdowns that are caught", _caught(slowdowns)),
        ("those in cases with workers", _caught([run for run in slowdowns if run["workers"]])),
        ("those with a busy neighbour", _caught([run for run in slowdowns if run["busy"]])),
        (f"those that cost no case over {_HARD:.0%}", _caught(hard)),
        ("ratio reported for the chosen case: median (range)", _ratios(slowdowns)),
        *((f"caught: {fault.description}", _found(runs(name))) for name, fault in FAULTS.items()),
        ("runs that exit 2", _count(gated, lambda run: run["exit_code"] not in (0, 1))),
        ("time of a harmless edit: median; slowest", _seconds(harmless)),
        ("time of a slowdown: median; slowest", _seconds(slowdowns)),
    ]
    compared: list[tuple[str, ...]] = [
        ("harmless edits that fail", *beside(HARMLESS, _failed)),
        ("their time: median; slowest", *beside(HARMLESS, _seconds)),
        ("slowdowns that are caught", *beside(SLOWDOWN, _caught)),
        ("their time: median; slowest", *beside(SLOWDOWN, _seconds)),
    ]
    tables = _table(("", "gate"), rows), _table(("the same commits", "gate", "stock asv"), compared)
    return "\n\n".join(filter(None, tables))
