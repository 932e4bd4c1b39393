"""Lanes, each with a core and imports of its own, that share the cases of a round."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ...environments.builds import Subject
from ...environments.runtime import Runtime
from ...process.launcher import Bare, EarlyRoot, Host, Launcher, Stem
from ...process.processes import Process, ProcessFailure
from ...suite.catalog import Case
from ...worker.instruments import allocator
from ...worker.running import loading
from ...worker.standalone import overlay
from . import import_timing
from .cores import Cores, CPUs
from .process_pair import Side, Sides

Job = Callable[[Case, Sides, Side], None]
"""Gets the case, both sides, and the side that goes first."""
Subjects = Mapping[Side, Subject]

_RESTART_SHARE = 0.15
"""The most of a lane's time that starting new root processes may take."""
_MOST_PAIRS_AT_ONCE = 8
_SECONDS_TO_LOAD = 1


class ImportFailure(Exception):
    def __init__(self, errors: dict[Side, str]) -> None:
        super().__init__("\n".join(errors.values()))
        self.errors = errors


@dataclass(eq=False)
class _Lane:
    """A root process for each runtime in use, and a template for each side, forked from a root."""

    mirrored: bool
    suite: Path
    variables: Mapping[str, str]
    stopping: threading.Event
    usual_seed: bool = False
    """Whether its root has the hash seed of processes outside the lanes. Only one root does."""
    early: EarlyRoot | None = None
    compiler: bool = False
    """Whether to import torch's compiler once, in the root."""
    switched_to: tuple[Path, float] | None = None
    """The suite that its templates serve, if not that of its roots, and the seconds to load it."""
    sides: dict[Side, Launcher] = field(default_factory=dict)
    round: int = 0
    """The round that this import serves, or 0 before the first."""
    roots: ExitStack = field(default_factory=ExitStack)
    stem: Stem = field(default_factory=Stem)
    templates: ExitStack = field(default_factory=ExitStack)
    _started: dict[Path, tuple[Host, Process, Bare]] = field(default_factory=dict)
    _with_compiler: set[Process] = field(default_factory=set)
    _starting: threading.Lock = field(default_factory=threading.Lock)
    _hash_seed: int = 0
    _seconds_to_start: float = 0
    _started_at: float = 0

    def root(self, runtime: Runtime) -> tuple[Host, Process, Bare]:
        with self._starting:
            began = time.monotonic()
            if not self._started:
                self._hash_seed = random.SystemRandom().randrange(1, 2**32)
                self._started_at, self._seconds_to_start = began, 0
            if runtime.path not in self._started:
                seed = {} if self.usual_seed else {"PYTHONHASHSEED": str(self._hash_seed)}
                host = Host(runtime, self.suite, {**self.variables, **seed})
                started = self.roots.enter_context(host.start_with_bare(self.early))
                self._started[runtime.path] = host, *started
            host, root, bare = self._started[runtime.path]
            if self.compiler and root not in self._with_compiler:
                root.call(loading.compiler)
                self._with_compiler.add(root)
            self._seconds_to_start += time.monotonic() - began
            return host, root, bare

    @property
    def may_restart(self) -> bool:
        return time.monotonic() > self._started_at + self._seconds_to_start / _RESTART_SHARE

    def add_compiler(self) -> None:
        """Reloads with torch's compiler. The root is kept, since it has run nothing but imports."""
        if not self.compiler:
            self.templates.close()
            self.stem.close()
            self.compiler, self.sides = True, {}

    def load(self, subjects: Subjects, coin: bool, new_hash_seed: bool) -> None:
        """Imports TorchRL afresh, so that the pairs of one case share only its dependencies."""
        self.templates.close()
        # A root has a bias of its own, which cancels only if both sides fork from it.
        if _need_two_roots(subjects) or new_hash_seed:
            self.stop()
        self.sides, errors, parents = {}, {}, {}
        first = Side.HEAD if coin != self.mirrored else Side.BASE
        for side in filter(subjects.__contains__, (first, first.other)):
            if self.stopping.is_set():
                return
            host, root, bare = self.root(subjects[side].runtime)
            # `close` may have been called while this root was still starting.
            if self.stopping.is_set():
                return
            if root not in parents:
                parents[root] = self.stem.parent(root, subjects.values())
            template = self.templates.enter_context(parents[root].fork())
            try:
                template.call(allocator.shuffle)
                self.sides[side] = host.load(template, subjects[side])
                self.sides[side].bare = bare
                self.templates.callback(self.sides[side].release)
                self.sides[side].prepare(*self.switched_to or (self.suite,))
            except ProcessFailure as failure:
                errors[side] = str(failure)
        if errors:
            self.sides = {}
            raise ImportFailure(errors)

    def import_error(self, subjects: Subjects, side: Side, module: str) -> str:
        """The error, if importing this module before any other of that side's TorchRL fails."""
        root = self.root(subjects[side].runtime)[1]
        with self.stem.parent(root, subjects.values()).fork() as fresh:
            try:
                fresh.call(overlay.activate, str(subjects[side].path))
                fresh.call(exec, f"import {module}")
            except ProcessFailure as failure:
                return str(failure)
        return ""

    def stop(self) -> None:
        self.templates.close()
        self.stem.close()
        self.roots.close()
        self._started, self._with_compiler, self.sides, self.usual_seed = {}, set(), {}, False

    def pin(self, cpus: CPUs) -> None:
        """Workers inherit the cores of their parent, or for CUDA of the calling thread."""
        bares = (pid for *_, bare in list(self._started.values()) for pid in bare.pids)
        for pid in 0, *bares, *(side.template.pid for side in self.sides.values()):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(pid, cpus)

    def serves(self, subjects: Subjects, round: int) -> bool:
        """Whether it has these subjects, from an import that no other round has used."""
        alive = not any(side.template.has_ended for side in self.sides.values())
        loaded = {side: launcher.subject for side, launcher in self.sides.items()}
        return alive and loaded == subjects and self.round in (0, round)


