"""Chooses cases by profile, by `-b` and by the devices present."""

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..base.errors import BenchError
from ..base.settings import PROFILES
from .catalog import Case

LIST = "`torchrl-bench list` prints the names."
_CPU_SECONDS = 2.0
"""The time limit for matching one pattern to all names. A millisecond is usual."""


def matching(cases: Sequence[Case], pattern: str) -> list[Case]:
    names = set(matching_names([case.name for case in cases], pattern))
    return [case for case in cases if case.name in names]


def matching_names(names: Sequence[str], pattern: str) -> list[str]:
    """The names that match a regular expression, or a name pasted from a report or a listing."""
    literal = pattern.strip().removeprefix("^").removesuffix("$")
    may_be_pasted = "(" in literal and any(map(str.isalnum, literal))
    if may_be_pasted and (pasted := [name for name in names if literal in name]):
        return pasted
    try:
        with _cpu_limit(_CPU_SECONDS):
            return list(filter(re.compile(pattern).search, names))
    except (re.error, OverflowError, RecursionError) as error:
        raise BenchError(
            f"{pattern!r} is neither a case's name nor a regular expression ({error}). {LIST}"
        ) from None
    except TimeoutError:
        raise BenchError(
            f"{pattern!r} takes too long to match. Avoid a repeat within a repeat, such as (.*)*."
        ) from None


@contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError, also from within `re`, which checks for signals. Main thread only."""

    def expire(*_: object) -> None:
        raise TimeoutError

    previous = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def select(cases: Sequence[Case], profile: str, patterns: Sequence[str] = ()) -> list[Case]:
    """The profile's cases that match a pattern. Each pattern must match, so that a typo shows."""
    chosen = set() if patterns else set(cases)
    for pattern in patterns:
        found = matching(cases, pattern)
        if not found:
            raise BenchError(f"No case matches {pattern!r}. {LIST}")
        if not any(profile in case.profiles for case in found):
            holder = min((case.profiles[0] for case in found), key=PROFILES.index)
            raise BenchError(
                f"{pattern!r} matches nothing in the {profile} profile, but the {holder} profile "
                f"has it. Set TORCHRL_BENCH_PROFILE={holder}, or give torchrl-bench "
                f"--profile {holder}."
            )
        chosen.update(found)
    return [case for case in cases if case in chosen and profile in case.profiles]


def runnable(cases: Sequence[Case], has_gpu: bool) -> list[Case]:
    """Leaves out the CUDA cases where there is no GPU."""
    kept = [case for case in cases if has_gpu or not case.cuda]
    if cases and not kept:
        raise BenchError("Only CUDA cases are selected, and torch sees no GPU. Select CPU cases.")
    return kept
