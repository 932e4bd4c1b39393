"""The share of a case's call that each of TorchRL's functions takes, with its callees."""

import cProfile
import time
from collections.abc import Callable
from typing import NamedTuple

from ..instruments import allocator, surroundings
from ..places import qualified_name
from ..running import paired_case

_SECONDS, _MOST_CALLS = 0.02, 20


class Shares(NamedTuple):
    seconds: float
    """The duration of the set-up plus one call."""
    by_function: dict[str, float]
    """The shares by `file:name`. A function that only the set-up runs has 0."""


def of(build: str, suite: str, asv_id: str) -> Shares | None:
    """Profiles the case on the calling thread only. Returns None if the case skips."""
    allocator.steady()
    surroundings.backward_on_this_thread()
    set_up, calls, began = cProfile.Profile(), cProfile.Profile(), time.process_time()
    ready = set_up.runcall(paired_case.setup, suite, asv_id, paired_case.Options())
    if isinstance(ready, paired_case.Skip):
        return None
    seconds, until = time.process_time() - began, time.monotonic() + _SECONDS
    for count in range(1, _MOST_CALLS + 1):  # noqa: B007
        call: Callable[[], object] = paired_case.next_call()
        calls.runcall(call)
        if time.monotonic() > until:
            break
    whole, found = max(row.totaltime for row in calls.getstats()), {}
    for profile, scale in (set_up, 0), (calls, 1 / whole):
        for row in profile.getstats():
            if getattr(row.code, "co_filename", "").startswith(f"{build}/torchrl/"):
                assert not isinstance(row.code, str)
                name = qualified_name(row.code).replace(".<locals>", "")
                if "<" not in name:
                    found[f"{row.code.co_filename[len(build) + 1 :]}:{name}"] = (
                        row.totaltime * scale
                    )
    return Shares(seconds + whole / count, found)
