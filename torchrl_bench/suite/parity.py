"""Which case replaces which test of TorchRL's own pytest-benchmark suite, from parity.toml."""

import functools
from pathlib import Path

import tomli

from .catalog import Case


@functools.cache
def _table(name: str) -> dict[str, tuple[str, ...]]:
    tests = tomli.loads(Path(__file__).with_suffix(".toml").read_text())[name]
    return {test: tuple(beginnings) for test, beginnings in tests.items()}


def _replaced(case: Case, table: str) -> list[str]:
    name = case.name
    return [test for test, beginnings in _table(table).items() if name.startswith(beginnings)]


def ids_of_0_11(case: Case) -> list[str]:
    return _replaced(case, "ids")


def replaces(case: Case) -> list[str]:
    """The upstream test ids, or names of newer test functions, that a case replaces."""
    return [*ids_of_0_11(case), *_replaced(case, "functions")]
