"""Traces the suite on one commit, and counts the classes and lines that it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli

from ..base import store
from ..environments.builds import Subject
from ..measure import engine
from ..measure.sides.process_pair import Side
from ..measure.tracing.footprints import Footprint
from ..measure.workbench import Workbench
from ..process import launcher
from ..repo import outline
from ..suite import catalog
from ..suite.catalog import Case
from ..worker.tracing import public_classes

PACKAGES = ("objectives", "data", "modules", "envs.transforms", "collectors")
_IMPORT = "torchrl/__init__.py", "<module>"
_NEEDS = Path(__file__).with_name("needs.toml")


@dataclass(frozen=True)
class ClassCoverage:
    package: str
    name: str
    file: str
    cases: int
    """How many cases run one of the class's own methods, or use the class if it has none."""
    lines: int
    """The statements in its own methods."""
    lines_run: int
    needs: str
    """The outside dependency that the class needs, if that is why no case reaches it."""


def footprints(
    bench: Workbench, subject: Subject, cases: Sequence[Case]
) -> dict[Case, Footprint | None]:
    with store.measuring(), engine.start(bench, ()) as tracing:
        tracing.use(None, subject)
        return tracing.tracer.footprints(catalog.distinct_work(cases), Side.HEAD)


def of_classes(
    bench: Workbench, subject: Subject, traced: dict[Case, Footprint | None]
) -> list[ClassCoverage]:
    # Leave out cases that import TorchRL: the import runs some methods without measuring them.
    working = [f for f in traced.values() if f and not f.failure and not f.ran(_IMPORT)]
    sources = outline.sources(subject.path)
    run = {(key, n) for found in working for key, ran in found.statements.items() for n in ran}
    entered = [{_class_of(key) for key, ran in f.statements.items() if ran} for f in working]

    def covered(group: str, file: str, name: str) -> ClassCoverage:
        own = [
            (f"{file}:{member}", position)
            for member, definition in outline.outline(sources.get(file, b"")).functions.items()
            if member.startswith(f"{name}.")
            for position in range(len(definition.statements))
        ]
        cases = sum(
            name in found.classes or (file, name) in methods
            for found, methods in zip(working, entered, strict=True)
            if (file, name) in methods or not own
        )
        needs = "" if cases else _needs(file, name)
        return ClassCoverage(group, name, file, cases, len(own), len(run.intersection(own)), needs)

    return [covered(*public) for public in _public(bench, subject)]


def _class_of(function: str) -> tuple[str, str]:
    file, _, name = function.partition(":")
    return file, name.partition(".")[0]


def _public(bench: Workbench, subject: Subject) -> Iterator[tuple[str, str, str]]:
    with launcher.launch(subject, bench.suite, bench.variables) as loaded:
        for group in PACKAGES:
            for file, name in loaded.template.call(public_classes.of, f"torchrl.{group}"):
                yield group, file, name


def _needs(file: str, name: str) -> str:
    table: dict[str, list[str]] = tomli.loads(_NEEDS.read_text())["needs"]
    listing = (
        need
        for need, entries in table.items()
        if name in entries or file.startswith(tuple(entries))
    )
    return next(listing, "")
