"""`torchrl-bench coverage`."""

import argparse
import json
import logging
from dataclasses import asdict

from ..base.errors import BenchError
from ..base.progress import Terminal
from ..coverage import report, run
from ..measure.sides.lanes import ImportFailure
from ..project import Project
from .commands import MEASURE, Commands, add_bench_option, profile_or_all

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    parser = commands.add(
        "coverage",
        MEASURE,
        "Show which of TorchRL's classes the cases run.",
        ("repo", "profile", "python", "offline", "suite", "jobs"),
    )
    parser.add_argument("commit", metavar="REF", nargs="?", default="HEAD", help="default: HEAD")
    add_bench_option(parser)
    parser.add_argument("--all", action="store_true", help="print each class that is reached too")
    parser.add_argument("--json", action="store_true", help="print a record for each class")
    parser.set_defaults(run=_coverage)


def _coverage(args: argparse.Namespace) -> int:
    bench = Project.open(args.settings).workbench(args.commit)
    cases = bench.select(profile_or_all(args), args.bench)
    subject = bench.builder.build(bench.repo.commit(args.commit))
    try:
        traced = run.footprints(bench, subject, cases)
    except ImportFailure as failure:
        raise BenchError(f"{args.commit} does not import:\n{failure}") from None
    for case in (case for case, found in traced.items() if not found or found.failure):
        log.warning("%s fails or cannot be traced, so it does not count", case.name)
    classes = run.of_classes(bench, subject, traced)
    if args.json:
        Terminal().say(json.dumps([asdict(found) for found in classes], indent=1))
    else:
        Terminal().say(*report.lines(classes, args.all))
    return 0
