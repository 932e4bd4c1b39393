"""A user's own suite: asv benchmarks, pytest tests or a script, as its manifest says."""

import functools
import importlib
import json
import os
import tempfile
from pathlib import Path
from typing import Protocol, cast

from asv_runner.benchmarks.track import TrackBenchmark

from .. import isolation
from ..isolation import View
from ..serving import server
from . import manifest, pinned
from .asv_forms import AsvBenchmark
from .benchmark import Benchmark
from .borrowing import borrow
from .manifest import Entry, Manifest

_MODULES = {"asv": "asv_benchmarks", "pytest": "pytest_tests", "script": "script"}


class _Kind(Protocol):
    def listing(self, suite: Manifest) -> list[Entry]: ...

    def find(self, suite: Manifest, entry: Entry, index: int, view: View) -> Benchmark: ...

    def check_import(self, entry: Entry, view: View) -> None:
        """Raises the error of a file that was listed as unimportable, if it has one here."""


def _kind(own: Manifest) -> _Kind:
    """The module for the suite's kind. It is imported late, since it may need the lent packages."""
    return cast(_Kind, importlib.import_module(f"{__package__}.{_MODULES[own.kind]}"))


def prepare_root(suite: str) -> None:
    for name, value in manifest.VARIABLES.items():
        os.environ.setdefault(name, value)
    own = manifest.read(suite)
    borrow(own.lent)
    _kind(own)
    isolation.has_overlays(*own.shielded)


def prepare_template(suite: str) -> None:
    """Imports nothing: a user's file may start threads or CUDA, so only its own cases import it."""
    for file, digest in manifest.read(suite).digests.items():
        if manifest.digest(file) != digest:
            raise server.Failure(f"{file} was edited during the run. Start the command again.")


@functools.cache
def _enter(suite: str) -> View:
    """Pins the build and shields the user's files, once in a process, before any is imported."""
    own = manifest.read(suite)
    pinned.pin_build()
    if own.kind == "script":
        # Each of its runs is a fork, which is shielded by itself.
        return View(Path(own.folder), Path(own.folder))
    view = isolation.enter(own.shielded, own.folder, Path(tempfile.mkdtemp()))
    if own.kind == "pytest":
        os.chdir(view.of(own.folder))
    return view


def listing(suite: str) -> list[Entry]:
    """Importing a file may write too, so it is listed as a run sees it."""
    own, view = manifest.read(suite), _enter(suite)
    seen = own._replace(path=str(view.of(own.path)), files=[str(view.of(f)) for f in own.files])
    copy, original = (json.dumps(str(folder))[1:-1] for folder in (view.stand_in, view.folder))
    return list(json.loads(json.dumps(_kind(own).listing(seen)).replace(copy, original)))


def find(suite: str, asv_id: str) -> Benchmark:
    own, view = manifest.read(suite), _enter(suite)
    entries = {entry["asv"]["name"]: entry for entry in own.listing}
    name, _, index = (asv_id, "", "0") if asv_id in entries else asv_id.rpartition("-")
    if "unimportable" in (entry := entries[name])["where"]:
        _kind(own).check_import(entry, view)
        return AsvBenchmark(TrackBenchmark(name, _one_file, []))
    return _kind(own).find(own, entry, int(index), view)


def _one_file() -> int:
    return 1
