"""The phrases that the reports share about a whole outcome."""

import itertools
from collections import Counter
from collections.abc import Sequence

from ...measure.verdicts.tally import CaseResult
from ...phrases.amounts import loaded
from ...stats.decision import Verdict
from ..outcome import Outcome
from . import commands, environments

TO_MEASURE = (
    "To measure them, add a pytest-benchmark test. The default gate times those that a change "
    "adds to benchmarks/test_*.py, and --suite FILE any other."
)
TO_PASTE = "As Markdown, to paste into the pull request"
GAINS = "What improved"
OTHER_CASES = {
    "quiet": "The other cases",
    "unrelated": "Cases that are skipped, or fail on both sides",
}
"""The titles of the other tables of cases, by the value of their `Concern`."""


def outputs(outcome: Outcome) -> str:
    """Such as "Outputs: 3 equal, 1 not compared."."""
    timed = (r for r in outcome.results if r.case.measure == "time" and r.pairs)
    states = Counter(result.output_state for result in timed)
    return f"Outputs: {', '.join(f'{n} {state}' for state, n in states.items())}." * bool(states)


def factor(outcome: Outcome) -> str:
    of_tests = outcome.factor_of_tests
    return f"{outcome.factor:g}" + f", or {of_tests:g} in a test" * (of_tests != outcome.factor)


def excuse(slower: CaseResult) -> str:
    """Why a slower result does not fail the gate."""
    if slower.accepted:
        return "accepted"
    if slower.verdict is Verdict.UNDECIDED:
        return "unconfirmed"
    return slower.advisory or "a test fails the gate only at twice the time"


def where_to_run(outcome: Outcome, working_tree: bool = False) -> str:
    if commands.is_of_releases(outcome):
        return "run this"
    uses_tree = working_tree or bool(outcome.head and outcome.head.uncommitted)
    return "run this in your clone" + ", on the change's branch" * uses_tree


def environment(outcome: Outcome) -> list[str]:
    """What differs between the sides, and what both ran on. report.json has the simulators too."""
    versions = outcome.head.versions if outcome.head else {}
    differing = {difference.name for difference in outcome.differences}
    shared = {name: value for name, value in versions.items() if name not in differing}
    return environments.differences(outcome) + loaded(shared)


def alike(results: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    """Groups cases that fail at one line with one error: maps the first's name to the others."""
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


def unmeasured(outcome: Outcome) -> list[str]:
    """Lines such as "torchrl/a.py:10-12, 20  Loss.__init__: only a set-up runs it"."""
    return [
        f"{f.file}:{_spans(f.lines)}  {f.function}" + f": {f.reason}" * bool(f.reason)
        for f in outcome.unmeasured
    ]


def tests_left_out(outcome: Outcome) -> list[str]:
    """A line for each reason, with the first of its tests."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in outcome.tests_left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        first + f" and {len(rest)} more" * bool(rest) + f": {reason}"
        for reason, (first, *rest) in by_reason.items()
    ]


def _spans(lines: tuple[int, ...]) -> str:
    runs = [list(run) for _, run in itertools.groupby(enumerate(lines), lambda n: n[1] - n[0])]
    return ", ".join(f"{run[0][1]}" + f"-{run[-1][1]}" * (len(run) > 1) for run in runs)
