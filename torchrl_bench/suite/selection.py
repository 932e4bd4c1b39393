"""Chooses cases by profile, by `-b` and by the devices present."""

import logging
import re
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from ..base.errors import BenchError, did_you_mean
from ..base.settings import PROFILES
from . import catalog, classes, parity
from .catalog import Case

log = logging.getLogger(__name__)

LIST = "`torchrl-bench list` prints the names."
_CLASS = "class:"
_CPU_SECONDS = 2.0
"""The time limit for matching one pattern to all names. A millisecond is usual."""


def matching(cases: Sequence[Case], pattern: str) -> list[Case]:
    """The cases whose names match, or else those that replace such a test or use such a class.

    A pattern followed by ` at length=4096` gives the matching timings at that size.
    """
    plain, size = catalog.split_size(pattern.strip().removesuffix("$"))
    if size:
        return _at(matching(cases, plain), size, pattern)
    if pattern.startswith(_CLASS):
        return _using(cases, pattern.removeprefix(_CLASS).strip())
    replacing = _replacing(cases, pattern.strip())
    # The brackets of a test's id are not those of a regular expression.
    if replacing and "[" in pattern:
        return replacing
    names = set(matching_names([case.name for case in cases], pattern))
    named = [case for case in cases if case.name in names]
    return named or replacing or _using(cases, pattern.strip())


def _at(cases: Sequence[Case], size: Sequence[tuple[str, int]], pattern: str) -> list[Case]:
    timings = [case for case in cases if case.measure == "time"]
    found = [case for case in timings if {axis.name for axis in case.axes} >= dict(size).keys()]
    if cases and not (found and all(amount for _, amount in size)):
        axes = ", ".join(sorted({axis.name for case in timings for axis in case.axes})) or "none"
        raise BenchError(
            f"{pattern!r} needs a timing that declares those `sizes`, and sizes above 0. "
            f"The axes of its timings are: {axes}."
        )
    for axis, amount in size:
        found = [case.at(axis, amount) for case in found]
    return found


def with_counts(chosen: Iterable[Case], cases: Sequence[Case]) -> set[Case]:
    """Adds the counts of each chosen timing, which are figures of the same call."""
    found = set(chosen)
    timed = {case.workload for case in found if case.measure == "time"}
    return found | {case for case in cases if case.timed_workload in timed}


def without_second_sizes(cases: Sequence[Case], patterns: Sequence[str]) -> list[Case]:
    """Drops the counts at a second size, which are for the history, unless they were asked for."""
    others = [case for case in cases if not case.is_second_size]
    return others if others and "_at_size" not in " ".join(patterns) else list(cases)


def _using(cases: Sequence[Case], name: str) -> list[Case]:
    """The cases that use a class, given by name or as in torchrl.objectives.DQNLoss."""
    name = name.rpartition(".")[2] if name.startswith("torchrl.") else name
    return [case for case in cases if name in classes.used_by(case)]


def _replacing(cases: Sequence[Case], test: str) -> list[Case]:
    """The cases that replace a test, given by name or pytest id, with or without its file."""
    test = test.rpartition("::")[2]
    if not test.startswith("test_"):
        return []
    return [c for c in cases if any(test in (i, i.partition("[")[0]) for i in _test_ids(c))]


def _test_ids(case: Case) -> list[str]:
    """The pytest ids of the tests that a case replaces, or its own id if it is a user's test."""
    if case.method.startswith("test"):
        return [case.method + "".join(f"[{value[1:-1]}]" for value in case.params)]
    return parity.replaces(case)


def _classes_like(word: str) -> list[str]:
    spellings = [word.lower() + end for end in ("", "loss")]
    return sorted(name for name in classes.known() if name.lower() in spellings)


def _suggestion(cases: Sequence[Case], pattern: str) -> str:
    word = pattern.removeprefix(_CLASS).strip()
    tests = {name.partition("[")[0] for case in cases for name in parity.replaces(case)}
    parts = {part for case in cases for part in case.benchmark.split(".")}
    if alike := [name for name in _classes_like(word) if name != word]:
        return f" Did you mean {alike[0]}?"
    return did_you_mean(word, sorted((classes.known() | tests | parts) - {word}))


def _mention_other_meanings(
    cases: Sequence[Case], pattern: str, found: list[Case], profile: str
) -> None:
    """Warns if a pattern such as `GAE` matched by name and missed cases that use that class."""
    matched = set(found)
    for name in _classes_like(pattern.strip()):
        if any(c not in matched and profile in c.profiles for c in _using(cases, name)):
            log.warning(
                "-b %s matched cases by name. For those that use the class, give -b %s%s.",
                *(pattern, _CLASS, name),
            )


def matching_names(names: Sequence[str], pattern: str) -> list[str]:
    """The names that match a regular expression, or a name pasted from a report or a listing."""
    literal = pattern.strip().removeprefix("^").removesuffix("$")
    may_be_pasted = ("(" in literal or "[" in literal) and any(map(str.isalnum, literal))
    if may_be_pasted and (pasted := [name for name in names if literal in name]):
        return pasted
    try:
        with _cpu_limit(_CPU_SECONDS):
            return list(filter(re.compile(pattern).search, names))
    except (re.error, OverflowError, RecursionError) as error:
        if "::" in literal:  # A test's id, such as `a.py::test_b[True-cpu]`, of none of these.
            return []
        raise BenchError(
            f"{pattern!r} is neither a case's name nor a regular expression ({error}). {LIST}"
        ) from None
    except TimeoutError:
        raise BenchError(
            f"{pattern!r} takes too long to match. Avoid a repeat within a repeat, such as (.*)*."
        ) from None


@contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError after this much CPU time, even inside `re`. Main thread only."""

    def expire(*_: object) -> None:
        raise TimeoutError

    previous = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def select(
    cases: Sequence[Case], profile: str, patterns: Sequence[str] = (), any_size: bool = False
) -> list[Case]:
    """The profile's cases that match a pattern. Each pattern must match, so that a typo shows.

    A pattern that matches nothing in the profile uses the next larger profile that has a match.
    """
    chosen = set() if patterns else set(_within(cases, profile))
    for pattern in patterns:
        found = matching(cases, pattern)
        if not found:
            raise BenchError(f"No case matches {pattern!r}.{_suggestion(cases, pattern)} {LIST}")
        if found[0].size and not any_size:
            raise BenchError(
                f"{pattern!r} names another size than the case's own. Only a comparison or a "
                "profile can take one: leave out the part from ` at `."
            )
        _mention_other_meanings(cases, pattern, found, profile)
        holders = (name for name in PROFILES[PROFILES.index(profile) :] if _within(found, name))
        chosen.update(_within(found, next(holders)))
    sized = sorted((case for case in chosen if case.size), key=lambda case: case.asv_id)
    return [case for case in cases if case in chosen] + sized


def _within(cases: Sequence[Case], profile: str) -> list[Case]:
    return [case for case in cases if profile in case.profiles]


def runnable(cases: Sequence[Case], has_gpu: bool) -> list[Case]:
    """Leaves out the CUDA cases where there is no GPU."""
    kept = [case for case in cases if has_gpu or not case.cuda]
    if cases and not kept:
        raise BenchError("Only CUDA cases are selected, and torch sees no GPU. Select CPU cases.")
    return kept
