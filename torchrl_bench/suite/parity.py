"""Which case replaces which test of TorchRL's own pytest-benchmark suite, from parity.toml."""

import functools
from pathlib import Path

import tomli

from .catalog import Case


@functools.cache
def _tests() -> dict[str, tuple[str, ...]]:
    """For each test, how the names of the cases that replace it begin."""
    tables = tomli.loads(Path(__file__).with_suffix(".toml").read_text())
    tests = tables["ids"] | tables["functions"]
    return {test: tuple(beginnings) for test, beginnings in tests.items()}


def replaces(case: Case) -> list[str]:
    """The upstream test ids, or names of newer test functions, that a case replaces."""
    name = case.name
    return [test for test, beginnings in _tests().items() if name.startswith(beginnings)]
