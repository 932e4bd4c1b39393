"""Fills a folder with everything that the given commits need on a machine without a network."""

import json
import logging
import shutil
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..base import pins, shell, store
from ..base.errors import BenchError, BuildError
from ..base.shell import without_credentials
from ..repo.source import History
from . import declared, offline, packages
from .dependencies import SHARED
from .managed import PIPS_CHOICE, Recipe
from .own_tensordict import INSTALLED, PINNED, OwnTensordict
from .packages import Package

log = logging.getLogger(__name__)

PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
_TORCH_NOTE = "downloaded-torch.txt"
"""This file marks the folder as ours from the start, and names the torch wheel we may remove."""


def check_own(folder: Path) -> None:
    marked = any((folder / name).is_file() for name in (_TORCH_NOTE, offline.MANIFEST))
    if folder.exists() and any(folder.iterdir()) and not marked:
        raise BenchError(f"{folder} holds other files. Give `prepare` a folder of its own.")


def fill(
    folder: Path,
    history: History,
    commits: Iterable[str],
    recipe: Recipe | None,
    own_tensordict: OwnTensordict | None,
) -> list[str]:
    """Fills the folder and returns the problems met. If `recipe` is None, torch is left out."""
    repo, wheels = history.repository, _Wheels(folder / offline.WHEELS)
    if hint := repo.shallow_hint():
        raise BenchError(f"{repo.path} cannot be copied whole.{hint}")
    wanted, problems = _wanted(history, commits, own_tensordict)
    wheels.folder.mkdir(parents=True, exist_ok=True)
    (folder / _TORCH_NOTE).touch()
    for name, allowed in wanted:
        wheels.add(name, allowed, PYTHONS)
    if recipe:
        _add_runtime(recipe, wheels.folder)
    with store.replacing(folder / offline.BUNDLE) as partial:
        repo.git("bundle", "create", "--quiet", str(partial), "--all")
    origin = without_credentials(repo.ask("remote", "get-url", "origin") or "")
    # The manifest is written last, so that a folder from an interrupted run is refused.
    store.write(
        folder / offline.MANIFEST, json.dumps({"location": history.location, "origin": origin})
    )
    return problems + wheels.problems


def _wanted(
    history: History, commits: Iterable[str], own: OwnTensordict | None
) -> tuple[list[tuple[str, SpecifierSet]], list[str]]:
    """The packages that the commits declare, and an error for each commit that cannot be read."""
    if own and own.path:
        raise BenchError(
            "`prepare` takes tensordict from the index. For one of your own, build a wheel with "
            "`pip wheel --no-deps`, and set TORCHRL_BENCH_TENSORDICT to it on the other machine."
        )
    forced = own and own.label not in (PINNED, INSTALLED) and SpecifierSet(f"=={own.label}")
    # Take every pin of the small packages: which one fits depends on both sides of a comparison.
    small = {name: pinned for name, pinned in pins.PACKAGES.items() if name != "tensordict"}
    wanted = [(name, SpecifierSet(f"=={pin}")) for name, pinned in small.items() for pin in pinned]
    problems = []
    for commit in commits:
        try:
            facts = declared.read(history.repository, commit)
        except BuildError as error:
            problems.append(str(error))
            continue
        wanted += [(r.name, r.specifier) for r in packages.applicable(facts.requirements, {})]
        if (tensordict := forced or facts.tensordict) is not None:
            wanted.append(("tensordict", tensordict))
    return list(dict.fromkeys(wanted)), problems


def _add_runtime(recipe: Recipe, wheels: Path) -> None:
    log.info("Downloading torch and the simulators")
    # Do not default to the CPU build: the other machine may have a GPU though this one has none.
    recipe = replace(recipe, torch_index=recipe.torch_index or PIPS_CHOICE)
    pip = [*shell.python_module(sys.executable, "pip"), "--python", recipe.python]
    with tempfile.TemporaryDirectory(dir=wheels.parent) as scratch:
        recipe.fetch(pip, ["wheel", f"--wheel-dir={scratch}"], {})
        (new,), note = Path(scratch).glob("torch-*.whl"), wheels.with_name(_TORCH_NOTE)
        for earlier in wheels.glob("torch-*.whl"):
            if earlier.name == note.read_text():
                earlier.unlink()
            elif earlier.name != new.name:
                raise BenchError(
                    f"{earlier} is another torch. Move it away, or add --without-torch."
                )
        # A wheel of this name that we did not download is the user's, so it is kept and not noted.
        if (wheels / new.name).exists():
            new.unlink()
        else:
            note.write_text(new.name)
        for file in Path(scratch).iterdir():
            file.replace(wheels / file.name)


@dataclass
class _Wheels:
    folder: Path
    problems: list[str] = field(default_factory=list)
    _seen: set[tuple[str, str]] = field(default_factory=set)
    _universal: dict[str, Package] = field(default_factory=dict)

    def add(self, name: str, allowed: SpecifierSet, pythons: Iterable[str]) -> None:
        """Downloads a package and its dependencies for each of the given Python versions."""
        name = canonicalize_name(name)
        if name in SHARED:
            return
        pin = packages.pinned_version(name, allowed)
        requirement = f"{name}=={pin}" if pin else f"{name}{allowed}"
        lacking = []
        for python in pythons:
            if (requirement, python) in self._seen:
                continue
            self._seen.add((requirement, python))
            try:
                package = self._download(requirement, python)
            except BuildError:
                lacking.append(python)
                continue
            markers = {"python_version": python, "python_full_version": f"{python}.0"}
            for needed in packages.applicable(package.requirements, markers):
                self.add(needed.name, needed.specifier, [python])
        if len(lacking) == len(PYTHONS):
            self.problems.append(f"The index has no wheel of {requirement}.")
        elif lacking:
            log.warning("%s has no wheel for Python %s", requirement, ", ".join(lacking))

    def _download(self, requirement: str, python: str) -> Package:
        # Only a pin is the same release for every Python.
        if "==" in requirement and "*" not in requirement and requirement in self._universal:
            return self._universal[requirement]
        log.info("Downloading %s for Python %s", requirement, python)
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
            shell.run(
                *shell.python_module(sys.executable, "pip"),
                *("download", "--no-deps", "--only-binary=:all:", f"--python-version={python}"),
                *(f"--dest={scratch}", requirement),
                failure=f"pip could not download {requirement}.",
                error=BuildError,
            )
            (file,) = Path(scratch).iterdir()
            package = Package(Path(shutil.move(file, self.folder / file.name)))
        if file.name.endswith("-none-any.whl"):
            self._universal[requirement] = package
        return package
