"""`torchrl-bench merge`."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..base import paths, store
from ..base.errors import BenchError
from ..base.progress import Terminal
from ..gate import report
from ..gate import shards as gate_shards
from ..gate.outcome import Outcome
from ..gate.report import from_json
from ..history import shards as run_shards
from ..project import Project
from ..suite import catalog
from .commands import FOR_CI, OF_RESULTS, Commands


def register(commands: Commands) -> None:
    parser = commands.add(
        "merge",
        FOR_CI,
        "Join the shards of a gate or of a run.",
        OF_RESULTS,
        "A gate's: as `gate`. A run's: 0: stored. 1: commits lack figures. 2: an error.",
    )
    parser.add_argument("shards", nargs="+", metavar="DIR", help="searched at any depth")
    parser.add_argument("--report", metavar="DIR", help="write the whole gate's reports")
    parser.set_defaults(run=_merge)


def _find(places: Sequence[Path], name: str, outside: Path | None) -> list[Path]:
    found = [file for p in places for file in (sorted(p.rglob(name)) if p.is_dir() else [p])]
    return [file for file in found if file.name == name and file.parent != outside]


def _holds_a_shard(folder: Path) -> bool:
    with suppress(BenchError, OSError):
        return bool(from_json.read(folder / "report.json").shard)
    return (folder / run_shards.MANIFEST).exists()


def _merge(args: argparse.Namespace) -> int:
    places = list(map(paths.from_user, args.shards))
    folder = paths.from_user(args.report) if args.report else None
    if folder and _holds_a_shard(folder):
        raise BenchError("--report would overwrite a shard. Give it a folder of its own.")
    reports, manifests = (
        _find(places, name, folder) for name in ("report.json", run_shards.MANIFEST)
    )
    if manifests and not reports:
        shards, project = run_shards.read_all(manifests), Project.open(args.settings)
        results = project.results(next(iter(shards.values())).history)
        with store.measuring():
            series, incomplete = run_shards.merge(shards, results, catalog.load(project.suite))
            project.list_benchmarks(results)
        if incomplete:
            Terminal().say(
                f"{incomplete} commits lack some figures. `torchrl-bench run NEW` adds them."
            )
        Terminal().say(f"The results are in {series.folder}")
        return 1 if incomplete else 0

    def merged() -> Outcome:
        if manifests or not reports:
            what = "both a gate's and a run's" if manifests else "no"
            raise BenchError(f"There are {what} shards in {', '.join(args.shards)}.")
        return gate_shards.merge(reports)

    return report.deliver(merged, folder)
