"""The default runtime: a virtual environment in the cache, installed once and never changed."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from ..base import paths, pins, scratch, shell, store
from ..base.errors import BenchError
from ..base.shell import without_credentials
from ..repo.source import is_url
from . import gpu, runtime
from .offline import Prepared
from .runtime import Runtime, Variables

log = logging.getLogger(__name__)

PIPS_CHOICE = "pip"
NEWEST = "newest"
"""Given as torch's version, it selects the newest one that the index has."""
_PIP_SOURCES = r"^\S+\.(index-url|extra-index-url|find-links|no-index)='[^']"
_RARELY_IMPORTED = r"site-packages/(.*/tests|transformers/models)/"


class _Refused(BenchError):
    """pip ran, and could not install what was asked."""


def pip_requirement(name: str, version: str) -> str:
    """A matrix entry as a pip requirement."""
    name = name.removeprefix("pip+")
    return f"{name}=={version}" if re.match(r"\d", version) else f"{name} {version}".strip()


def index_url(choice: str) -> str:
    """The index that a value of TORCHRL_BENCH_TORCH_INDEX names."""
    if is_url(choice):
        return choice
    if re.fullmatch(r"(nightly/|test/)?(cpu|cu\d+|rocm[\d.]+)", choice):
        return f"{pins.TORCH_INDEX}/{choice}"
    raise BenchError(
        f"TORCHRL_BENCH_TORCH_INDEX is {choice!r}. Set it to cpu, a CUDA version such as cu130, "
        f"nightly/cpu, nightly/cu130, the URL of an index, or {PIPS_CHOICE}."
    )


def _pip_has_own_sources() -> bool:
    command = shell.python_module(sys.executable, "pip")
    listed = shell.run(*command, "config", "list", failure="pip cannot read its configuration.")
    return bool(re.search(_PIP_SOURCES, listed.decode(errors="replace"), re.MULTILINE))


