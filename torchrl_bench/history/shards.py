"""A history run in shards. Each reads the results and writes a folder of its own."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ..base import schema, sharding, store
from ..base.errors import BenchError
from ..base.sharding import Shard
from ..measure.workbench import Workbench
from ..suite import costs
from ..suite.catalog import Case
from ..worker.standalone.list_cases import REVISED
from . import conditions, run
from .recorder import Mode
from .stored import Series, is_derived
from .subjects import Subjects

log = logging.getLogger(__name__)

REFERENCE_TRIES = 5
"""How many of the newest commits are tried as the reference of a case that fails on them."""
MANIFEST = "shard.json"
_FileName = Annotated[str, Field(pattern=r"^[^./][^/]*$")]


@dataclass(frozen=True)
class Manifest:
    """shard.json: what a shard was asked for, and what it measured."""

    shard: Shard
    history: _FileName | None
    machine: _FileName
    description: str
    """The text of machine.json."""
    env_name: _FileName
    cases: Annotated[dict[str, str], Field(min_length=1)]
    """Each case's version, by the case's name."""
    commits: list[str]
    anchors: dict[str, tuple[str, float]] = field(default_factory=dict)
    """By case: the commit, and its figure, that this shard's times are relative to."""
    finished: bool = False
    covered: dict[str, int] = field(default_factory=dict)
    """By commit: how many of the cases had a result when the shard finished."""
    carries: bool = True
    """False for --no-carry, whose results replace figures that were carried over."""

    @classmethod
    def read(cls, file: Path) -> "Manifest":
        return schema.read_json(file, cls, "Run that shard again.")

    def write(self, folder: Path) -> None:
        store.write(folder / MANIFEST, json.dumps(asdict(self)))


def split(
    bench: Workbench,
    series: Series,
    commits: Sequence[str],
    cases: Sequence[Case],
    mode: Mode,
    count: int,
) -> list[list[str]]:
    """Each shard's commits: a stretch of the range, along which figures can be carried over."""
    groups: dict[object, list[str]] = {}
    for commit in commits:
        groups.setdefault(bench.repo.sources(commit), []).append(commit)

    def cost(commit: str) -> float:
        return sum(costs.by_workload(mode.wanted(series, commit, cases)).values())

    weights = {key: min(map(cost, group)) for key, group in groups.items()}
    parts: list[list[str]] = [[] for _ in range(count)]
    before, total = 0.0, sum(weights.values()) or 1
    for key, weight in weights.items():
        parts[min(count - 1, int(count * (before + weight / 2) / total))] += groups[key]
        before += weight
    return parts


def record(
    subjects: Subjects,
    stored: Series,
    commits: Sequence[str],
    parts: Sequence[Sequence[str]],
    cases: Sequence[Case],
    mode: Mode,
    shard: Shard,
    folder: Path,
    history: str | None,
) -> int:
    """Measures the shard's part of the commits, and returns the number of failures."""
    own = [commit for commit in commits if commit in parts[shard.index - 1]]
    by_name = {case.name: case.version for case in cases}
    plan = [parts, by_name, stored.env_name, history] + ["no carry"] * (not mode.carries)
    shard = replace(shard, plan=store.key(*plan))
    usable, timed = subjects.exists, list(filter(is_derived, cases))

    def anchors(series: Series) -> dict[str, tuple[str, float]]:
        references = {case.name: series.reference(case, usable) for case in timed}
        return {name: (r[0], r[1].value or 0) for name, r in references.items() if r}

    scale = anchors(stored)
    begun = Manifest.read(folder / MANIFEST) if (folder / MANIFEST).exists() else None
    # A resumed shard needs the same references, or its old and new figures differ in scale.
    if begun and (
        begun.shard != shard or any(scale.get(n, a) != a for n, a in begun.anchors.items())
    ):
        raise BenchError(
            f"{folder} holds a shard of another run, or of other results. Remove it once it is "
            "merged, or give --output another folder."
        )
    description = (stored.folder / "machine.json").read_text()
    manifest = Manifest(
        *(shard, history, stored.folder.name, description, stored.env_name, by_name, own, scale),
        carries=mode.carries,
    )
    manifest.write(folder)
    series = stored.continued_in(folder)
    # Every shard starts a new case from the same commit, or their scales could not be joined.
    lacking = [case for case in timed if own and not series.reference(case, usable)]
    for candidate in commits[:REFERENCE_TRIES]:
        if lacking:
            run.record(subjects, series, [candidate], lacking, mode)
            points = {case: series.files[candidate].point(case) for case in lacking}
            lacking = [case for case, point in points.items() if point and point.value is None]
    failures = run.record(subjects, series, own, cases, mode)
    covered = {commit: len(_covered(series, commit, cases)) for commit in own}
    replace(manifest, anchors=anchors(series), covered=covered, finished=True).write(folder)
    return failures


def _covered(series: Series, commit: str, cases: Sequence[Case]) -> set[Case]:
    """The cases that have a figure or a failure, or whose API the commit lacks."""
    file = series.files.get(commit)
    return {case for case in cases if file and (file.point(case) or file.has(case))}


