"""A history run in shards. Each reads the results and writes a folder of its own."""

import dataclasses
import functools
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from ..base import sharding, store
from ..base.errors import BenchError
from ..base.sharding import Shard
from ..measure.workbench import Workbench
from ..stats.precision import Precision
from ..suite import costs
from ..suite.catalog import Case
from . import run
from .stored import Series, is_derived

log = logging.getLogger(__name__)

_LEADS = 5
"""The newest commits that are tried, in turn, as the reference of a case that fails."""
MANIFEST = "shard.json"
_FileName = Annotated[str, Field(pattern=r"^[^./][^/]*$")]


@dataclass(frozen=True)
class Manifest:
    shard: Shard
    history: _FileName | None
    machine: _FileName
    description: str
    """The text of machine.json."""
    env_name: _FileName
    cases: dict[str, str]
    """Versions by name."""
    commits: list[str]
    anchors: dict[str, tuple[str, float]] = dataclasses.field(default_factory=dict)
    """By case: the commit, and its figure, that this shard's times are relative to."""
    finished: bool = False

    @classmethod
    def read(cls, file: Path) -> "Manifest":
        try:
            return TypeAdapter(cls).validate_json(file.read_bytes())
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise BenchError(f"{file} is damaged ({reason}). Run that shard again.") from None

    def write(self, folder: Path) -> None:
        store.write(folder / MANIFEST, json.dumps(dataclasses.asdict(self)))


def _parts(
    bench: Workbench, series: Series, commits: Sequence[str], cases: Sequence[Case], count: int
) -> list[list[str]]:
    """Commits with the same sources stay together, and cost as much as one of them."""
    groups: dict[object, list[str]] = {}
    for commit in commits:
        groups.setdefault(bench.repo.sources(commit), []).append(commit)

    def cost(commit: str) -> float:
        return sum(costs.by_workload(series.missing(commit, cases)).values())

    parts = sharding.split({key: min(map(cost, group)) for key, group in groups.items()}, count)
    return [[commit for key in part for commit in groups[key]] for part in parts]


def record(
    bench: Workbench,
    stored: Series,
    commits: Sequence[str],
    cases: Sequence[Case],
    precision: Precision,
    shard: Shard,
    folder: Path,
    history: str | None,
) -> int:
    """Returns the number of failures."""
    parts = _parts(bench, stored, commits, cases, shard.count)
    own = [commit for commit in commits if commit in parts[shard.index - 1]]
    versions = {case.name: case.version for case in cases}
    shard = replace(shard, plan=store.key(parts, versions, stored.env_name, history))
    if (folder / MANIFEST).exists() and Manifest.read(folder / MANIFEST).shard != shard:
        raise BenchError(
            f"{folder} holds a shard of another run. Remove it once it is merged, or give "
            "--output another folder."
        )
    description = (stored.folder / "machine.json").read_text()
    manifest = Manifest(
        shard, history, stored.folder.name, description, stored.env_name, versions, own
    )
    manifest.write(folder)
    series = stored.continued_in(folder)
    usable, timed = functools.cache(bench.repo.has), list(filter(is_derived, cases))
    # Every shard starts a new case from the same commit, or their scales could not be joined.
    lacking = [case for case in timed if own and not series.reference(case, usable)]
    for lead in commits[:_LEADS]:
        if lacking:
            run.record(bench, series, [lead], lacking, precision)
            points = {case: series.files[lead].point(case) for case in lacking}
            lacking = [case for case, point in points.items() if point and point.value is None]
    failures = run.record(bench, series, own, cases, precision)
    references = {case.name: series.reference(case, usable) for case in timed}
    anchors = {name: (r[0], r[1].value or 0) for name, r in references.items() if r}
    replace(manifest, anchors=anchors, finished=True).write(folder)
    return failures


def read_all(files: Sequence[Path]) -> dict[Path, Manifest]:
    if len(set(files)) < len(files):
        raise BenchError("A shard is a duplicate: it is given twice. Give it once.")
    manifests = {file: Manifest.read(file) for file in files}
    sharding.check_complete(
        {file: manifest.shard for file, manifest in manifests.items()},
        "repository, range, cases and earlier results, and the same kind of machine",
    )
    for file, manifest in manifests.items():
        if not manifest.finished:
            raise BenchError(f"{file.parent} is unfinished. The command that made it resumes it.")
    return dict(sorted(manifests.items(), key=lambda entry: entry[1].shard.index))


def merge(
    manifests: dict[Path, Manifest], results: Path, suite: Sequence[Case]
) -> tuple[Series, int]:
    """Adds to the results what they lack. Writes nothing unless every shard is whole.

    Also returns the number of commits that still lack a figure which they should have.
    """
    first = next(iter(manifests.values()))
    cases = [case for case in suite if first.cases.get(case.name) == case.version]
    if len(cases) < len(first.cases):
        raise BenchError("The shards ran another suite. Merge with the version that made them.")
    target = Series(results / first.machine, first.env_name)
    changed, incomplete = set[str](), set[str]()
    for file, manifest in manifests.items():
        part = Series(file.parent, manifest.env_name)
        for commit in manifest.commits:
            if commit not in part.files and target.missing(commit, cases):
                raise BenchError(
                    f"{file.parent} is missing the results of {commit[:8]}, and {results} lacks "
                    "them too. Merge into the results that the shards started from."
                )
        target.params = target.params if target.files else part.params
        incomplete |= _add(target, part, manifest, cases) | set(part.unfinished())
        changed.update(part.files)
    if not (target.folder / "machine.json").exists():
        store.write(target.folder / "machine.json", first.description)
    for commit in changed:
        target.save(target.files[commit])
    done = {commit for manifest in manifests.values() for commit in manifest.commits}
    target.set_unfinished(sorted(set(target.unfinished()) - done | incomplete))
    return target, len(incomplete)


def _add(target: Series, part: Series, manifest: Manifest, cases: Sequence[Case]) -> set[str]:
    """Returns the commits of which something was left out."""
    left_out = set()
    scales = {case: _scale(target, case, manifest) for case in cases}
    for commit, source in part.files.items():
        blank = replace(source, params=target.params, rows={}, absent={})
        file = target.files.setdefault(commit, blank)
        file.versions = file.versions or source.versions
        for case in target.missing(commit, cases):
            point, scale = source.point(case), scales[case]
            if source.absent.get(case.name) == case.version:
                file.absent[case.name] = case.version
            elif point and (scale or point.value is None):
                file.set(case, point.scaled(scale or 1))
            elif point:
                log.warning(
                    "Left out %s of %s: its shard had another reference. `run` adds it",
                    *(case.name, commit[:8]),
                )
                left_out.add(commit)
    return left_out


def _scale(target: Series, case: Case, manifest: Manifest) -> float | None:
    """From a shard's times to the target's. None if no exact factor joins them."""
    reference = target.reference(case, lambda _: True)
    if not (is_derived(case) and reference and case.name in manifest.anchors):
        return 1
    commit, value = manifest.anchors[case.name]
    point = target.files[commit].point(case) if commit in target.files else None
    if not (point and point.value and value):
        return None
    return point.value / value if point.margin == 0 or point.value == value else None