@dataclass(frozen=True)
class Recipe:
    python: str
    """The interpreter's path."""
    matrix: Mapping[str, str]
    """Version by package."""
    torch_index: str | None = None
    """By default, pip's index if there is a GPU or a mirror, and else PyTorch's CPU index."""
    prepared: Prepared | None = None
    variables: Variables = ()
    """Environment variables for pip, and for each build on this runtime."""

    @property
    def _wanted(self) -> list[str]:
        entries = self.matrix.items()
        return [*sorted(pip_requirement(*entry) for entry in entries), *pins.ENVIRONMENT]

    @cached_property
    def _index(self) -> str | None:
        if self.prepared or self.torch_index == PIPS_CHOICE:
            return None
        if self.torch_index:
            return index_url(self.torch_index)
        return None if gpu.cards() or _pip_has_own_sources() else index_url("cpu")

    def newest_torch(self) -> str:
        """The newest version that the index has for this Python."""
        code = "import platform; print(platform.python_version())"
        python = shell.run(self.python, "-c", code, failure=f"{self.python} does not start.")
        variables = self.prepared.variables if self.prepared else {}
        listed = shell.run(
            *shell.python_module(sys.executable, "pip"),
            *("index", "versions", "torch", f"--python-version={python.decode().strip()}"),
            *["--pre"] * ("nightly" in (self.torch_index or "")),
            env=_only(self._index) if self._index else variables,
            failure="pip cannot find the newest torch. Name a version with TORCHRL_BENCH_TORCH.",
        )
        # Leave out the local part, such as +cpu, which the index chooses.
        return str(re.findall(r"(?m)^torch \(([^)+]+)", listed.decode())[0])

    @property
    def _deciding_variables(self) -> Variables:
        """The variables that can change what is installed, and so need a runtime of their own.

        torch takes gigabytes, so the runtime is shared whatever the other variables are. Built-in
        packages come as wheels, but a user's may be compiled, and its build may read any variable.
        """
        may_compile = not all(
            name in ("torch", "numpy") or _is_optional(name) for name in self.matrix
        )
        return tuple(pair for pair in self.variables if may_compile or pair[0].startswith("PIP_"))

    @cached_property
    def _name(self) -> str:
        probe = "import sys; print(sys.version, sys.base_prefix)"
        interpreter = shell.run(self.python, "-c", probe, failure=f"{self.python} does not start.")
        parts = [interpreter.decode(), self._wanted, *self._deciding_variables]
        # torch's source is part of the name: nodes with and without a GPU may share a cache.
        if self.prepared and self.prepared.torch_wheels:
            return store.key(*parts, self.prepared.torch_wheels)
        if not self._index:
            return store.key(*parts)
        return store.key(*parts, without_credentials(self._index))

    @property
    def is_installed(self) -> bool:
        return paths.cache("runtimes", self._name).is_dir()

    def ensure(self) -> Runtime:
        path = store.folder("runtimes", self._name, self._create)
        return Runtime(path, self.prepared, build_variables=self.variables)

    def _create(self, path: Path) -> None:
        if self.prepared and not self.prepared.torch_wheels:
            raise BenchError(
                f"{self.prepared.folder} holds no torch. Name an environment that has one with "
                "--python, or prepare the folder again without --without-torch."
            )
        log.info("Installing %s (once; a few minutes)", ", ".join(self._wanted))
        new = Runtime(path, self.prepared, build_variables=self.variables)
        shell.run(
            *shell.python_module(sys.executable, "virtualenv"),
            *("--no-periodic-update", "-p", self.python, path),
            failure="virtualenv could not create the environment.",
        )
        self.fetch(new.pip(), ["install", "--no-compile"], new.variables())
        # pip would compile every file on one core, which takes most of an install.
        new.compile_bytecode(path, "-x", _RARELY_IMPORTED)
        failure = "torch does not import in the new environment. Check the matrix."
        runtime.check_torch(new, failure)
        (path / "facts.json").write_text(json.dumps(runtime.survey(new.python, {}, failure)))

    def fetch(self, pip: list[str | Path], action: list[str], variables: dict[str, str]) -> None:
        """Runs `pip install` or `pip wheel` on the matrix. Skips optional packages that fail."""
        failure = (
            "pip could not install the environment. Check the versions in the matrix of "
            "asv.conf.json, and TORCHRL_BENCH_TORCH if it is set. --python uses a torch that is "
            "already installed."
        )
        if self.prepared:
            failure += " A prepared folder's torch fits only the Python that prepared it."

        def run(*arguments: str, env: Mapping[str, str] | None = None) -> None:
            env = {"PIP_USER": "false", **variables, **(env or {})}
            shell.run(*pip, *arguments, "--quiet", env=env, failure=failure, error=_Refused)

        others = {k: pip_requirement(k, v) for k, v in self.matrix.items() if k != "torch"}
        optional = [line for name, line in others.items() if _is_optional(name)]
        with self._torch(run) as torch:
            needed = [*action, *torch, *pins.ENVIRONMENT]
            needed += [line for line in others.values() if line not in optional]
            try:
                run(*needed, *optional)
                return
            except _Refused:
                run(*needed)
            for line in optional:
                try:
                    run(*needed, line)
                    needed.append(line)
                except _Refused as error:
                    reason = shell.tail(str(error).removeprefix(failure), 3)
                    log.warning("%s does not install here, so its cases skip:\n%s", line, reason)

    @contextmanager
    def _torch(self, run_pip: Callable[..., None]) -> Iterator[list[str]]:
        """Yields pip's arguments for torch, after downloading torch alone from a chosen index."""
        requirement = pip_requirement("torch", self.matrix["torch"])
        if not self._index:
            yield [requirement]
            return
        index, shown = self._index, without_credentials(self._index)
        with scratch.folder() as folder:
            only = _only(index)
            try:
                log.info("Downloading %s from %s", requirement, shown)
                run_pip("download", "--no-deps", f"--dest={folder}", requirement, env=only)
            except BenchError as error:
                failed = f"pip could not get {requirement} from {shown}."
                if self.torch_index:
                    raise BenchError(
                        f"{failed} Check TORCHRL_BENCH_TORCH_INDEX, or name a version that it has "
                        f"with TORCHRL_BENCH_TORCH.\n{shell.tail(str(error), 3)}"
                    ) from None
                log.warning("%s Taking pip's own, which is usually the large CUDA build", failed)
            wheels = [str(file) for file in folder.iterdir()] or [requirement]
            # CUDA and nightly builds depend on packages that only their own index has.
            yield [*wheels, *[f"--extra-index-url={index}"] * bool(self.torch_index)]


def _only(index: str) -> dict[str, str]:
    """The environment variables that restrict pip to one index."""
    return {f"PIP_{name}": index for name in ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS")}


def _is_optional(name: str) -> bool:
    return canonicalize_name(name.removeprefix("pip+").partition("[")[0]) in pins.OPTIONAL
