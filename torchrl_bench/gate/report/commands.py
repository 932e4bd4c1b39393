"""The commands that reports print, quoted for a shell."""

import shlex
from collections.abc import Mapping, Sequence

from ...base import shell
from ...base.settings import PREFIX, REPO
from ...measure.verdicts.tally import CaseResult
from ...repo.source import RELEASES
from ...stats.decision import DEFAULT_FACTOR
from ...suite.selection import with_counts
from .. import evidence
from ..outcome import BASES_VERSION, Outcome
from . import environments

_SUITES = (f"{PREFIX}SUITE", f"{PREFIX}SCRIPT")


def is_of_releases(outcome: Outcome) -> bool:
    return outcome.variables.get(REPO, RELEASES) == RELEASES


def has_working_tree(outcome: Outcome) -> bool:
    """Whether head is work that its author may still edit, unlike a release or an upgrade."""
    differ = outcome.base and outcome.head and outcome.base.hash != outcome.head.hash
    return bool(differ) and not is_of_releases(outcome)


def reproduce(outcome: Outcome, result: CaseResult) -> str:
    """The command that repeats this measurement on the same machine, from any folder."""
    return _gate(outcome, [result], {REPO: RELEASES} | outcome.variables, working_tree=False)


def in_any_clone(
    outcome: Outcome, results: Sequence[CaseResult], working_tree: bool, here: bool = False
) -> str:
    """The command that measures these cases on head, or on the working tree of any clone.

    Paths to this machine's Python and packages are kept only if the reader is `here`, on it.
    """
    if is_of_releases(outcome):
        variables = {REPO: RELEASES} | outcome.variables
    else:
        clone = f"{outcome.variables[REPO]}/"
        variables = {
            name: value.replace(clone, "") if name in _SUITES else value
            for name, value in outcome.variables.items()
            if name != REPO
        }
    portable = {
        name: value
        for name, value in variables.items()
        if here or name in _SUITES or not value.startswith(("/", "~", ".", "file:"))
    }
    return _gate(outcome, results, portable, working_tree)


def accept(results: Sequence[CaseResult]) -> list[str]:
    """The options that accept only these slowdowns. A timing's covers its counts and sizes too."""
    cases = [result.case for result in results]
    timings = {case for case in cases if case.measure == "time" and not case.size}
    counts = {case for case in with_counts(timings, cases) if case.measure != "time"}
    covered = counts | {case for case in cases if case.size and case.at_own_size in timings}
    return [f"--accept {shell.quoted_name(case.name)}" for case in cases if case not in covered]


def _gate(
    outcome: Outcome,
    results: Sequence[CaseResult],
    variables: Mapping[str, str],
    working_tree: bool,
) -> str:
    assert outcome.base and outcome.head
    head = "--uncommitted" if working_tree or outcome.head.uncommitted else outcome.head.hash[:12]
    selection, factor = _selection(outcome, results)
    return " ".join(
        [
            *(f"{name}={shlex.quote(value)}" for name, value in variables.items()),
            *("torchrl-bench", "gate", outcome.base.hash[:12], head),
            *environments.options(outcome),
            *selection,
            *["--quick"] * outcome.quick,
            *["--strict"] * outcome.strict,
            *["--factor", f"{factor:g}"] * (factor != DEFAULT_FACTOR),
        ]
    )


def _selection(outcome: Outcome, results: Sequence[CaseResult]) -> tuple[list[str], float]:
    """The options that choose these cases, or else the first of these tests, and the factor."""
    if cases := [result.case for result in results if result not in outcome.tests]:
        named = [word for case in cases for word in ("-b", shell.quoted_name(case.name))]
        # One case's own factor must not become that of the others.
        own = [case.own_factor for case in cases if case.own_factor]
        return named, min(own) if len(own) == len(cases) else outcome.factor
    test = next(iter(results), None)
    if not test or test.note.startswith(BASES_VERSION) or evidence.is_lower_bound(test):
        # --suite can name neither base's version of a test nor a stalled import, so the command
        # runs the default gate, which finds both.
        return [], outcome.factor
    return ["--suite", shell.quoted_name(test.case.name)], test.case.factor(outcome.factor)
