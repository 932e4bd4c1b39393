"""Reads torchrl-bench.toml: the factors of single cases, and the steps that are accepted."""

import math
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import tomli

from ..base import inputs
from ..base.errors import BenchError, did_you_mean
from ..repo.git import Repository
from ..stats.decision import DEFAULT_FACTOR
from . import selection
from .catalog import Case

FILE = "torchrl-bench.toml"
_KEYS = {
    "threshold": ("cases", "factor", "reason"),
    "accepted": ("cases", "commit", "ratio", "reason"),
}


@dataclass(frozen=True)
class _Entry:
    names: frozenset[str]
    ratio: float
    reason: str
    commit: str


@dataclass(frozen=True)
class Thresholds:
    repo: Repository | None = None
    factors: tuple[_Entry, ...] = ()
    steps: tuple[_Entry, ...] = ()
    _between: dict[tuple[str, str], list[str]] = field(default_factory=dict, compare=False)

    def applied(self, case: Case) -> Case:
        """The case with the factor of the last entry that names it, if any does."""
        for entry in reversed(self.factors):
            if not entry.names.isdisjoint((case.name_along_axes, case.at_own_size.name)):
                return replace(case, own_factor=entry.ratio, factor_reason=entry.reason)
        return case

    def accepted(self, case: Case, before: str, after: str, ratio: float) -> str | None:
        """The reasons of the accepted steps between two commits, if they account for `ratio`."""
        steps = self._spanned(case, before, after)
        is_within = steps and ratio <= self.at_its_steps(case, before, after).factor(1)
        return " ".join(step.reason for step in steps) if is_within else None

    def at_its_steps(self, case: Case, before: str, after: str) -> Case:
        """The case with the largest ratio that its accepted steps account for as its factor."""
        ratio = math.prod(step.ratio for step in self._spanned(case, before, after))
        return replace(case, own_factor=DEFAULT_FACTOR * ratio, accepted_ratio=ratio)

    def _spanned(self, case: Case, before: str, after: str) -> list[_Entry]:
        # Of one commit's entries, those for this size take the place of those for the whole case.
        whole = self._steps_by_case.get(case.at_own_size.name, {})
        by_commit = ChainMap(self._steps_by_case.get(case.name_along_axes, {}), whole)
        if not (self.repo and by_commit):
            return []
        if (before, after) not in self._between:
            self._between[before, after] = self.repo.between(before, after)
        return [s for commit in self._between[before, after] for s in by_commit.get(commit, ())]

    @cached_property
    def _steps_by_case(self) -> dict[str, dict[str, list[_Entry]]]:
        found: dict[str, dict[str, list[_Entry]]] = {}
        for step in self.steps:
            for name in step.names:
                found.setdefault(name, {}).setdefault(step.commit, []).append(step)
        return found


def parse(text: str, source: str, repo: Repository, cases: Sequence[Case]) -> Thresholds:
    """`source` names the file in errors. `cases` is the whole suite."""
    try:
        tables = tomli.loads(text.removeprefix("\ufeff"))
    except tomli.TOMLDecodeError as error:
        remedy = 'Text and percentages need quotes: "5%".'
        remedy += " Replace its no-break spaces with plain ones." * ("\xa0" in text)
        raise BenchError(f"{source} is not TOML in UTF-8: {error}. {remedy}") from None
    found: dict[str, list[_Entry]] = {kind: [] for kind in _KEYS}
    for kind, entries in tables.items():
        if kind not in _KEYS or not isinstance(entries, list):
            raise BenchError(f"{source} has {kind!r}. Write [[threshold]] or [[accepted]].")
        for number, entry in enumerate(entries, 1):
            try:
                found[kind].append(_entry(entry, _KEYS[kind], repo, cases))
            except BenchError as error:
                raise BenchError(f"{source}, [[{kind}]] number {number}: {error}") from None
    return Thresholds(repo, tuple(found["threshold"]), tuple(found["accepted"]))


def _entry(entry: Any, keys: Sequence[str], repo: Repository, cases: Sequence[Case]) -> _Entry:
    if not isinstance(entry, dict):
        raise BenchError(f"It must be a table of {', '.join(keys)}.")
    for key in entry:
        if key not in keys:
            raise BenchError(f"{key!r} is not one of {', '.join(keys)}.{did_you_mean(key, keys)}")
    size = "factor" if "factor" in keys else "ratio"
    for key in keys:
        if not str(entry.get(key, "")).strip():
            raise BenchError(f"It has no {key}. Add one.")
        if key != size and not isinstance(entry[key], str):
            raise BenchError(f"{key} must be one text, in quotes.")
    if not (named := selection.matching(cases, entry["cases"])):
        raise BenchError(f"No case matches {entry['cases']!r}. {selection.LIST}")
    return _Entry(
        frozenset(case.name_along_axes for case in selection.with_counts(named, cases)),
        _size(size, entry[size]),
        entry["reason"].strip(),
        repo.commit(entry["commit"].strip()) if "commit" in keys else "",
    )


def _size(key: str, value: object) -> float:
    # A count that rose from zero has no finite ratio.
    if key == "ratio" and value == math.inf:
        return math.inf
    try:
        return inputs.factor(str(value))
    except BenchError:
        raise BenchError(f'{key} must be above 1, such as 1.2 or "20%". Got {value!r}.') from None
