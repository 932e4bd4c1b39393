"""Reads a whole results folder, and refuses what asv would silently skip or average."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..base import schema
from ..base.errors import BenchError
from . import absolute, result_schema
from .result_file import REMEDY, ResultFile

MACHINE, BENCHMARKS = "machine.json", "benchmarks.json"
_MACHINE_REMEDY = "Restore it from git, or remove its folder."


def read(folder: Path) -> list[ResultFile]:
    """Every result file that asv would read, with its absolute times corrected."""
    series = by_series(_as_stored(folder)).values()
    return [file for files in series for file in absolute.corrected(files)]


def by_series(files: Iterable[ResultFile]) -> dict[tuple[str, str], list[ResultFile]]:
    """Groups files by their machine and environment."""
    series: dict[tuple[str, str], list[ResultFile]] = {}
    for file in files:
        series.setdefault((file.params["machine"], file.env_name), []).append(file)
    return series


def _as_stored(folder: Path) -> Iterator[ResultFile]:
    machines = {file.parent: _machine_name(file) for file in folder.rglob(MACHINE)}
    for file in folder.glob("*/*-*.json"):
        if not (described := file.with_name(MACHINE)).exists():
            raise BenchError(f"{described} is missing. {_MACHINE_REMEDY}")
    timed = {name for name, entry in benchmarks(folder).items() if entry.is_duration}
    seen: dict[tuple[str, str, str], Path] = {}
    for place, machine in sorted(machines.items()):
        for file in sorted(place.glob("*.json")):
            if file.name in (MACHINE, BENCHMARKS):
                continue
            result = ResultFile.read(file)
            if result.params["machine"] != machine:
                raise BenchError(f"{file} is in the folder of another machine. Move it back.")
            for name in timed & result.rows.keys():
                if any((point.value or 0) < 0 for point in result.rows[name].points.values()):
                    raise BenchError(f"{file} has a negative time for {name}. {REMEDY}")
            first = seen.setdefault((machine, result.commit, result.env_name), file)
            if first != file:
                raise BenchError(f"{file} and {first} hold the same results. Remove one of them.")
            yield result


def check(folder: Path) -> None:
    for _ in _as_stored(folder):
        pass


def _machine_name(file: Path) -> str:
    return schema.read_json(file, result_schema.Machine, _MACHINE_REMEDY).machine


def benchmarks(folder: Path) -> dict[str, result_schema.Benchmark]:
    """The benchmarks that the results were measured with, by name."""
    file, remedy = folder / BENCHMARKS, "`asv run --bench just-discover` writes it again."
    if not file.exists():
        return {}
    listed = schema.read_json(file, result_schema.Benchmarks, remedy).__pydantic_extra__
    if not listed:
        raise BenchError(f"{file} lists no benchmark. {remedy}")
    return {benchmark.name: benchmark for benchmark in listed.values()}
