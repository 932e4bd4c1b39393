"""Benchmarks that turn on one option at a time."""

from typing import Any

from .skips import require_release

Options = dict[str, tuple[str, dict[str, Any]]]
"""By the name of each option: the first release that has it, and its keyword arguments."""


def keywords(options: Options, name: str) -> dict[str, Any]:
    """A copy of an option's keyword arguments. Skips on commits that lack the option."""
    since, arguments = options[name]
    require_release(since, f"The option {name}")
    return dict(arguments)


def all_but(table: dict[str, Any], *names: str) -> list[str]:
    return [name for name in table if name not in names]