class _Queue:
    """Hands each case to `repeats` different lanes, alternating the side that goes first."""

    def __init__(self, cases: Sequence[Case], repeats: int) -> None:
        self._coins = {case: _toss() for case in cases}
        self.has_import = any(map(import_timing.is_forked, cases))
        self._repeats, self._lock = repeats, threading.Lock()
        self._taken = dict.fromkeys(cases, 0)

    def jobs(self, mirrored: bool) -> Iterator[tuple[Case, Side]]:
        """One lane's cases, each with the side that goes first."""
        own = list(self._coins)
        if own[0].cuda:
            # Timings first: a profiler can leave a shared CUDA process slower.
            own.sort(key=lambda case: case.measure != "time")
        elif mirrored:
            # In opposite directions, so that one disturbance does not hit both pairs of a case.
            own.reverse()
        while True:
            with self._lock:
                if not (own := [case for case in own if self._taken[case] < self._repeats]):
                    return
                own.remove(case := min(own, key=self._taken.__getitem__))
                self._taken[case] += 1
                first = Side.HEAD if self._coins[case] == self._taken[case] % 2 else Side.BASE
            yield case, first

    def cancel(self) -> None:
        self._repeats = 0


class Lanes:
    def __init__(
        self,
        suite: Path,
        variables: Mapping[str, str],
        cores: Cores,
        early: EarlyRoot | None = None,
    ) -> None:
        self.subjects: Subjects = {}
        """What the next `reload` or `run` imports."""
        self._cores = cores
        self._stopping = threading.Event()
        # Two at least: the pairs of a case must not share an import.
        self._lanes = [
            _Lane(bool(index % 2), suite, variables, self._stopping, not index, early)
            for index in range(max(2, len(cores.single)))
        ]
        self._round = 0
        self._coins = self._new_coins()
        self._starting: dict[_Lane, Future[None]] = {}
        self._pool = ThreadPoolExecutor(len(cores.single))

    def _new_coins(self) -> dict[_Lane, bool]:
        """Neighbours import in opposite orders. The order in any other two lanes is independent."""
        coins = [_toss() for _ in self._lanes]
        return {lane: coins[index // 2] for index, lane in enumerate(self._lanes)}

    def expect(self, cases: Sequence[Case]) -> None:
        """If any of these cases compiles, has the roots import torch's compiler."""
        if any(case.compiles for case in cases):
            wait(self._starting.values())
            for lane in self._lanes:
                lane.add_compiler()

    def lend_root(self, runtime: Runtime) -> Process | None:
        """A root with the usual hash seed and no compiler, to fork from until the next round."""
        lane = self._lanes[0]
        fits = lane.usual_seed and not lane.compiler and not _need_two_roots(self.subjects)
        return lane.root(runtime)[1] if fits else None

    def start_loading(self) -> None:
        """Starts importing in the two lanes that any work needs. A later load raises failures."""
        subjects = self.subjects

        def load(lane: _Lane, earlier: list[Future[None]]) -> None:
            if earlier and not (_need_two_roots(subjects) or self._stopping.is_set()):
                lane.root(subjects[Side.HEAD].runtime)
            # Lanes load one at a time, to leave a core for the caller's import, which all wait for.
            wait(earlier)
            lane.load(subjects, self._coins[lane], new_hash_seed=False)

        for lane in self._lanes[:2]:
            self._starting[lane] = self._pool.submit(load, lane, list(self._starting.values()))

    def check_first_imports(self, modules: Sequence[str]) -> None:
        """Raises ImportFailure if one of `modules` works as a first import on base only."""

        def check(lane: _Lane) -> None:
            base, head = (partial(lane.import_error, self.subjects, side) for side in Side)
            for module in modules[lane.mirrored :: 2]:
                # Twice, since one failure may be the machine's fault.
                if (error := head(module) and head(module)) and not base(module):
                    told = f"As a program's first import, {module} works on base only:\n{error}"
                    raise ImportFailure({Side.HEAD: told})

        if modules:
            self._each(self._lanes[:2], self._cores.single, check)

    def switch_to(self, suite: Path, timeout: float) -> None:
        """Serves another suite from now on, without importing the subjects again."""

        def prepare(lane: _Lane) -> None:
            for launcher in lane.sides.values():
                launcher.prepare(suite, timeout)

        self._load(2)
        for lane in self._lanes:
            lane.switched_to = suite, timeout
        self._each([lane for lane in self._lanes if lane.sides], self._cores.single, prepare)

    def on_each_core(self, work: Callable[[Sides], None]) -> None:
        """Runs `work` at once in the loaded lanes, for a caller with a queue of its own."""
        loaded = [lane for lane in self._lanes if lane.serves(self.subjects, self._round)]
        self._each(loaded, self._cores.single, lambda lane: work(lane.sides))

    def close(self) -> None:
        self._stopping.set()
        wait(self._starting.values(), _SECONDS_TO_LOAD)
        # Ending the roots first ends every worker, which frees lanes that wait on one.
        self._end_roots()
        self._pool.shutdown()
        # A root that was still starting has been added since.
        self._end_roots()
        for lane in self._lanes:
            lane.templates.close()
            lane.stem.close()

    def _end_roots(self) -> None:
        with ThreadPoolExecutor(len(self._lanes)) as pool:
            list(pool.map(lambda lane: lane.roots.close(), self._lanes))

    def _each(
        self, lanes: Sequence[_Lane], places: Sequence[CPUs], work: Callable[[_Lane], None]
    ) -> None:
        """Runs `work` for each lane on CPUs of its own. If places are few, lanes take turns."""

        def pinned(lane: _Lane, cpus: CPUs) -> None:
            lane.pin(cpus)
            work(lane)

        wait([self._starting[lane] for lane in lanes if lane in self._starting])
        for start in range(0, len(lanes), len(places)):
            together = zip(lanes[start:], places, strict=False)
            futures = [self._pool.submit(pinned, *placed) for placed in together]
            wait(futures)
            for future in futures:
                future.result()

    @property
    def versions(self) -> dict[Side, dict[str, str]]:
        return {side: launcher.versions for side, launcher in self._lanes[0].sides.items()}

    def room_for(self, cases: Sequence[Case]) -> int:
        """How many pairs of each case can run at once: an even number, or 0."""
        groups = self._by_places(cases).items()
        fitting = min((len(places) // len(group) for places, group in groups), default=0)
        return min(_MOST_PAIRS_AT_ONCE, fitting // 2 * 2)

    def reload(self, jobs: int = 2, new_hash_seed: bool = False, may_keep: bool = False) -> bool:
        """Starts a round of `jobs` pairs, with imports that no earlier round has used.

        A new hash seed restarts the roots, so it is rationed. With `may_keep`, the old imports are
        kept unless a restart is due. Returns whether the imports are new.
        """
        jobs = max(2, jobs)
        restarts = new_hash_seed and all(lane.may_restart for lane in self._lanes[:jobs])
        if may_keep and self._round and not restarts:
            return False
        # The first round takes over the imports from before it.
        if self._round:
            self._coins = self._new_coins()
        self._round += 1
        # All at once, since the round waits for the slowest.
        self._load(jobs, restarts)
        return True

    def _load(self, jobs: int, new_hash_seed: bool = False) -> None:
        def load(lane: _Lane, new_hash_seed: bool) -> None:
            if not lane.serves(self.subjects, self._round):
                lane.load(self.subjects, self._coins[lane], new_hash_seed)
            lane.round = self._round

        needed, places = self._lanes[:jobs], self._cores.single
        try:
            self._each(needed, places, lambda lane: load(lane, new_hash_seed))
        except ImportFailure:
            # One failure may be the machine's fault.
            self._each(needed, places, lambda lane: load(lane, False))

    def run(self, cases: Sequence[Case], job: Job, repeats: int = 1) -> None:
        """Runs `job` for each case in `repeats` different lanes: 1, 2, or what `room_for` says."""
        for places, group in self._by_places(cases).items():
            jobs = max(repeats, min(len(places), repeats * len(group)))
            if (queue := _Queue(group, repeats)).has_import:
                # While one lane traces the import, another gets ready for its pairs.
                jobs = max(jobs, min(2, len(places)))
            self._load(jobs)
            self._each(self._lanes[:jobs], places, partial(self._work, queue, job))

    def _by_places(self, cases: Sequence[Case]) -> dict[tuple[CPUs, ...], list[Case]]:
        groups: dict[tuple[CPUs, ...], list[Case]] = {}
        for case in cases:
            groups.setdefault(self._cores.places(case), []).append(case)
        return groups

    def _work(self, queue: _Queue, job: Job, lane: _Lane) -> None:
        try:
            if queue.has_import:
                import_timing.parents(lane.sides)
            for case, first in queue.jobs(lane.mirrored):
                if self._stopping.is_set():
                    return
                job(case, lane.sides, first)
        except BaseException:
            queue.cancel()
            raise
        for launcher in lane.sides.values():
            launcher.release()


def _need_two_roots(subjects: Subjects) -> bool:
    return len({subject.runtime.path for subject in subjects.values()}) > 1


def _toss() -> bool:
    return random.SystemRandom().random() < 0.5
