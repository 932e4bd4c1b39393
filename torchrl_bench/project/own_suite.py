"""A user's own suite, from `--suite` or `--script`: what it is, and the cases that it holds."""

import atexit
import functools
import json
import logging
import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..base import paths, scratch, shell, store
from ..base.errors import BenchError, BuildError
from ..base.settings import PREFIX, Settings
from ..environments import lending
from ..environments.builds import Builder
from ..measure.workbench import Workbench
from ..process import launcher
from ..process.processes import ProcessFailure
from ..repo.git import Repository
from ..suite import catalog, config_files, fingerprints
from ..worker.isolation import folders
from ..worker.kinds import manifest, marked_block, users
from ..worker.kinds.manifest import Entry, Manifest
from . import suite_files

log = logging.getLogger(__name__)

OWNER = "suite.txt"
"""The file in a results folder that names the user's suite whose results it holds."""
_ROOTS = "repository.txt"
"""The file beside it with the first commits of that suite's repository."""


@dataclass(frozen=True)
class OwnSuite:
    kind: str
    """`asv`, `pytest` or `script`."""
    path: Path
    files: Sequence[Path]
    """The files that may hold benchmarks."""
    arguments: Sequence[str] = ()
    """A script's arguments, or the part of a test's id after the file."""
    lookalikes: Sequence[tuple[Path, str]] = ()

    @property
    def _top(self) -> Path | None:
        return next((folder for folder in self.path.parents if (folder / ".git").exists()), None)

    @property
    def roots(self) -> set[str]:
        """The first commits of its repository, which all whole clones share. Empty if unknown."""
        if not self._top or (repo := Repository(self._top)).is_shallow():
            return set()
        return set((repo.ask("rev-list", "--max-parents=0", "HEAD") or "").split())

    def claim(self, results: Path) -> None:
        store.write(results / OWNER, self.name)
        if roots := self.roots:
            store.write(results / _ROOTS, "\n".join(sorted(roots)))

    @property
    def name(self) -> str:
        """The name of its results folder, which is the same in every clone of its repository."""
        top = self._top or self.path.anchor
        # The arguments count: they can change a script's version, which would replace its results.
        key = store.key(str(self.path.relative_to(top)), *self.arguments)
        return f"{self.path.stem}-{key[:8]}"

    @property
    def variables(self) -> dict[str, str]:
        """The environment variable that selects this suite."""
        if self.kind == "script":
            return {PREFIX + "SCRIPT": shlex.join([str(self.path), *self.arguments])}
        return {PREFIX + "SUITE": "::".join([str(self.path), *self.arguments])}

    def listed(
        self,
        builder: Builder,
        variables: Mapping[str, str],
        commits: Sequence[str],
        timeout: float | None,
    ) -> Path:
        """Imports the suite on the last of `commits` that works, and returns a file of its cases.

        `catalog.load` and the engine take that file as a suite. It lasts until the command ends.
        """
        folder = (stack := ExitStack()).enter_context(scratch.folder())
        atexit.register(stack.close)
        file, lent, files = folder / catalog.OWN_SUITE, folder / "lent", list(map(str, self.files))
        lending.lend(self.kind, lent)
        own = self.path if self.path.is_dir() else self.path.parent
        places = str(Path.cwd()), folders.outermost([Path.cwd(), own]), str(lent)
        suite = Manifest(
            self.kind, str(self.path), files, [*self.arguments], *places, {}, [], timeout
        )
        file.write_text(json.dumps(suite._asdict()))
        entries = self._import(Workbench(builder, file, variables), commits)
        self._check(entries)
        self._warn_of_other_revision(builder.repo, commits[-1])
        sources = self._add_versions(entries, builder.runtime.has_gpu)
        digests = {str(source): manifest.digest(str(source)) for source in sources}
        file.write_text(json.dumps(suite._replace(digests=digests, listing=entries)._asdict()))
        return file

    def _import(self, bench: Workbench, commits: Sequence[str]) -> list[Entry]:
        def on(commit: str, bench: Workbench) -> list[Entry]:
            subject = bench.builder.build(commit)
            with launcher.launch(subject, bench.suite, bench.variables) as started:
                return started.template.call(users.listing, str(bench.suite))

        errors, found = [], None
        for commit in dict.fromkeys(reversed(commits)):
            try:
                older = bench.compiling_on_demand(commit, commit, functools.partial(on, commit))
            except (BuildError, ProcessFailure) as error:
                errors.append(f"Could not load {self.path} on {commit[:8]}:\n{error}")
                continue
            found = older if found is None else _completed(found, older)
            if not any("unimportable" in entry["where"] for entry in found):
                break
        if found is None:
            raise BenchError(errors[0])
        return found

    def _check(self, entries: list[Entry]) -> None:
        self._warn_of_lookalikes(entries)
        if not entries and self.arguments:
            raise BenchError(f"{self.path} has no test {self.arguments[0]}. Give pytest's id.")
        if not entries:
            raise BenchError(suite_files.no_benchmarks(self.path))
        ((name, count),) = Counter(entry["asv"]["name"] for entry in entries).most_common(1)
        if count > 1:
            raise BenchError(f"{self.path} has two benchmarks named {name}. Rename one.")
        for where in (entry["where"] for entry in entries):
            if reason := where.get("unimportable"):
                last = shell.printable(shell.tail(reason, 1)).removeprefix("E   ")
                log.warning("%s does not import, so it has no cases: %s", where["file"], last)

    def _warn_of_lookalikes(self, entries: list[Entry]) -> None:
        places = [entry["where"] for entry in entries]
        broken = {place["file"] for place in places if "unimportable" in place}
        listed = {(place["file"], place["path"][-1]) for place in places if "path" in place}
        # A method may be listed under a subclass in another file.
        methods = {place["path"][-1] for place in places if len(place.get("path", ())) > 1}
        for file, name in self.lookalikes:
            if not ((str(file), name) in listed or name in methods or str(file) in broken):
                log.warning(
                    "%s in %s looks like a benchmark, but %s does not collect it. Check its name, "
                    "and that of its class",
                    *(name, file, self.kind),
                )

    def _warn_of_other_revision(self, repo: Repository, commit: str) -> None:
        inside = self.path.is_relative_to(repo.path.resolve())
        if inside and repo.ask("diff", "--name-only", commit, "--", f":(literal){self.path}"):
            log.warning(
                "%s differs from its state in %s. Every commit runs the files as they are on disk",
                *(self.path, commit[:8]),
            )

    def _add_versions(self, entries: list[Entry], has_gpu: bool) -> set[Path]:
        """Adds each entry's version, from its source files, and returns those files."""
        by_file, sources = defaultdict(list), set[Path]()
        for entry in entries:
            by_file[Path(entry["where"]["file"])].append(entry)
            entry["gating"]["may_use_gpu"] = has_gpu
        with_conftest = self.kind == "pytest"
        for file, found in by_file.items():
            versions = defaultdict[str, str](str)
            if file.is_file():
                sources.update(used := [file, *fingerprints.helpers(file, with_conftest)])
                arguments = self.arguments if self.kind == "script" else ()
                named = list(map(_digest, config_files.among(arguments)))
                more: list[object] = [found[0]["asv"]["code"], named] * (self.kind == "script")
                more += sorted(set(map(_digest, config_files.read_by(used, arguments))) - {*named})
                owners = {entry["where"]["owner"] for entry in found}
                versions |= fingerprints.versions(file, owners, with_conftest, *more)
            for entry in found:
                entry["asv"].setdefault("version", versions[entry["where"]["owner"]])
                entry["asv"]["version"] += entry["where"].get("revision", "")
        return sources


