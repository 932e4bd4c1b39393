"""The phrases and figures that all reports share."""

import itertools
import re
import shlex
from collections.abc import Sequence

from ...measure.tally import CaseResult, Count
from ...stats.decision import Verdict
from ..outcome import Commit, Outcome
from . import environments

FINDINGS = (Verdict.BROKEN, Verdict.SLOWER, Verdict.UNDECIDED, Verdict.FASTER, Verdict.FIXED)

UNMEASURED = "Changed lines that no measured case runs"
LEFT_OUT = "Not measured, since the change does not reach them"

_ENVIRONMENT = ("torch", "tensordict", "python", "cpu", "gpu", "driver")
_UNITS = {
    "seconds": (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)),
    "bytes": (("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 1)),
}


def is_finding(result: CaseResult) -> bool:
    return result.verdict in FINDINGS or bool(result.outputs or result.case.own_factor)


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    scales = _UNITS.get(unit, ((unit, 1),))
    name, scale = next((entry for entry in scales if abs(value) >= entry[1]), scales[-1])
    return f"{float(f'{value / scale:.3g}'):g} {name}"


def label(result: CaseResult) -> str:
    remarks = ["accepted"] * result.accepted + ["outputs differ"] * bool(result.outputs)
    return ", ".join([result.word, *remarks])


def ratio(result: CaseResult) -> str:
    return f"{result.interval.ratio:.3f}" if result.interval else ""


def interval(result: CaseResult) -> str:
    return f"{result.interval.low:.3f} to {result.interval.high:.3f}" if result.interval else ""


def figures(result: CaseResult) -> str:
    """Both sides' own figures, such as "1.2 ms → 1.5 ms"."""
    if result.base is None or result.head is None:
        return amount(result.base, result.case.unit)
    text = " → ".join(amount(value, result.case.unit) for value in (result.base, result.head))
    if min(result.base, result.head) < result.case.floor and result.verdict in FINDINGS:
        text += f" (in the ratio, at least {amount(result.case.floor, result.case.unit)})"
    return text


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
    own = (
        [f"Its own factor is {case.own_factor:g}: {case.factor_reason}"] if case.own_factor else []
    )
    return own + [f"Accepted: {result.accepted_for}"] * bool(result.accepted_for)


def environment(outcome: Outcome) -> list[str]:
    """What differs between the sides, and what both ran on. report.json has the simulators too."""
    versions = outcome.head.versions if outcome.head else {}
    differing = {difference.name for difference in outcome.differences}
    shared = {name: value for name, value in versions.items() if name not in differing}
    return environments.differences(outcome) + loaded(shared)


def loaded(versions: dict[str, str]) -> list[str]:
    """The libraries, the hardware, and the inherited variables that affect speed."""
    shown = [f"{name} {versions[name]}" for name in _ENVIRONMENT if name in versions]
    return shown + [f"{name[1:]}={value}" for name, value in versions.items() if name[:1] == "$"]


def count_name(counted: Count) -> str:
    return counted.name.removeprefix("track_").replace("_", " ")


def count(value: float, unit: str) -> str:
    return amount(value, unit) if unit in _UNITS else f"{value:,.10g}"


def changed_counts(result: CaseResult) -> str:
    """The counts that differ, such as "python calls 812 → 1,020"."""
    changes = [
        f"{count_name(counted)} {before} → {after}"
        for counted in result.counts
        if (before := count(counted.base, counted.unit))
        != (after := count(counted.head, counted.unit))
    ]
    return ", ".join(changes) or "same counts" * bool(result.counts)


def outputs(result: CaseResult) -> str:
    return f"Outputs differ: {result.outputs}." if result.outputs else ""


def alike(results: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    """Cases that fail at one line with one error, by the name of the first. Each has the rest."""
    groups: dict[object, list[CaseResult]] = {}
    for result in results:
        _, has_frame, innermost = result.note.rpartition('  File "')
        failed = has_frame and result.verdict in (Verdict.BROKEN, Verdict.FAILING, Verdict.FIXED)
        groups.setdefault((result.verdict, innermost) if failed else id(result), []).append(result)
    return {first.case.name: rest for first, *rest in groups.values()}


def also_failing(others: Sequence[CaseResult], most: int | None = 3) -> str:
    if not others:
        return ""
    names = [result.case.name for result in others[:most]]
    more = [f"and {len(others) - len(names)} more"] * (len(others) > len(names))
    count = "1 more case fails" if len(others) == 1 else f"{len(others)} more cases fail"
    return "\n  ".join([f"{count} in the same way:", *names, *more])


def commit(side: Commit) -> str:
    return f"{side.hash[:8]} ({side.name}) {side.subject}"


def unmeasured(outcome: Outcome, most: int | None = None) -> list[str]:
    """A line for each function, such as "torchrl/a.py:10-12, 20  Loss.forward"."""
    lines = [f"{f.file}:{_spans(f.lines)}  {f.function}" for f in outcome.unmeasured[:most]]
    more = len(outcome.unmeasured) - len(lines)
    return lines + [f"and {more} more functions, in report.html and report.json"] * bool(more)


def _spans(lines: tuple[int, ...]) -> str:
    runs = [list(run) for _, run in itertools.groupby(enumerate(lines), lambda n: n[1] - n[0])]
    return ", ".join(f"{run[0][1]}" + f"-{run[-1][1]}" * (len(run) > 1) for run in runs)


def reproduce(outcome: Outcome, result: CaseResult) -> str:
    assert outcome.base and outcome.head
    head = "--uncommitted" if outcome.head.uncommitted else outcome.head.hash[:12]
    command = ["torchrl-bench", "gate", outcome.base.hash[:12], head]
    command += [*environments.options(outcome), "-b"]
    name = result.case.name
    # Double quotes keep a name readable; they are safe only around these characters.
    quoted = f'"{name}"' if re.fullmatch(r"[\w.,()' -]+", name) else shlex.quote(name)
    profile = [] if "gate" in result.case.profiles else ["--profile", "full"]
    settings = [f"{key}={shlex.quote(value)}" for key, value in outcome.variables.items()]
    return " ".join(
        [
            *settings,
            *command,
            quoted,
            *profile,
            "--factor",
            f"{result.case.factor(outcome.factor):g}",
        ]
    )
