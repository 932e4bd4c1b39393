"""`torchrl-bench merge`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..base import paths, store
from ..base.errors import BenchError
from ..gate import report
from ..gate.outcome import Outcome
from ..gate.report import terminal
from ..project import Project
from ..stats.decision import DEFAULT_FACTOR
from ..suite import catalog
from .suite import AddCommand


def register(add: AddCommand) -> None:
    parser = add("merge", "Join a gate's shards into one verdict, or a run's into the results.")
    parser.add_argument("shards", nargs="+", metavar="DIR", help="searched at any depth")
    parser.add_argument("--report", metavar="DIR", help="write the whole gate's reports")
    parser.set_defaults(run=_merge)


def _find(places: Sequence[Path], name: str, outside: Path | None) -> list[Path]:
    found = [file for p in places for file in (sorted(p.rglob(name)) if p.is_dir() else [p])]
    return [file for file in found if file.name == name and file.parent != outside]


def _merge(args: argparse.Namespace) -> int:
    # pydantic is slow to import, which other commands should not pay.
    from ..gate import shards as verdicts
    from ..history import shards as history

    places = list(map(paths.from_user, args.shards))
    folder = paths.from_user(args.report) if args.report else None
    if folder in places and not _find([folder], "report.json", folder):
        raise BenchError("--report would overwrite a shard. Give it a folder of its own.")
    reports, manifests = (_find(places, name, folder) for name in ("report.json", history.MANIFEST))
    if manifests and not reports:
        shards, project = history.read_all(manifests), Project.open(args.settings)
        results = project.results(next(iter(shards.values())).history)
        with store.measuring():
            series, incomplete = history.merge(shards, results, catalog.load(project.suite))
            project.list_benchmarks(results)
        if incomplete:
            print(f"{incomplete} commits lack some figures. `torchrl-bench run NEW` adds them.")
        print(f"The results are in {series.folder}")
        return 1 if incomplete else 0
    if folder:
        report.prepare(folder)
    try:
        if manifests or not reports:
            what = "both a gate's and a run's" if manifests else "no"
            raise BenchError(f"There are {what} shards in {', '.join(args.shards)}.")
        outcome = verdicts.merge(reports)
    except BenchError as error:
        outcome = Outcome(DEFAULT_FACTOR, error=str(error))
    if folder:
        report.write(outcome, folder)
    terminal.show(outcome)
    return outcome.exit_code
