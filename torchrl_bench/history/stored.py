"""A series: the paired results of one machine and environment."""

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..base import schema, store
from ..base.errors import BenchError
from ..suite.catalog import Case, Judged
from .result_file import Point, ResultFile

LABEL = {"figures": "derived from paired ratios"}
RAW_LABEL = {"figures": "raw"}


def is_derived(case: Case) -> bool:
    """Whether the case is stored as a paired ratio times its reference's figure.

    Times are, and figures computed from times, since they drift with the machine's speed.
    """
    return case.unit == "seconds" or (case.judged is Judged.SAMPLED and case.unit != "bytes")


def belongs(case: Case) -> bool:
    """Whether a paired series can hold the case. It cannot hold a time that is taken only once."""
    return case.judged is Judged.SAMPLED or not is_derived(case)


@dataclass
class Series:
    folder: Path
    """The machine's folder within the results."""
    env_name: str
    params: dict[str, str] = field(default_factory=dict)
    env_vars: dict[str, str] = field(default_factory=dict)
    files: dict[str, ResultFile] = field(init=False)

    def __post_init__(self) -> None:
        pattern = f"????????-{glob.escape(self.env_name)}.json"
        found = map(ResultFile.read, sorted(self.folder.glob(pattern)))
        self.files = {file.commit: file for file in sorted(found, key=lambda file: -file.date)}
        # Keep the stored parameters: asv starts a new graph if any changes, even the kernel's.
        self.params = next((file.params for file in self.files.values()), self.params | LABEL)

    def file(self, commit: str, date: int) -> ResultFile:
        new = ResultFile(commit, self.env_name, date, self.params, self.env_vars)
        return self.files.setdefault(commit, new)

    def missing(self, commit: str, cases: Sequence[Case]) -> list[Case]:
        file = self.files.get(commit)
        return [case for case in cases if not (file and file.has(case))]

    def continued_in(self, folder: Path) -> "Series":
        """This series with its figures, saving to another folder."""
        other = Series(folder, self.env_name, self.params, self.env_vars)
        other.files = self.files | other.files
        return other

    def save(self, file: ResultFile) -> None:
        file.write(self.folder)

    def reference(self, case: Case, usable: Callable[[str], bool]) -> tuple[str, Point] | None:
        """The commit to measure beside, and its figure: the one with the narrowest interval."""
        points = [(file.commit, file.point(case)) for file in self.files.values()]
        measured = [(commit, point) for commit, point in points if point and point.value]
        ranked = sorted(measured, key=lambda entry: entry[1].margin)
        found = next((entry for entry in ranked if usable(entry[0])), None)
        if ranked and not found:
            raise BenchError(
                f"The repository has none of the commits that {case.name} was measured on, such "
                f"as {ranked[0][0][:8]}. Fetch them (`git fetch --unshallow` in a shallow clone), "
                "or start another series with TORCHRL_BENCH_MACHINE."
            )
        return found

    @property
    def _unfinished_file(self) -> Path:
        return self.folder / f".{self.env_name}.unfinished"

    def unfinished(self) -> list[str]:
        """The commits that an interrupted run left incomplete. `NEW` resumes them."""
        file = self._unfinished_file
        return schema.read_text(file).split() if file.exists() else []

    def set_unfinished(self, commits: Sequence[str]) -> None:
        # Emptied, not removed, so that copying this folder over an older one clears it too.
        if commits or self._unfinished_file.exists():
            store.write(self._unfinished_file, "\n".join(commits))
