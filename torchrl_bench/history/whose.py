"""Attributes a change to TorchRL or to a dependency, from measurements alone.

The history is enough where only one of them changed. Where both changed at once, a split is needed:
a measurement of one version's TorchRL with the other version's dependencies.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from ..base import schema, store
from ..base.errors import BenchError
from ..stats.decision import Verdict
from ..suite.catalog import Case
from .changes import Change, Course
from .result_file import ResultFile

TORCHRL = "TorchRL"
Differences = dict[str, tuple[str, str]]


def versions(file: ResultFile) -> dict[str, str]:
    """The dependencies' versions. A followed tensordict is its commit, as many share a version."""
    loaded = {name: version for name, version in file.versions.items() if name != "torchrl"}
    return loaded | (file.followed.short if file.followed else {})


def differences(before: ResultFile, after: ResultFile) -> Differences:
    """The dependencies whose versions differ, each with its two versions."""
    old, new = versions(before), versions(after)
    return {name: (old[name], now) for name, now in new.items() if old.get(name, now) != now}


def in_words(moved: Differences) -> list[str]:
    return [f"{name} {old} → {new}" for name, (old, new) in moved.items()]


class Share(BaseModel):
    """The effect of changing only TorchRL, or only its dependencies."""

    verdict: Verdict
    ratio: float | None


class Split(BaseModel):
    case: str
    version: str
    before: str
    after: str
    differences: Differences
    machine: str
    """The machine that the split was measured on."""
    torchrl: Share
    dependencies: Share


class Splits:
    """The stored splits of one series. The file ends in .jsonl so that asv does not read it."""

    def __init__(self, machine_folder: Path, env_name: str) -> None:
        self._file = machine_folder / f"{env_name}.splits.jsonl"
        text = schema.read_text(self._file) if self._file.exists() else ""
        try:
            found = [Split.model_validate_json(line) for line in text.split("\n") if line.strip()]
        except ValidationError:
            raise BenchError(
                f"{self._file} is damaged. Restore it from git, or remove it."
            ) from None
        self._known = {(split.case, split.before, split.after): split for split in found}

    def get(self, case: Case, before: ResultFile, after: ResultFile) -> Split | None:
        split = self._known.get((case.name, before.commit, after.commit))
        wanted = case.version, differences(before, after)
        return split if split and (split.version, split.differences) == wanted else None

    def add(self, splits: Iterable[Split]) -> None:
        self._known |= {(split.case, split.before, split.after): split for split in splits}
        if self._known:
            store.write(
                self._file, "".join(f"{s.model_dump_json()}\n" for s in self._known.values())
            )


class Whose(NamedTuple):
    owners: tuple[str, ...]
    """The libraries that were measured to move the figure in the direction of the change."""
    open_to: Differences
    """The dependencies that changed, if some of the change could not be attributed."""
    split: Split | None = None
    is_recorded: bool = True
    """Whether the results say which dependencies they were measured with."""

    @property
    def words(self) -> str:
        """Such as "tensordict's" or "not known (TorchRL's or tensordict's)"."""
        known = " and ".join(f"{owner}'s" for owner in self.owners)
        if not self.is_recorded:
            return "not known (no dependencies were recorded)"
        if not self.open_to:
            return known
        either = " or ".join(f"{name}'s" for name in (TORCHRL, *self.open_to))
        return f"partly {known}, and the rest not known" if known else f"not known ({either})"


def find(course: Course, files: Sequence[ResultFile], change: Change, splits: Splits) -> Whose:
    """Attributes a change. `files` are the history from its first commit to its last."""
    files = [file for file in files if file.commit in course.standings]
    if not all("tensordict" in versions(file) for file in files):
        return Whose((), {}, is_recorded=False)
    verdict, every = change.verdict, differences(files[0], files[-1])
    factor = course.factor_at(min(change.old, change.new))
    if split := splits.get(course.case, files[0], files[-1]):
        found = _owners(split, verdict, factor)
        return Whose(found, {} if found else every, split)
    if not every or (files[0].torchrl == files[-1].torchrl and len(every) == 1):
        return Whose(tuple(every) or (TORCHRL,), {})
    owners: list[str] = []
    mixed: Differences = {}
    rest = change.interval.ratio
    for before, after in _stretches(files):
        part, moved = course.change(before.commit, after.commit), differences(before, after)
        assert part
        is_alike = part.verdict is verdict
        if not moved or before.torchrl == after.torchrl:
            owners += [" or ".join(moved) or TORCHRL] * is_alike
        elif split := splits.get(course.case, before, after):
            owners += _owners(split, verdict, factor)
        else:
            mixed |= moved
            continue
        if is_alike and 0 < part.interval.ratio < math.inf:
            rest /= part.interval.ratio
    is_open = not owners or (mixed and _is_beyond(rest, verdict, factor))
    return Whose(tuple(dict.fromkeys(owners)), every if is_open else {})


def _owners(split: Split, verdict: Verdict, factor: float) -> tuple[str, ...]:
    """The libraries that a split shows to have caused the change.

    The history has confirmed the whole change. So if one share is `same`, the other needs only a
    ratio beyond the factor, and no verdict.
    """
    shares = {TORCHRL: split.torchrl, " or ".join(split.differences): split.dependencies}
    one_is_nil = any(share.verdict is Verdict.SAME for share in shares.values())
    return tuple(
        name
        for name, share in shares.items()
        if share.verdict is verdict
        or (one_is_nil and _is_beyond(share.ratio or 1, verdict, factor))
    )


def _is_beyond(ratio: float, verdict: Verdict, factor: float) -> bool:
    return ratio > factor if verdict is Verdict.SLOWER else ratio < 1 / factor


def _stretches(files: Sequence[ResultFile]) -> Iterator[tuple[ResultFile, ResultFile]]:
    """Each change of dependencies, and each run of commits between two such changes."""
    for moved, group in itertools.groupby(
        itertools.pairwise(files), lambda pair: bool(differences(*pair))
    ):
        pairs = list(group)
        yield from pairs if moved else [(pairs[0][0], pairs[-1][1])]
