"""The phrases that the reports share about a whole outcome."""

import itertools
import shlex
from collections import Counter
from collections.abc import Sequence

from ...base import shell
from ...base.settings import REPO
from ...measure.tally import CaseResult
from ...phrases.amounts import loaded
from ...phrases.results import FINDINGS
from ...repo.source import RELEASES
from ...stats.decision import Verdict
from .. import evidence
from ..outcome import BASES_VERSION, Outcome
from . import environments

UNMEASURED = "Changed lines that nothing measures"
TO_MEASURE = (
    "To measure them, add a pytest-benchmark test. The default gate times those that a change "
    "adds to benchmarks/test_*.py, and --suite FILE any other."
)
TESTS_LEFT_OUT = "Tests of the repository that were left out"
LEFT_OUT = "Not measured, since the change does not reach them"


def outputs(outcome: Outcome) -> str:
    """Such as "Outputs: 3 equal, 1 not compared."."""
    timed = (r for r in outcome.results if r.case.measure == "time" and r.pairs)
    states = Counter(result.output_state for result in timed)
    return f"Outputs: {', '.join(f'{n} {state}' for state, n in states.items())}." * bool(states)


def factor(outcome: Outcome) -> str:
    of_tests = outcome.factor_of_tests
    return f"{outcome.factor:g}" + f", or {of_tests:g} in a test" * (of_tests != outcome.factor)


def standing(outcome: Outcome, slower: CaseResult) -> str:
    """Why a slower result does not fail the gate, if it does not."""
    if slower.accepted:
        return ", accepted"
    if slower.advisory:
        return f" ({slower.advisory})"
    if slower.verdict is Verdict.UNDECIDED:
        return ", unconfirmed"
    return " (a test fails the gate only at twice the time)" * (slower not in outcome.blocking)


def is_finding(result: CaseResult) -> bool:
    has_news = result.verdict in FINDINGS and not result.is_unsampled
    return has_news or bool(result.outputs or result.case.factor_reason)


def environment(outcome: Outcome) -> list[str]:
    """What differs between the sides, and what both ran on. report.json has the simulators too."""
    versions = outcome.head.versions if outcome.head else {}
    differing = {difference.name for difference in outcome.differences}
    shared = {name: value for name, value in versions.items() if name not in differing}
    return environments.differences(outcome) + loaded(shared)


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


def unmeasured(outcome: Outcome, most: int | None = None) -> list[str]:
    """Lines such as "torchrl/a.py:10-12, 20  Loss.__init__: only a set-up runs it"."""
    lines = [
        f"{f.file}:{_spans(f.lines)}  {f.function}" + f": {f.reason}" * bool(f.reason)
        for f in outcome.unmeasured[:most]
    ]
    more = len(outcome.unmeasured) - len(lines)
    return lines + [f"and {more} more functions, in report.html and report.json"] * bool(more)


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


def reproduce(outcome: Outcome, result: CaseResult) -> str:
    assert outcome.base and outcome.head
    head = "--uncommitted" if outcome.head.uncommitted else outcome.head.hash[:12]
    command = ["torchrl-bench", "gate", outcome.base.hash[:12], head]
    command += environments.options(outcome)
    quoted = shell.quoted_name(result.case.name)
    profile = [] if "gate" in result.case.profiles else ["--profile", "full"]
    # In a clone, the releases are not the default.
    variables = {REPO: RELEASES} | outcome.variables
    settings = [f"{key}={shlex.quote(value)}" for key, value in variables.items()]
    is_stalled_test = result in outcome.tests and evidence.is_lower_bound(result)
    if result.note.startswith(BASES_VERSION) or is_stalled_test:
        # No file of head has that version, and a stall may be in an import. The gate finds both.
        ratio = outcome.factor
    else:
        ratio = result.case.factor(outcome.factor)
        command += ["--suite" if result in outcome.tests else "-b", quoted, *profile]
    command += [*["--quick"] * outcome.quick, "--factor", f"{ratio:g}"]
    return " ".join([*settings, *command])
