"""TorchRL's native extension, compiled against the torch that will load it."""

import functools
import json
import logging
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..base import paths, scratch, shell, store
from ..base.errors import BenchError, BuildError
from ..repo.git import Repository
from . import declared
from .declared import Flags
from .runtime import Runtime, Variables, survey

log = logging.getLogger(__name__)

_LIBRARY = "_torchrl.so"
_STAND_IN = paths.STANDALONE / "stand_in.py"
_STANDARDS = {"17": 201703, "20": 202002}
"""The value of __cplusplus under each C++ standard."""


class Extension(NamedTuple):
    folder: Path | None
    """The module's folder. None if the commit has no C++, or this machine cannot compile it."""
    flags: Flags


class _Recipe(NamedTuple):
    sources: str
    """The object id of torchrl/csrc."""
    flags: Flags
    wants_cuda: bool
    toolkit: str | None
    name: str
    """The name of the extension's folder in the cache."""

    @property
    def is_compiled(self) -> bool:
        return paths.cache("native", self.name).is_dir()


class Toolchain(NamedTuple):
    compiler: str
    standard: str
    """The C++ standard that torch needs, such as "20"."""
    obstacle: str
    """Why nothing can be compiled, or ""."""
    remedy: str


def _compiler(variables: dict[str, str]) -> list[str]:
    return shlex.split((os.environ | variables).get("CXX") or "c++")


@functools.cache
def _version(*compiler: str) -> str:
    """What the compiler says of itself, or "" if it does not run."""
    try:
        return shell.run(*compiler, "--version", env={"LC_ALL": "C"}, failure="").decode()
    except BenchError:
        return ""


def toolchain(python: Path | str, variables: dict[str, str]) -> Toolchain:
    """Checks that the C++ compiler and Python's headers can build an extension."""
    facts = survey(python, variables, f"{python} does not start.")["python"]
    compiler = _compiler(variables)
    standard = facts["cxx_standard"]
    found = functools.partial(Toolchain, compiler[0], standard)
    if not shutil.which(compiler[0], path=variables.get("PATH")):
        return found("there is no C++ compiler", "Install g++, or set CXX.")
    if not Path(facts["include"], "Python.h").exists():
        return found("Python's headers are missing", "Install them (Debian: python3-dev).")
    try:
        shell.run(
            *(*compiler, f"-std=c++{standard}", "-fsyntax-only", "-xc++", "-"),
            stdin=b'static_assert(__cplusplus >= %d, "");\n' % _STANDARDS.get(standard, 0),
            env=variables,
            failure="",
        )
    except BenchError:
        obstacle = f"{compiler[0]} cannot compile C++{standard}, which this torch needs"
        return found(obstacle, "Install g++ 11 or later, or set CXX to such a compiler.")
    return found("", "")


def matching_toolkit(torch_cuda: str, variables: Variables = ()) -> str | None:
    """The CUDA toolkit's version, if it has the major version that torch was built with."""
    given = os.environ | dict(variables)
    home = given.get("CUDA_HOME") or given.get("CUDA_PATH")
    if home:
        nvcc = shutil.which(Path(home, "bin", "nvcc"))
    else:
        nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc or not torch_cuda:
        return None
    banner = shell.run(nvcc, "--version", failure=f"{nvcc} does not run.").decode()
    match = re.search(r"release ((\d+)\.\d+)", banner)
    return match[1] if match and match[2] == torch_cuda.split(".")[0] else None


def _recipe(runtime: Runtime, repo: Repository, commit: str) -> _Recipe | None:
    sources = repo.object_id(f"{commit}:torchrl/csrc")
    if sources is None:
        return None
    names = repo.git("ls-tree", "-r", "--name-only", sources).splitlines()
    wants_cuda = any(name.endswith(".cu") for name in names) and runtime.has_gpu
    variables = runtime.build_variables
    toolkit = matching_toolkit(runtime.torch["cuda"], variables) if wants_cuda else None
    flags = declared.flags(repo, commit, bool(toolkit), variables)
    # torch compiles for the GPU that it sees, and nodes with different ones may share a cache.
    target = toolkit and [toolkit, runtime.gpu]
    # A side that an earlier compiler built must not be compared with one of today's.
    tools = runtime.torch, runtime.abi, _version(*_compiler(dict(variables)))
    name = store.key(sources, *tools, target, *flags.key_parts, *variables)
    return _Recipe(sources, flags, wants_cuda, toolkit, name)


def can_wait(repo: Repository, sides: Sequence[tuple[Runtime, str]]) -> bool:
    """Whether compiling can be put off: a stand-in saves a compilation, and hides no change."""
    try:
        recipes = [(runtime, _recipe(runtime, repo, commit)) for runtime, commit in sides]
    except BuildError:
        return False
    uncompiled = {
        recipe: runtime for runtime, recipe in recipes if recipe and not recipe.is_compiled
    }
    # A change to the C++ or its flags is compiled at once: it may not compile at all.
    if not uncompiled or len({r and (r.sources, r.flags) for _, r in recipes}) > 1:
        return False
    # Loading the library registers its operators, so a stand-in would not see them being used.
    if any(r and repo.ask("grep", "-l", "TORCH_LIBRARY", r.sources) for _, r in recipes):
        return False
    return not any(toolchain(r.python, r.variables()).obstacle for r in uncompiled.values())


def ensure(runtime: Runtime, repo: Repository, commit: str, stand_in: bool = False) -> Extension:
    """The commit's extension, or with `stand_in` a placeholder that reports when it is used."""
    if not (recipe := _recipe(runtime, repo, commit)):
        return Extension(None, Flags())
    sources, flags, wants_cuda, toolkit, name = recipe
    if stand_in:
        name = store.key(name, _STAND_IN.read_text())
        folder = store.folder("native", name, lambda to: shutil.copy(_STAND_IN, to / "_torchrl.py"))
        return Extension(folder, flags)
    if wants_cuda and not toolkit:
        log.warning("No nvcc for CUDA %s: the extension gets no CUDA part", runtime.torch["cuda"])
    if not recipe.is_compiled:
        tools = toolchain(runtime.python, runtime.variables())
        if tools.obstacle:
            log.warning("Prioritized replay will skip: %s. %s", tools.obstacle, tools.remedy)
            return Extension(None, flags)

    def compile_into(folder: Path) -> None:
        log.info("Compiling TorchRL's native extension (once for these sources; about a minute)")
        with scratch.folder() as root:
            repo.export(sources, root / "torchrl" / "csrc")
            shell.run(
                *shell.python_script(runtime.python, paths.STANDALONE / "compile_native.py"),
                *(root, "cuda" if toolkit else "cpu", json.dumps(flags._asdict())),
                env=runtime.variables(),
                failure=f"The native extension of {commit[:8]} does not compile or load. "
                "With CXX=none it is left out, and prioritized replay skips.",
                error=BuildError,
            )
            shutil.copy(root / _LIBRARY, folder)

    return Extension(store.folder("native", name, compile_into), flags)
