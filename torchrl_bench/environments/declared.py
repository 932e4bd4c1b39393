"""What a commit says about itself: its version, its dependencies and its compiler flags."""

import functools
import logging
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import tomli
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..base import pins
from ..base.errors import BuildError
from ..repo.git import Repository
from . import setup_py
from .runtime import Variables

log = logging.getLogger(__name__)

# These flags do not change the generated code, or compile_native.py sets them itself. An old -std
# is dropped too, because torch does not compile as C++17.
_IGNORED_FLAGS = re.compile(r"-fdiagnostics-.*|-DWITH_CUDA|-std=(c|gnu)\+\+1\w")


class Flags(NamedTuple):
    """The native extension's flags. The default is what TorchRL's releases were built with."""

    cxx: tuple[str, ...] = ("-O3",)
    nvcc: tuple[str, ...] = ("-O3",)
    link: tuple[str, ...] = ()

    @property
    def key_parts(self) -> list["Flags"]:
        """The flags as parts of a key. The default adds none, so keys in stored results hold."""
        return [] if self == Flags() else [self]


@dataclass(frozen=True)
class Declared:
    version: str
    requirements: tuple[Requirement, ...]
    """All requirements except tensordict."""
    tensordict: SpecifierSet | None
    """tensordict's range, after the overrides in pins.toml. None if the commit declares none."""


def read(repo: Repository, commit: str) -> Declared:
    """What the commit declares. A full hash is cached: a gate asks often, and reading runs git."""
    is_hash = re.fullmatch(r"[0-9a-f]{40}", commit)
    return (_read if is_hash else _read.__wrapped__)(repo, commit, tuple(pins.OVERRIDES))


@functools.lru_cache
def _read(repo: Repository, commit: str, overrides: tuple[pins.Override, ...]) -> Declared:
    file = "pyproject.toml"
    try:
        project = tomli.loads(_text(repo, commit, file)).get("project", {})
        lines = project.get("dependencies")
        if lines is None:
            file = "setup.py"
            lines = _setup(_text(repo, commit, file), False, ()).arguments.get(
                "install_requires", []
            )
        if not isinstance(lines, list) or setup_py.UNKNOWN in lines:
            raise ValueError("its dependencies are not a plain list")
        requirements = [Requirement(line) for line in lines if line]
    except (ValueError, SyntaxError, TypeError, AttributeError) as error:
        raise BuildError(f"The {file} of {commit[:8]} is malformed: {error}") from None
    version = str(project.get("version") or _text(repo, commit, "version.txt") or 0).split()[0]
    names = ("tensordict", "tensordict-nightly")
    others = tuple(r for r in requirements if canonicalize_name(r.name) not in names)
    tensordict = next((r.specifier for r in requirements if r not in others), None)
    if file == "setup.py" and lines:
        tensordict = _of_its_time(tensordict, version)
    for override in overrides:
        if repo.is_ancestor(override.first, commit) and not repo.is_ancestor(
            override.last, f"{commit}^"
        ):
            tensordict = SpecifierSet(f"=={override.tensordict}")
    return Declared(version, others, tensordict)


def _of_its_time(declared: SpecifierSet | None, version: str) -> SpecifierSet:
    """Narrows setup.py's open range to tensordict 0.N, which TorchRL 0.N was developed on."""
    if declared is None:
        # The commit is from before tensordict was split off, but the suite still imports it.
        return SpecifierSet(f"=={pins.PACKAGES['tensordict'][0]}")
    match = re.match(r"\d+\.\d+", version)
    if match and declared.contains(f"{match[0]}.99"):
        return declared & f"=={match[0]}.*"
    return declared


def flags(repo: Repository, commit: str, cuda: bool, variables: Variables = ()) -> Flags:
    """The flags that setuptools would take from `variables`, followed by those of setup.py."""

    def given(*names: str) -> tuple[str, ...]:
        return tuple(flag for name in names for flag in dict(variables).get(name, "").split())

    try:
        own = _flags(_text(repo, commit, "setup.py"), cuda, variables)
    except (SyntaxError, ValueError) as error:
        raise BuildError(f"The setup.py of {commit[:8]} is malformed: {error}") from None
    cxx = given("CFLAGS", "CXXFLAGS", "CPPFLAGS") + own.cxx
    return own._replace(cxx=cxx, link=given("LDFLAGS") + own.link)


@functools.cache
def _flags(source: str, cuda: bool, variables: Variables) -> Flags:
    reader = _setup(source, cuda, variables)
    if "extra_compile_args" not in reader.arguments and "extra_compile_args" not in source:
        return Flags()
    doubts = list(reader.doubtful_flags)

    def known(values: Any) -> tuple[str, ...]:
        values = values if isinstance(values, list) else [setup_py.UNKNOWN]
        doubts.extend("a computed flag" for value in values if not isinstance(value, str))
        return tuple(v for v in values if isinstance(v, str) and not _IGNORED_FLAGS.fullmatch(v))

    compiling = reader.arguments.get("extra_compile_args", setup_py.UNKNOWN)
    by_compiler = compiling if isinstance(compiling, dict) else {"cxx": compiling}
    defined = reader.arguments.get("define_macros")
    macros = known(defined if defined is setup_py.UNKNOWN else list(map(_define, defined or [])))
    found = Flags(
        known(by_compiler.get("cxx", [])) + macros,
        known(by_compiler.get("nvcc", [])) + macros if cuda else Flags().nvcc,
        known(reader.arguments.get("extra_link_args", [])),
    )
    if doubts:
        log.warning(
            "The native extension is built without these of setup.py's flags, which depend on "
            "running it: %s",
            ", ".join(dict.fromkeys(doubts)),
        )
    return found


def _define(macro: Any) -> str | None:
    match macro:
        case [str(name), None]:
            return f"-D{name}"
        case [str(name), str(value) | int(value)]:
            return f"-D{name}={value}"
    return None


_setup = functools.cache(setup_py.Reader)


def _text(repo: Repository, commit: str, name: str) -> str:
    return (repo.read(commit, name) or "").removeprefix("\ufeff").strip()