def read_all(files: Sequence[Path]) -> dict[Path, Manifest]:
    """The manifests of one whole, finished run, in the order of the shards."""
    manifests = {file: Manifest.read(file) for file in files}
    sharding.check_complete(
        [(file, manifests[file].shard) for file in files],
        "repository, range, cases, dependencies and earlier results, and the same kind of machine",
    )
    for file, manifest in manifests.items():
        if not manifest.finished:
            raise BenchError(f"{file.parent} is unfinished. The command that made it resumes it.")
    return dict(sorted(manifests.items(), key=lambda entry: entry[1].shard.index))


def merge(
    manifests: dict[Path, Manifest], results: Path, suite: Sequence[Case]
) -> tuple[Series, int]:
    """Adds the shards' figures that the results lack. Writes nothing unless every shard is whole.

    Returns the series, and the number of commits that still lack a figure which they should have.
    """
    first = next(iter(manifests.values()))
    # A shard from an earlier release measured some cases differently, so keep its versions.
    cases = [
        replace(case, version=version)
        for case in suite
        if (version := first.cases.get(case.name, ""))
        in (case.version, case.version.removesuffix(REVISED))
    ]
    if len(cases) < len(first.cases):
        raise BenchError(
            "The shards ran another suite. Merge with the version that made them, and with the "
            "same --suite or --script."
        )
    target = Series(results / first.machine, first.env_name)
    changed, incomplete = set[str](), set[str]()
    for file, manifest in manifests.items():
        part = Series(file.parent, manifest.env_name)
        for commit in dict.fromkeys([*manifest.commits, *manifest.covered]):
            if commit not in part.files and target.missing(commit, cases):
                raise BenchError(
                    f"{file.parent} is missing the results of {commit[:8]}, and {results} lacks "
                    "them too. Merge into the results that the shards started from."
                )
            found = len(_covered(part, commit, cases) | _covered(target, commit, cases))
            if found < manifest.covered.get(commit, 0):
                raise BenchError(
                    f"{file.parent} is incomplete: {commit[:8]} has {found} of its "
                    f"{manifest.covered[commit]} results. The command that made it adds the rest."
                )
            if not found:
                incomplete.add(commit)
        target.params = target.params if target.files else part.params
        incomplete |= _add(target, part, manifest, cases) | set(part.unfinished())
        changed.update(part.files)
    if not (target.folder / "machine.json").exists():
        store.write(target.folder / "machine.json", first.description)
    for commit in changed:
        target.save(target.files[commit])
    done = {target.torchrl_of(c) for manifest in manifests.values() for c in manifest.commits}
    target.set_unfinished(sorted(set(target.unfinished()) - done | incomplete))
    return target, len(incomplete)


def _add(target: Series, part: Series, manifest: Manifest, cases: Sequence[Case]) -> set[str]:
    """Copies what the target lacks or must replace. Returns the commits not wholly copied."""
    left_out = set()
    scales = {case: _scale(target, case, manifest) for case in cases}
    if part.variables is not None:
        conditions.check_variables(target.variables, part.variables)
        target.variables = part.variables
    for commit, source in part.files.items():
        blank = replace(source, params=target.params, rows={}, absent={})
        file = target.files.setdefault(commit, blank)
        conditions.check_versions(file.versions, source.versions, file.name)
        file.versions = file.versions or source.versions
        file.variables = source.variables if file.variables is None else file.variables
        replaced = set() if manifest.carries else target.inferred(commit, cases)
        for case in (c for c in cases if c in replaced or not file.has(c)):
            point, scale = source.point(case), scales[case]
            if source.absent.get(case.name) == case.version:
                file.set_absent(case)
            elif point and point.value is None and commit not in manifest.commits:
                # It only tried that commit as a reference, and may hold an outdated failure.
                continue
            elif point and (scale or point.value is None):
                file.set(case, point.scaled(scale or 1))
                # The shards are one run, and so get one vote on the absolute times.
                file.observations(case).extend(
                    seen.model_copy(
                        update={"at": target.opened, "stored": seen.stored * (scale or 1)}
                    )
                    for seen in source.observations(case)
                )
            elif point:
                log.warning(
                    "Left out %s of %s: its shard had another reference. `run` adds it",
                    *(case.name, commit[:8]),
                )
                left_out.add(commit)
            elif commit in manifest.commits and not file.has(case):
                # The shard skipped it, which clears a stored failure.
                file.remove(case)
    return left_out


def _scale(target: Series, case: Case, manifest: Manifest) -> float | None:
    """The factor from a shard's times to the target's, or None if no exact one exists."""
    reference = target.reference(case, lambda _: True)
    if not (is_derived(case) and reference and case.name in manifest.anchors):
        return 1
    commit, value = manifest.anchors[case.name]
    point = target.files[commit].point(case) if commit in target.files else None
    if point and point.value and value and (point.margin == 0 or point.value == value):
        return point.value / value
    # A figure under the floor gives no ratios, so the shards' figures are as measured.
    values = (found.value for file in target.files.values() if (found := file.point(case)))
    return 1 if any(v is not None and v <= case.floor for v in values) else None
