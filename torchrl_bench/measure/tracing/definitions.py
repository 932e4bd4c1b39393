"""A digest of everything in a build that a case can depend on: its code, and what import did."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from ...base import paths, shell, store
from ...environments.builds import Subject
from ...environments.runtime import TORCHRL_PACKAGES, Runtime
from ...process.launcher import Host
from ...process.processes import Process, ProcessFailure
from ...repo import outline
from ...repo.outline import TOP_LEVEL, Function, Sources
from ...suite import catalog
from ...worker.graph_hash import short
from ...worker.tracing import bindings
from ...worker.tracing.bindings import Bindings
from ...worker.tracing.trace_hook import ANY, INCIDENTAL
from . import parsed
from .parsed import File

PATCHES, REGISTRIES, RELEASE = "patches", "registries", "release"
"""The keys for what import did to other libraries, and for the version and the list of files."""
DATA = "data"
_PROSE = (".pyi", ".md", ".rst", "py.typed")
_IMPORT_SECONDS = 600
_SCRIPTS = ("__main__", "conftest", "setup")


_BINDINGS = TypeAdapter(tuple[Bindings, dict[str, str]])
"""A cached import: its bindings, and digests of the environment variables that it read."""


@dataclass(frozen=True)
class Definitions:
    sources: Sources
    files: dict[str, File]
    imported: Bindings
    version: str

    @cached_property
    def digests(self) -> dict[str, str]:
        """Every digest, under a key such as `code FILE:NAME` or `value MODULE:NAME`."""
        imported, found = self.imported, dict[str, str]()
        kinds = {"value": imported.values, "methods": imported.methods, "prose": imported.prose}
        for kind, digests in kinds.items():
            by_module = dict[str, list[tuple[str, str]]]()
            for key, digest in digests.items():
                found[f"{kind} {key}"] = digest
                by_module.setdefault(key.partition(":")[0], []).append((key, digest))
            found |= {f"{kind} {module}:{ANY}": short(all_) for module, all_ in by_module.items()}
            found[f"{kind} {ANY}:{ANY}"] = short(digests)
        for file, contents in self.files.items():
            for name, (digest, _) in contents.code.items():
                key = f"{file}:{name}"
                found[f"code {key}"] = short(digest, imported.functions.get(key))
        others = sorted(self.sources.keys() - self.files.keys())
        found |= {f"file {f}": hashlib.sha256(text).hexdigest() for f, text in self.sources.items()}
        # No trace shows native code opening a data file, or a check that a file exists. So every
        # case depends on all data files.
        data = (file for file in others if not outline.is_native(file))
        found[DATA] = short([(f, f.endswith(_PROSE) or found[f"file {f}"]) for f in data])
        # A case can call a registered operator without naming the extension.
        registers = any(b"TORCH_LIBRARY" in self.sources[f] for f in others if "/csrc/" in f)
        operators = _extension(self.sources) * registers
        return found | {
            PATCHES: short(sorted(imported.patches.items()), list(imported.effects), operators),
            REGISTRIES: short(sorted(imported.registries.items())),
            RELEASE: short(self.version, sorted(self.files)),
        }

    def function(self, file: str, qualified_name: str) -> Function:
        """The function that contains a piece of running code, or else the file's top level."""
        name = outline.owner(qualified_name)
        return file, name if file in self.files and name in self.files[file].code else TOP_LEVEL

    def statements(self, function: Function) -> list[tuple[int, int]]:
        file, name = function
        return self.files[file].code[name][1] if file in self.files else []


