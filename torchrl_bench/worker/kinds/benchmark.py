"""What every kind of benchmark can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from ..support.meter import Meter

REFUSAL = "This test cannot be timed as it is written."
"""Starts the error of a test that works but cannot be timed, so its slowdown would go unseen."""


class Ready(NamedTuple):
    """The answer to a set-up."""

    seconds: float
    """The duration of the set-up."""
    number: int
    """The number of calls that the case wants in a row, or 0 for any."""
    warm: bool
    """Whether the set-up has made the first calls."""
    has_call: bool
    """Whether `next_call` gives work that is worth a profile."""
    is_users: bool
    """Whether it is a user's case, which needs a tear-down and may repeat a costly set-up."""
    discounts_waiting: bool
    once: bool = False
    """Whether only the first call in a process is what the user wants timed."""


class Host(NamedTuple):
    """What a set-up needs of paired_case."""

    timing: bool
    time: Callable[[Callable[[], object]], float]
    """Calls a function, and gives its seconds."""
    ready: Callable[[float, bool], Ready]
    """Takes the set-up's seconds, and whether it made calls."""
    tear_down: object
    usage: object
    """`tear_down` and `usage` are paired_case's functions, which identify those two requests."""


class Benchmark(ABC):
    """One case, in the process that runs it."""

    number = 1
    is_users = True
    workload: Any = None
    """The case's object, if it is of the built-in suite's base classes."""
    throughput: Callable[[], tuple[float, str] | None]
    """Set by `resize`. It gives the amount and unit of a call's work at that size."""
    meter: Meter | None = None
    """Started where the user's own work begins."""
    once = False
    renews = False
    """Whether each call of a block needs a `next_call` of its own."""
    timer: Callable[[], float] | None = None
    """The user's own timer, unless that is a wall clock."""

    @abstractmethod
    def set_up(self, host: Host) -> Ready:
        """Sets the case up. Raises NotImplementedError to skip.

        A test's or a script's call exists only while the user's code runs. So when they are timed,
        this method answers the tool's requests from inside that code, until the tear-down.
        """

    @abstractmethod
    def next_call(self) -> Callable[[], object]:
        """Restores whatever a call uses up, and returns the call to time."""

    def renews_quickly(self) -> bool:
        """Whether it repeats its set-up, but too quickly to restart its workers or threads."""
        return False

    def resize(self, size: dict[str, int]) -> None:
        """Changes the case's sizes, before the set-up. See worker/kinds/sizes.py."""
        raise RuntimeError("This case declares no sizes")

    def value(self, method: str = "") -> object:
        """The figure of a case that is not a timing, or the result of its workload's `method`."""
        raise RuntimeError("This case can only be timed")

    def tear_down(self) -> None:  # noqa: B027
        """Frees what the case holds."""

    def names(self) -> set[str]:
        """The names that its own code mentions, if they are known."""
        return set()
