"""Two lanes, each on a core of its own, that mirror each other's order of base and head."""

import os
import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..environments.builds import Subject
from ..process.launcher import Host, Launcher
from ..process.processes import Process, ProcessFailure
from ..suite.catalog import Case
from .pair import Side, Sides

_T = TypeVar("_T")
Job = Callable[[Case, Sides, Side], None]
"""Gets the case, both sides, and the side that goes first."""


class ImportFailure(Exception):
    def __init__(self, errors: dict[Side, str]) -> None:
        super().__init__("\n".join(errors.values()))
        self.errors = errors


@dataclass
class _Lane:
    core: int
    mirrored: bool
    host: Host
    root: Process = field(init=False)
    sides: dict[Side, Launcher] = field(default_factory=dict)
    templates: ExitStack = field(default_factory=ExitStack)

    def first(self, coin: bool) -> Side:
        return Side.HEAD if coin != self.mirrored else Side.BASE

    def load(self, builds: Mapping[Side, Subject], coin: bool) -> None:
        """Each round imports TorchRL afresh, so the pairs of one case share only torch."""
        self.templates.close()
        self.sides, errors = {}, {}
        for side in filter(builds.__contains__, (self.first(coin), self.first(coin).other)):
            template = self.templates.enter_context(self.root.fork())
            try:
                template.call("inside.allocator.shuffle")
                self.sides[side] = self.host.load(template, builds[side])
                template.call("inside.loading.whole_suite", str(self.host.suite))
            except ProcessFailure as failure:
                errors[side] = str(failure)
        if errors:
            raise ImportFailure(errors)

    def pin(self, cores: set[int]) -> None:
        """Workers inherit the cores of the template, or for CUDA of the calling thread."""
        for pid in 0, *(side.template.pid for side in self.sides.values()):
            os.sched_setaffinity(pid, cores)


class Lanes:
    def __init__(self, host: Host, compiler: bool, stack: ExitStack) -> None:
        self._builds: Mapping[Side, Subject] = {}
        self._compiler, self._started = compiler, False
        self._cores = os.sched_getaffinity(0)
        # Far apart, but not half the list apart: those two are often one core's hyperthreads.
        chosen = (max(self._cores), min(self._cores))
        self._lanes = [
            _Lane(core, mirrored, _with_own_hash_seed(host))
            for mirrored, core in zip((False, True), chosen, strict=True)
        ]
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(min(len(self._lanes), len(self._cores)))
        self._roots = ExitStack()
        stack.callback(self._close)

    def _start(self, lane: _Lane) -> None:
        lane.root = self._roots.enter_context(lane.host.start())
        if self._compiler:
            lane.root.call("inside.loading.compiler")

    def _close(self) -> None:
        # Ending the roots first ends every worker, which frees lanes that wait on one.
        self._stopping.set()
        self._roots.close()
        self._pool.shutdown()
        # A root that was still starting has joined since.
        self._roots.close()
        for lane in self._lanes:
            lane.templates.close()

    def _each(self, work: Callable[[_Lane], _T]) -> list[_T]:
        def pinned(lane: _Lane) -> _T:
            os.sched_setaffinity(0, {lane.core})
            return work(lane)

        futures = [self._pool.submit(pinned, lane) for lane in self._lanes]
        wait(futures)
        return [future.result() for future in futures]

    @property
    def versions(self) -> dict[Side, dict[str, str]]:
        return {side: launcher.versions for side, launcher in self._lanes[0].sides.items()}

    def use(self, builds: Mapping[Side, Subject]) -> None:
        """From the next `reload` on."""
        self._builds = builds
        if not self._started:
            self._started = True
            self._each(self._start)

    def reload(self) -> None:
        coin = _toss()
        try:
            self._each(lambda lane: lane.load(self._builds, coin))
        except ImportFailure:
            # Once may be the machine's doing.
            self._each(lambda lane: lane.load(self._builds, coin))

    def run(self, cases: Sequence[Case], job: Job, twice: bool = True) -> None:
        """Runs `job` for each case, once in each lane or, if not `twice`, in one of them."""
        coins = {case: _toss() for case in cases}
        one_core = [case for case in cases if not case.needs_whole_machine]
        unclaimed = iter(one_core)

        def work(lane: _Lane) -> None:
            lane.pin({lane.core})
            # In opposite directions, so that one disturbance does not hit both pairs of a case.
            own = reversed(one_core) if lane.mirrored else one_core
            for case in own if twice else unclaimed:
                if not self._stopping.is_set():
                    job(case, lane.sides, lane.first(coins[case]))

        self._each(work)
        for lane in self._lanes if twice else self._lanes[:1]:
            lane.pin(self._cores)
            for case in cases:
                if case.needs_whole_machine:
                    job(case, lane.sides, lane.first(coins[case]))


def _toss() -> bool:
    return random.SystemRandom().random() < 0.5


def _with_own_hash_seed(host: Host) -> Host:
    seed = random.SystemRandom().randrange(1, 2**32)
    return replace(host, variables={**host.variables, "PYTHONHASHSEED": str(seed)})


@contextmanager
def start(host: Host, cases: Sequence[Case]) -> Iterator[Lanes]:
    with ExitStack() as stack:
        yield Lanes(host, any("compiled" in case.name for case in cases), stack)