@dataclass
class Importer:
    """Gives the definitions of one build after another. It imports torch only once."""

    suite: Path
    variables: Mapping[str, str]
    borrow: Callable[[Runtime], Process | None] | None = None
    """Lends a running root process, if there is one like the importer's own."""
    _roots: dict[Path, Process] = field(default_factory=dict)
    _stack: ExitStack = field(default_factory=ExitStack)
    _last: dict[Subject, Definitions] = field(default_factory=dict)

    def close(self) -> None:
        self._stack.close()
        self._roots.clear()

    @cached_property
    def _makers(self) -> tuple[str, ...]:
        """Digests of the code that makes what is cached, and of the suite."""
        own = [
            paths.PACKAGE / "measure/tracing" / name for name in ("definitions.py", "footprints.py")
        ]
        makers = [*paths.WORKER.rglob("*.py"), *own]
        return store.digest(paths.PACKAGE, makers), parsed.makers(), catalog.digest(self.suite)

    def cache_folder(self, subject: Subject) -> Path:
        """The cache of imports and traces, shared by builds with this subject's dependencies."""
        # Native code and torch's own import read these variables, which no trace shows.
        unseen = {key: value for key, value in subject.runtime.describe().items() if key[0] == "$"}
        # In an existing environment, any package may come or go and decide what imports.
        # Its own TorchRL is hidden, and CI installs that anew for each commit.
        installed = subject.runtime.installed
        others = {n: installed[n] for n in installed if n not in TORCHRL_PACKAGES}
        packages = subject.dependencies, others
        name = store.key(*self._makers, *packages, dict(self.variables), unseen)
        return store.folder("traces", name, Path.touch)

    def of(self, subjects: Sequence[Subject]) -> list[Definitions]:
        """Imports each build that the cache lacks. Raises ProcessFailure if one does not import."""
        new = [subject for subject in dict.fromkeys(subjects) if subject not in self._last]
        try:
            known = self._last | dict(zip(new, self._read(new), strict=True))
        except ProcessFailure:
            # The root may be at fault.
            self.borrow = None
            self.close()
            raise
        self._last = {subject: known[subject] for subject in subjects}
        return [known[subject] for subject in subjects]

    def _root(self, runtime: Runtime) -> Process:
        if runtime.path not in self._roots:
            if self.borrow and (borrowed := self.borrow(runtime)):
                return borrowed
            host = Host(runtime, self.suite, self.variables)
            self._roots[runtime.path] = self._stack.enter_context(host.start())
        return self._roots[runtime.path]

    def _read(self, subjects: Sequence[Subject]) -> list[Definitions]:
        with ExitStack() as stack:
            started, found = [], []
            known = {d.sources[n]: f for d in self._last.values() for n, f in d.files.items()}
            for subject in subjects:
                sources, process = outline.sources(subject.path), None
                files = parsed.files(subject.path, sources, known)
                file = self.cache_folder(subject) / f"import-{subject.path.name}"
                stored = store.load(file, _BINDINGS)
                if not stored or stored[1] != variables(stored[1]):
                    process = stack.enter_context(self._root(subject.runtime).fork())
                    process.send(bindings.record, self._request(subject, sources, files))
                started.append((subject, sources, files, file, process, stored))
            for subject, sources, files, file, process, stored in started:
                if process:
                    imported: Bindings = process.receive(_IMPORT_SECONDS)
                    process.send(os._exit, 0)
                    store.save(file, _BINDINGS, stored := (imported, variables(imported.variables)))
                assert stored
                version = next(subject.path.glob("torchrl-*.dist-info/METADATA")).read_text()
                found.append(Definitions(sources, files, stored[0], version))
                # Compute the digests while the next build imports, or this build's process ends.
                _ = found[-1].digests
        return found

    def _request(
        self, subject: Subject, sources: Sources, files: dict[str, File]
    ) -> bindings.Request:
        defined = Counter(name for file in files.values() for name in file.defined)
        return bindings.Request(
            *(str(subject.path), str(self.suite), _extension(sources), _modules(sources)),
            namesakes={name for name, count in defined.items() if count > 1},
            effects={f"{subject.path}/{name}": file.effects for name, file in files.items()},
        )


def variables(names: Iterable[str]) -> dict[str, str]:
    """A digest of what each of these environment variables is now. The values may be secrets."""
    now = shell.clean_environment()
    listed = sorted(item for item in now.items() if not INCIDENTAL.fullmatch(item[0]))
    return {n: short(listed if n == ANY else now.get(n)) for n in sorted(names)}


def _extension(sources: Sources) -> str:
    built = (text for file, text in sources.items() if file.startswith("torchrl/_torchrl."))
    return hashlib.sha256(b"".join(built)).hexdigest()


def _modules(sources: Sources) -> list[str]:
    names = (outline.module_name(file) for file in sorted(sources) if file.endswith(".py"))
    return [name for name in names if name.rpartition(".")[2] not in _SCRIPTS]
