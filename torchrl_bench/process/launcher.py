"""Gives each case a process in which one subject is imported and checked."""

import gc
import os
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..environments.builds import Subject
from ..environments.runtime import Runtime
from ..worker.running import loading, paired_case
from . import head_start, processes
from .processes import Process, ProcessFailure


@dataclass(frozen=True)
class Host:
    """Starts root processes, which have imported torch and the simulators, and no TorchRL."""

    runtime: Runtime
    suite: Path
    variables: Mapping[str, str]

    @contextmanager
    def start(self) -> Iterator[Process]:
        with self.start_with_bare() as (root, _):
            yield root

    @contextmanager
    def start_with_bare(self, early: "EarlyRoot | None" = None) -> Iterator[tuple[Process, "Bare"]]:
        """Yields a root and its `Bare`. Takes over `early` if it is this host's and unused."""
        starting = early if early and early.host == self and early.root else EarlyRoot(self)
        root, starting.root = starting.root, None
        with starting.stack.pop_all():
            assert root
            yield root, starting.loading.result()

    def load(self, template: Process, subject: Subject) -> "Launcher":
        versions = template.call(loading.build, str(subject.path))
        return Launcher(self, template, subject, versions | self.runtime.describe())


class EarlyRoot:
    """A root that imports torch while its owner does something else."""

    def __init__(self, host: Host) -> None:
        self.host, self.stack = host, ExitStack()
        # Entered first, so these two close after the root ends, which unblocks its waiters.
        self._forks = self.stack.enter_context(ExitStack())
        thread = self.stack.enter_context(ThreadPoolExecutor(1))
        root = self.stack.enter_context(head_start.root(host.runtime, host.suite, host.variables))
        self.loading = thread.submit(self._load, root)
        self.root: Process | None = root
        """None once `Host.start_with_bare` has taken it over."""

    def _load(self, root: Process) -> "Bare":
        root.receive(processes.START_TIMEOUT)
        bare = Bare(self._forks.enter_context(root.fork()))
        self._forks.callback(bare.stem.close)
        root.call(loading.shared)
        return bare

    def close(self) -> None:
        if self.root:
            self.root.kill()
        self.stack.close()


@dataclass
class Stem:
    """A fork that has imported tensordict, which is a third of a template's imports.

    Both sides must fork from it, so that its bias cancels out, as the root's does.
    """

    seconds: float = 0
    """How long the import of tensordict took, or 0 if there is no such fork."""
    _process: Process | None = None
    _source: Subject | None = None
    _stack: ExitStack = field(default_factory=ExitStack)

    def parent(self, root: Process, subjects: Collection[Subject]) -> Process:
        """The templates' parent: this stem if the subjects share dependencies, else `root`."""
        first, *others = subjects
        if others and all(other.dependencies == first.dependencies for other in others):
            # A stem made from another subject is not reused: that build may have left the cache.
            if self._process and self._source in subjects:
                with suppress(ProcessFailure):
                    self._process.call(os.getpid)
                    return self._process
            self.close()
            # What fails here fails again in the templates, which say whose fault it is.
            with suppress(ProcessFailure):
                process = self._stack.enter_context(root.fork())
                # A deeper folder would leave less room for the paths of sockets.
                process.scratch_of_forks = root.scratch
                self.seconds = process.call(loading.tensordict_of, str(first.path))
                self._process, self._source = process, first
                return process
        self.close()
        return root

    @property
    def pids(self) -> list[int]:
        return [self._process.pid] if self._process else []

    def close(self) -> None:
        self._process, self.seconds = None, 0
        self._stack.close()


@dataclass
class Bare:
    """A fork of a root, taken when it had imported only torch. Imports are timed in its forks."""

    _process: Process
    stem: Stem = field(default_factory=Stem)
    pairs: int = 0
    """How many pairs it has served."""

    @property
    def pids(self) -> list[int]:
        return [self._process.pid, *self.stem.pids]

    @cached_property
    def process(self) -> Process:
        """The process, with the garbage collector on: collections are a large part of an import."""
        self._process.call(gc.collect)
        self._process.call(gc.enable)
        return self._process


@dataclass
class Launcher:
    host: Host
    template: Process
    """The process that cases fork from. It has imported the subject, and has run nothing."""
    subject: Subject
    versions: dict[str, str]
    bare: Bare | None = None
    """The `Bare` of the template's root. Only a lane sets it."""
    modules: frozenset[str] = frozenset()
    """What the template has imported, once it is prepared."""
    _kept: Process | None = field(default=None, init=False)
    _keeping: ExitStack = field(default_factory=ExitStack, init=False)

    def prepare(self, suite: Path, timeout: float = processes.START_TIMEOUT) -> None:
        """From now on, the forks run the cases of this suite."""
        self.host = replace(self.host, suite=suite)
        self.template.call(loading.whole_suite, str(suite), timeout=timeout)
        self.modules = self.template.call(loading.imported)

    @cached_property
    def _forks_can_use_cuda(self) -> bool:
        """False if an import has initialised the CUDA driver, which forks then cannot use."""
        with self.template.fork() as probe:
            try:
                probe.call(paired_case.start_cuda)
            except ProcessFailure:
                return False
        return True

    @contextmanager
    def worker(self, cuda: bool) -> Iterator[Process]:
        """A new process, which ends with the block."""
        if not cuda or self._forks_can_use_cuda:
            with self.template.fork() as worker:
                yield worker
            return
        with processes.start(self.host.runtime, self.host.variables) as new, new.fork() as worker:
            worker.call(loading.torch_alone, str(self.host.suite))
            worker.call(loading.shared)
            self.host.load(worker, self.subject)
            yield worker

    def kept_cuda_worker(self) -> Process:
        """The same process until `release`, so that many cases pay for one CUDA context."""
        if self._kept is None:
            self._kept = self._keeping.enter_context(self.worker(cuda=True))
        return self._kept

    def release(self) -> None:
        self._kept = None
        self._keeping.close()


@contextmanager
def launch(
    subject: Subject, suite: Path, variables: Mapping[str, str] | None = None
) -> Iterator[Launcher]:
    host = Host(subject.runtime, suite, variables or {})
    with host.start() as root, root.fork() as template:
        yield host.load(template, subject)
