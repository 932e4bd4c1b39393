"""Chooses cases by profile, by `-b` and by the devices present."""

import re
from collections.abc import Sequence

from ..base.errors import BenchError
from ..base.settings import PROFILES
from .catalog import Case


def matching(cases: Sequence[Case], pattern: str) -> list[Case]:
    """A pattern is a regular expression, or a name pasted from a report or a listing."""
    literal = pattern.strip().removeprefix("^").removesuffix("$")
    if "(" in literal and (pasted := [case for case in cases if literal in case.name]):
        return pasted
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise BenchError(
            f"{pattern!r} is neither a case's name nor a regular expression ({error}). "
            "`torchrl-bench list` prints the names."
        ) from None
    return [case for case in cases if expression.search(case.name)]


def select(cases: Sequence[Case], profile: str, patterns: Sequence[str] = ()) -> list[Case]:
    """Each pattern must match in the profile, or a typo would quietly measure less."""
    chosen = set() if patterns else set(cases)
    for pattern in patterns:
        found = matching(cases, pattern)
        if not found:
            raise BenchError(f"No case matches {pattern!r}. `torchrl-bench list` prints the names.")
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
    kept = [case for case in cases if has_gpu or not case.cuda]
    if cases and not kept:
        raise BenchError("Only CUDA cases are selected, and torch sees no GPU. Select CPU cases.")
    return kept
