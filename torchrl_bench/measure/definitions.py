"""A digest of everything in a build that a case can depend on: its code, and what import did."""

import ast
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from ..base import paths, store
from ..environments.builds import Subject
from ..environments.runtime import Runtime
from ..process.launcher import Host
from ..process.processes import Process, ProcessFailure
from ..repo import outline, syntax
from ..repo.outline import Function, Sources
from ..suite import catalog
from ..worker import bindings
from ..worker.bindings import Bindings
from ..worker.digests import short

TOP_LEVEL = "<module>"
PATCHES, REGISTRIES, RELEASE = "patches", "registries", "release"
"""The keys for what import did to other libraries, and for the version and the list of files."""
DATA, EXTENSION = "data", "extension"
_PROSE = (".pyi", ".md", ".rst", "py.typed")
_IMPORT_SECONDS = 600
_SCRIPTS = ("__main__", "conftest", "setup")

_Code = dict[str, tuple[str, list[tuple[int, int]]]]
"""By qualified name: a function's digest, and the first and last line of each statement."""
_FILE = TypeAdapter(tuple[_Code, list[str]])
_BINDINGS = TypeAdapter(Bindings)


@dataclass(frozen=True)
class Definitions:
    sources: Sources
    files: dict[str, tuple[_Code, list[str]]]
    """Each Python file's code, and a digest of each call that is a statement at its top level."""
    imported: Bindings
    version: str

    @cached_property
    def digests(self) -> dict[str, str]:
        """By key. A key is its kind, and then a file or a module, a colon and a name."""
        imported, by_module = self.imported, dict[str, list[tuple[str, str]]]()
        found = {f"value {key}": digest for key, digest in imported.values.items()}
        for key, digest in imported.values.items():
            if not digest.startswith("def "):
                by_module.setdefault(key.partition(":")[0], []).append((key, digest))
        found |= {f"value {module}:*": short(sorted(all_)) for module, all_ in by_module.items()}
        found |= {f"methods {key}": digest for key, digest in imported.methods.items()}
        found |= {f"home {key}": home for key, home in imported.homes.items()}
        calls = []
        for file, (code, of_file) in self.files.items():
            module = outline.module_name(file)
            calls += of_file * (module in imported.modules)
            for name, (digest, spans) in code.items():
                key = f"{module}:{name}"
                live, line = imported.functions.get(key), imported.lines.get(key, 0)
                found[f"code {file}:{name}"] = short(digest, live, sum(a < line for a, _ in spans))
        # Native code may open a data file, and no trace shows that.
        data = (f for f in self.sources if not f.endswith((".py", *_PROSE)) and not _is_native(f))
        found[DATA] = short(
            [(f, hashlib.sha256(self.sources[f]).hexdigest()) for f in sorted(data)]
        )
        found[EXTENSION] = _extension(self.sources)
        # Operators that the extension registers are called by no name of its own.
        if any(b"TORCH_LIBRARY" in text for f, text in self.sources.items() if "/csrc/" in f):
            calls.append(found[EXTENSION])
        return found | {
            PATCHES: short(sorted(imported.patches.items()), sorted(calls)),
            REGISTRIES: short(sorted(imported.registries.items())),
            RELEASE: short(self.version, sorted(self.files)),
        }

    def code_at(self, home: str) -> set[tuple[str, str]]:
        """The name and digest of a function, or of a class's methods, by `module:name`."""
        module, _, name = home.partition(":")
        path = module.replace(".", "/")
        return {
            (function, self.digests[f"code {file}:{function}"])
            for file in self.files.keys() & {f"{path}.py", f"{path}/__init__.py"}
            for function in self.files[file][0]
            if f"{function}.".startswith(f"{name}.")
        }

    def function(self, file: str, qualified_name: str) -> Function:
        """What holds a piece of running code: a function, or else the file's top level."""
        name = outline.owner(qualified_name)
        return file, name if file in self.files and name in self.files[file][0] else TOP_LEVEL

    def statements(self, function: Function) -> list[tuple[int, int]]:
        file, name = function
        return self.files[file][0][name][1] if file in self.files else []


def dependencies(subject: Subject) -> tuple[object, ...]:
    packages = {name: package.path.name for name, package in subject.packages.items()}
    return str(subject.runtime.path), subject.tensordict, packages