@functools.cache
def _digest(file: Path) -> str:
    return manifest.digest(str(file))


def _completed(entries: list[Entry], older: list[Entry]) -> list[Entry]:
    """Lists a file that fails to import as an older commit did, so that its cases are judged."""
    broken = {entry["where"]["file"] for entry in entries if "unimportable" in entry["where"]}
    older = [e for e in older if e["where"]["file"] in broken and "unimportable" not in e["where"]]
    mended = {entry["where"]["file"] for entry in older}
    return [entry for entry in entries if entry["where"]["file"] not in mended] + older


def chosen(settings: Settings) -> OwnSuite | None:
    if settings.suite and settings.script:
        raise BenchError("Both a suite and a script are named. Give --suite or --script.")
    if settings.script:
        return _script(settings.script)
    file, _, test = (settings.suite or "").partition("::")
    if test and (path := paths.from_user(file)).is_file():
        return OwnSuite("pytest", path, [path], [test])
    return _suite(paths.from_user(file)) if file else None


def checked_results(folder: Path, own: OwnSuite | None) -> Path:
    """Returns the folder. Raises if it is another suite's, whose benchmarks.json a run replaces."""
    owner = (folder / OWNER).read_text().strip() if (folder / OWNER).is_file() else None
    if (owner or (folder / "benchmarks.json").exists()) and owner != (own and own.name):
        raise BenchError(
            f"{folder} holds the results of another suite ({owner or 'the built-in one'}). "
            f"Set {PREFIX}RESULTS to a folder for this one, or unset it."
        )
    roots = own.roots if own and (folder / _ROOTS).is_file() else None
    if roots and roots.isdisjoint((folder / _ROOTS).read_text().split()):
        raise BenchError(
            f"{folder} holds the results of a suite with the same path in another repository. Set "
            f"{PREFIX}RESULTS to a folder for this one. If it is the same suite, whose history "
            f"was rewritten, remove {_ROOTS} from that folder."
        )
    return folder


def _script(text: str) -> OwnSuite:
    try:
        name, *arguments = [text] if os.path.isfile(text) else shlex.split(text)  # noqa: PTH113
    except ValueError as error:
        raise BenchError(f"--script {text}: {error}. Quote it as a shell command.") from None
    if not (path := paths.from_user(name)).is_file():
        raise BenchError(f"There is no script {path}. Write --script 'train.py ARGUMENTS'.")
    for helper in fingerprints.helpers(path, with_conftest=False):
        if not marked_block.has_markers(path) and marked_block.has_markers(helper):
            raise BenchError(
                f"{helper} has a marker, which counts only in the script itself. Move it to {path}."
            )
    return OwnSuite("script", path, [path], arguments)


def _suite(path: Path) -> OwnSuite:
    if not (path.is_dir() or (path.is_file() and path.suffix == ".py")):
        raise BenchError(
            f"{path} is neither a folder nor a .py file. Give one to --suite, and choose among "
            "its cases with -b."
        )
    if path.is_dir() and all((path / "torchrl" / n).exists() for n in ("__init__.py", "envs")):
        raise BenchError(f"{path} is a TorchRL clone. Name its benchmarks' folder or a file in it.")
    kind, files, lookalikes = suite_files.find(path)
    return OwnSuite(kind, path, files, lookalikes=lookalikes)
