"""A series: the paired results of one machine and environment."""

import glob
import shutil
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


@dataclass
class Series:
    folder: Path
    """The machine's folder within the results."""
    env_name: str
    params: dict[str, str] = field(default_factory=dict)
    env_vars: dict[str, str] = field(default_factory=dict)
    files: dict[str, ResultFile] = field(init=False)

    def __post_init__(self) -> None:
        self._finish_saving()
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

    def inferred(self, commit: str, cases: Sequence[Case]) -> set[Case]:
        """The cases whose result may stem from a commit with another package.

        No file says whether an absent API was seen or carried over, so each is among them.
        """
        if not (file := self.files.get(commit)):
            return set()
        twins = {f.commit[:8] for f in self.files.values() if f.content == file.content != ""}

        def is_inferred(case: Case) -> bool:
            point = file.point(case)
            return bool(point.origin and point.origin not in twins) if point else file.has(case)

        return set(filter(is_inferred, cases))

    def continued_in(self, folder: Path) -> "Series":
        """This series with its figures, saving to another folder."""
        other = Series(folder, self.env_name, self.params, self.env_vars)
        other.files = self.files | other.files
        return other

    def save(self, file: ResultFile) -> None:
        file.write(self.folder)

    def save_together(self, files: Sequence[ResultFile]) -> None:
        """Saves all or none, even if the process is killed: the next one finishes the job."""
        partial = self._staged.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        for file in files:
            file.write(partial)
        partial.rename(self._staged)
        self._finish_saving()

    @property
    def _staged(self) -> Path:
        return self.folder / f".{self.env_name}.staged"

    def _finish_saving(self) -> None:
        if self._staged.exists():
            for file in self._staged.iterdir():
                file.replace((self.folder / file.name).resolve())
            self._staged.rmdir()

    def is_reference(self, file: ResultFile, case: Case) -> bool:
        found = self.reference(case, lambda _: True) if is_derived(case) else None
        return bool(found and found[0] == file.commit)

    def reference(self, case: Case, usable: Callable[[str], bool]) -> tuple[str, Point] | None:
        """The commit to measure beside, and its figure: the measured one that is most precise."""
        points = [(file.commit, file.point(case)) for file in self.files.values()]
        measured = [(commit, point) for commit, point in points if point and point.value]
        ranked = sorted(measured, key=lambda entry: (bool(entry[1].origin), entry[1].margin))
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
