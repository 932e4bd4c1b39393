"""A series: the paired results of one machine and environment."""

import glob
import time
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..base import schema, store
from ..base.errors import BenchError
from ..suite.catalog import Case, Judged
from . import absolute
from .result_file import Point, ResultFile

LABEL = {"figures": "derived from paired ratios"}
RAW_LABEL = {"figures": "raw"}


def is_derived(case: Case) -> bool:
    """Whether the case is stored as a paired ratio times its reference's figure.

    Times are, and figures computed from times, since they drift with the machine's speed.
    """
    return case.unit == "seconds" or (case.judged is Judged.SAMPLED and case.unit != "bytes")


@dataclass
class Series:
    folder: Path
    """The machine's folder within the results."""
    env_name: str
    params: dict[str, str] = field(default_factory=dict)
    env_vars: dict[str, str] = field(default_factory=dict)
    files: dict[str, ResultFile] = field(init=False)
    """The files as stored, by point. `shown` has them with corrected absolute times."""
    variables: dict[str, str] | None = field(init=False)
    """Digests of the shell variables of earlier runs, or None if no run recorded them."""
    opened: int = field(init=False, default_factory=lambda: round(1000 * time.time()))
    """The date of this run's observations."""
    begun: set[Case] = field(init=False, default_factory=set)
    """The cases that got their reference in this run."""

    def __post_init__(self) -> None:
        self._finish_saving()
        stem = f"????????-{glob.escape(self.env_name)}"
        names = [*self.folder.glob(f"{stem}.json"), *self.folder.glob(f"{stem}+????????.json")]
        found = map(ResultFile.read, sorted(names))
        self.files = {file.commit: file for file in sorted(found, key=lambda file: -file.date)}
        recorded = [file.variables for file in self.files.values() if file.variables is not None]
        self.variables = dict(ChainMap(*recorded)) if recorded else None
        # Keep the stored parameters: asv starts a new graph if any changes, even the kernel's.
        self.params = next((file.params for file in self.files.values()), self.params | LABEL)

    @property
    def shown(self) -> dict[str, ResultFile]:
        return {file.commit: file for file in absolute.corrected(list(self.files.values()))}

    @property
    def commits(self) -> set[str]:
        """The commits of TorchRL that have a point."""
        return {file.torchrl for file in self.files.values()}

    def torchrl_of(self, point: str) -> str:
        return self.files[point].torchrl if point in self.files else point

    def file(self, commit: str, date: int) -> ResultFile:
        new = ResultFile(commit, self.env_name, date, self.params, self.env_vars)
        return self.files.setdefault(commit, new)

    def missing(self, commit: str, cases: Sequence[Case]) -> list[Case]:
        file = self.files.get(commit)
        return [case for case in cases if not (file and file.has(case))]

    def inferred(self, commit: str, cases: Sequence[Case]) -> set[Case]:
        """The cases whose result may stem from a commit with another package.

        These include every case marked absent, since no file says whether that mark was carried
        over.
        """
        if not (file := self.files.get(commit)):
            return set()
        twins = {f.commit[:8] for f in self.files.values() if f.content == file.content != ""}

        def is_inferred(case: Case) -> bool:
            point = file.point(case)
            return bool(point.origin and point.origin not in twins) if point else file.has(case)

        return set(filter(is_inferred, cases))

    def continued_in(self, folder: Path) -> "Series":
        """A copy of this series that has its figures, and saves to another folder."""
        other = Series(folder, self.env_name, self.params, self.env_vars)
        other.files = self.files | other.files
        other.variables = other.variables if self.variables is None else self.variables
        return other

    def save(self, file: ResultFile) -> None:
        file.write(self.folder)

    def _finish_saving(self) -> None:
        """Moves in the staged files that a killed run of an earlier release may have left."""
        if (staged := self.folder / f".{self.env_name}.staged").exists():
            for file in staged.iterdir():
                file.replace((self.folder / file.name).resolve())
            staged.rmdir()

    def is_reference(self, file: ResultFile, case: Case) -> bool:
        found = self.reference(case, lambda _: True) if is_derived(case) else None
        return bool(found and found[0] == file.commit)

    def reference(
        self, case: Case, usable: Callable[[ResultFile], bool]
    ) -> tuple[str, Point] | None:
        """The commit to pair with, and its figure: the most precise, preferring measured ones."""
        points = [(file.commit, file.point(case)) for file in self.files.values()]
        measured = [(commit, point) for commit, point in points if point and point.value]
        ranked = sorted(measured, key=lambda entry: (bool(entry[1].origin), entry[1].margin))
        found = next((entry for entry in ranked if usable(self.files[entry[0]])), None)
        if ranked and not found:
            raise BenchError(
                f"The repository has none of the commits that {case.name} was measured on, such "
                f"as {self.torchrl_of(ranked[0][0])[:8]}, or their dependencies are gone. Fetch "
                "them (`git fetch --unshallow` in a shallow clone), or start another series with "
                "TORCHRL_BENCH_MACHINE."
            )
        return found

    def unfinished(self) -> list[str]:
        """The commits that an interrupted run has yet to measure."""
        return self._listed("unfinished")

    def set_unfinished(self, points: Sequence[str]) -> None:
        self._list("unfinished", points)

    def unchecked(self) -> list[str]:
        """All commits of an interrupted run. Their checks and causes come last, and are missing."""
        return self._listed("unchecked")

    def set_unchecked(self, points: Sequence[str]) -> None:
        self._list("unchecked", points)

    def to_resume(self) -> list[str]:
        """The commits that `NEW` includes, though they may have figures."""
        return list(dict.fromkeys([*self.unfinished(), *self.unchecked()]))

    def _listed(self, name: str) -> list[str]:
        file = self.folder / f".{self.env_name}.{name}"
        return schema.read_text(file).split() if file.exists() else []

    def _list(self, name: str, points: Sequence[str]) -> None:
        file = self.folder / f".{self.env_name}.{name}"
        commits = dict.fromkeys(map(self.torchrl_of, points))
        # Emptied, not removed, so that copying this folder over an older one clears it too.
        if commits or file.exists():
            store.write(file, "\n".join(commits))
