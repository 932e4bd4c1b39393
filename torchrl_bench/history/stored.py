"""A series: the paired results of one machine and environment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..base import store
from ..base.errors import BenchError
from ..suite.catalog import Case, Judged
from .result_file import Point, ResultFile

LABEL = {"figures": "derived from paired ratios"}
RAW_LABEL = {"figures": "raw"}


def is_derived(case: Case) -> bool:
    """Times drift with the machine, and so may what is made of them. Counts and sizes do not."""
    return case.unit == "seconds" or (case.judged is Judged.SAMPLED and case.unit != "bytes")


def belongs(case: Case) -> bool:
    """A time that is not sampled in pairs would be a raw one."""
    return case.judged is Judged.SAMPLED or not is_derived(case)


@dataclass
class Series:
    folder: Path
    """The machine's, in the results folder."""
    env_name: str
    params: dict[str, str] = field(default_factory=dict)
    env_vars: dict[str, str] = field(default_factory=dict)
    files: dict[str, ResultFile] = field(init=False)

    def __post_init__(self) -> None:
        found = map(ResultFile.read, sorted(self.folder.glob(f"????????-{self.env_name}.json")))
        self.files = {file.commit: file for file in sorted(found, key=lambda file: -file.date)}
        # A new kernel must not cut the graphs, which asv splits by every parameter.
        self.params = next((file.params for file in self.files.values()), self.params | LABEL)

    def file(self, commit: str, date: int) -> ResultFile:
        new = ResultFile(commit, self.env_name, date, self.params, self.env_vars)
        return self.files.setdefault(commit, new)

    def missing(self, commit: str, cases: Sequence[Case]) -> list[Case]:
        file = self.files.get(commit)
        return [case for case in cases if not (file and file.has(case))]

    def continued_in(self, folder: Path) -> "Series":
        """The same series, which saves elsewhere."""
        other = Series(folder, self.env_name, self.params, self.env_vars)
        other.files = self.files | other.files
        return other

    def save(self, file: ResultFile) -> None:
        file.write(self.folder)

    def reference(self, case: Case, usable: Callable[[str], bool]) -> tuple[str, Point] | None:
        """The point with the narrowest interval. A case's first one has none, by definition."""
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
    def _plan(self) -> Path:
        return self.folder / f".{self.env_name}.unfinished"

    def unfinished(self) -> list[str]:
        """The commits of a run that was interrupted, which `NEW` would take for done."""
        return self._plan.read_text().split() if self._plan.exists() else []

    def set_unfinished(self, commits: Sequence[str]) -> None:
        # Emptied, not removed, or a copy of this folder over an older one would bring it back.
        if commits or self._plan.exists():
            store.write(self._plan, "\n".join(commits))