@dataclass
class Importer:
    """Gives the definitions of one build after another. It imports torch only once."""

    suite: Path
    variables: Mapping[str, str]
    _roots: dict[Path, Process] = field(default_factory=dict)
    _stack: ExitStack = field(default_factory=ExitStack)
    _last: dict[Subject, Definitions] = field(default_factory=dict)

    def close(self) -> None:
        self._stack.close()
        self._roots.clear()

    @cached_property
    def _makers(self) -> tuple[str, str]:
        """Digests of the code that makes what is cached, and of the suite."""
        own = [Path(__file__), Path(__file__).with_name("footprints.py")]
        makers = [*paths.WORKER.rglob("*.py"), Path(outline.__file__), Path(syntax.__file__), *own]
        return store.digest(paths.PACKAGE, makers), catalog.digest(self.suite)

    def cache_folder(self, subject: Subject) -> Path:
        """For what was seen of all builds with this subject's dependencies."""
        name = store.key(*self._makers, dependencies(subject), dict(self.variables))
        return store.folder("traces", name, Path.touch)

    def of(self, subjects: Sequence[Subject]) -> list[Definitions]:
        """Imports each build that the cache lacks. Raises ProcessFailure if one does not import."""
        new = [subject for subject in dict.fromkeys(subjects) if subject not in self._last]
        try:
            known = self._last | dict(zip(new, self._read(new), strict=True))
        except ProcessFailure:
            # The root may be at fault.
            self.close()
            raise
        self._last = {subject: known[subject] for subject in subjects}
        return [known[subject] for subject in subjects]

    def _root(self, runtime: Runtime) -> Process:
        if runtime.path not in self._roots:
            host = Host(runtime, self.suite, self.variables)
            self._roots[runtime.path] = self._stack.enter_context(host.start())
        return self._roots[runtime.path]

    def _read(self, subjects: Sequence[Subject]) -> list[Definitions]:
        with ExitStack() as stack:
            started, found = [], []
            for subject in subjects:
                sources, process = outline.sources(subject.path), None
                file = self.cache_folder(subject) / f"import-{subject.path.name}"
                if not (imported := store.load(file, _BINDINGS)):
                    process = stack.enter_context(self._root(subject.runtime).fork())
                    places = str(subject.path), str(self.suite)
                    process.send(bindings.record, *places, _extension(sources), _modules(sources))
                started.append((subject, sources, file, process, imported))
            for subject, sources, file, process, imported in started:
                files = {n: _file(t, file.parent) for n, t in sources.items() if n[-3:] == ".py"}
                if process:
                    store.save(file, _BINDINGS, process.receive(_IMPORT_SECONDS))
                    imported = store.load(file, _BINDINGS)
                assert imported
                version = next(subject.path.glob("torchrl-*.dist-info/METADATA")).read_text()
                found.append(Definitions(sources, files, imported, version))
        return found


def _is_native(file: str) -> bool:
    return file.startswith(("torchrl/csrc/", "torchrl/_torchrl."))


def _extension(sources: Sources) -> str:
    built = (text for file, text in sources.items() if file.startswith("torchrl/_torchrl."))
    return hashlib.sha256(b"".join(built)).hexdigest()


def _modules(sources: Sources) -> list[str]:
    names = (outline.module_name(file) for file in sorted(sources) if file.endswith(".py"))
    return [name for name in names if name.rpartition(".")[2] not in _SCRIPTS]


def _file(text: bytes, cache: Path) -> tuple[_Code, list[str]]:
    stored = cache / f"code-{hashlib.sha256(text).hexdigest()[:24]}"
    if known := store.load(stored, _FILE):
        return known
    functions, top_level = outline.outline(text)
    code: _Code = {TOP_LEVEL: (short(list(map(ast.dump, top_level))), [])}
    for name, definition in functions.items():
        spans = [(s.lines.start, s.lines.stop - 1) for s in definition.statements]
        code[name] = short(definition.code), spans
    # Such a call is made for its effect, which may be out of sight, as in native code.
    statements = (node for part in top_level for node in ast.walk(part))
    calls = [short(ast.dump(node)) for node in statements if isinstance(node, ast.Expr)]
    store.save(stored, _FILE, (code, calls))
    return code, calls
