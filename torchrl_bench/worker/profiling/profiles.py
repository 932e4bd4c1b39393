"""Per-call profiles of the case that paired_case has set up."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ..instruments import surroundings
from ..places import Functions
from ..running import paired_case
from .rows import Profile, Stacks, added, row_of_line


def run(call: Callable[[], object], number: int, observer: AbstractContextManager[Any]) -> None:
    surroundings.backward_on_this_thread()
    with surroundings.without_collector(), observer:
        for _ in range(number):
            call()


def operators(
    number: int,
    device: str | None,
    callers: tuple[str, ...] = ("torchrl",),
    edited: Functions = frozenset(),
) -> Profile:
    """A profile by operator and the nearest line of `callers`. Compiled code runs eagerly under it.

    A line of an `edited` function takes precedence over the lines of `callers`.

    With a `device`, an operator's time is what torch's profiler saw it take there: on CUDA that
    of its kernels, not of their launch.
    """
    from .operators import by_line

    rows: Profile = {}
    run(paired_case.next_call(), number, by_line(rows, number, device, callers, edited=edited))
    return rows


def operators_and_tensors(device: str | None) -> tuple[Profile, Profile]:
    """`operators` of one call, and the most tensor bytes that each line holds in it."""
    from .memory_profile import Tensors
    from .operators import by_line

    rows: Profile = {}
    tensors = Tensors()
    # Not through `run`: with the collector off, garbage would count as held.
    with by_line(rows, 1, device, ("torchrl",), tensors.note):
        surroundings.backward_on_this_thread()
        paired_case.next_call()()
    return rows, tensors.at_most()


def allocations() -> Stacks:
    """The tensor bytes that each call stack allocates, as its `own` amount."""
    from .operators import by_stack

    stacks: Stacks = {}
    run(paired_case.next_call(), 1, by_stack(stacks, run.__code__))
    return stacks


def tensor_memory(suite: str, asv_id: str, edited: Functions) -> Profile:
    """The most tensor bytes that each line holds during the set-up and one call."""
    from .memory_profile import tensors_at_most

    return tensors_at_most(edited, lambda: paired_case.run_once(suite, asv_id))


def object_memory(suite: str, asv_id: str) -> Profile:
    """As `tensor_memory`, for Python's objects and NumPy's arrays."""
    from .memory_profile import objects_at_most

    return objects_at_most(lambda: paired_case.run_once(suite, asv_id))


def memory_of_call(edited: Functions = frozenset()) -> Profile:
    """Tensors and objects from one run, which is several times slower than a run for each."""
    from .memory_profile import objects_at_most, tensors_at_most

    def call() -> None:
        objects.append(objects_at_most(lambda: paired_case.next_call()()))

    objects: list[Profile] = []
    tensors = tensors_at_most(edited, call)
    return added(tensors, *objects)


def leaks(calls: int, edited: Functions) -> Profile:
    from .memory_profile import retained

    return retained(calls, edited)


def host_syncs() -> Profile:
    """The lines that would stall a GPU."""
    rows: Profile = {}
    for site in paired_case.workload().host_sync_sites():
        key = row_of_line(rows, site["name"], site["function"], site["file"], site["line"])
        rows[key].calls += site["calls"]
    return rows


def host_sync_repeats() -> list[int]:
    """How often each call stack would stall a GPU."""
    return [site["calls"] for site in paired_case.workload().host_sync_sites()]
