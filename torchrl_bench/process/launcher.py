"""Gives each case a process of its own, with one build imported and checked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..environments.builds import Subject
from ..environments.runtime import Runtime
from . import processes
from .processes import Process, ProcessFailure


@dataclass(frozen=True)
class Host:
    """How to start a process that has imported torch and the simulators, and no TorchRL."""

    runtime: Runtime
    suite: Path
    variables: Mapping[str, str]

    @contextmanager
    def start(self) -> Iterator[Process]:
        with processes.start(self.runtime, self.variables) as root:
            root.call("inside.loading.shared", str(self.suite))
            yield root

    def load(self, template: Process, build: Subject) -> "Launcher":
        versions = template.call("inside.loading.build", str(build.path))
        return Launcher(self, template, build, versions)


@dataclass(frozen=True)
class Launcher:
    host: Host
    template: Process
    """Has imported the build, and has run nothing."""
    build: Subject
    versions: dict[str, str]

    @cached_property
    def _forks_can_use_cuda(self) -> bool:
        """They cannot if some import has touched the driver."""
        with self.template.fork() as probe:
            try:
                probe.call("torch.cuda.synchronize")
            except ProcessFailure:
                return False
        return True

    @contextmanager
    def worker(self, cuda: bool) -> Iterator[Process]:
        if not cuda or self._forks_can_use_cuda:
            with self.template.fork() as worker:
                yield worker
            return
        with processes.start(self.host.runtime, self.host.variables) as bare, bare.fork() as worker:
            worker.call("inside.loading.shared", str(self.host.suite))
            self.host.load(worker, self.build)
            yield worker


@contextmanager
def launch(
    build: Subject, suite: Path, variables: Mapping[str, str] | None = None
) -> Iterator[Launcher]:
    host = Host(build.runtime, suite, variables or {})
    with host.start() as root, root.fork() as template:
        yield host.load(template, build)
