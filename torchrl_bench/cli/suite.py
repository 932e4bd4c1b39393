"""Commands about the suite and the release history."""

import argparse
import json
import logging
import sys

from ..base import paths
from ..base.errors import ERROR, BenchError
from ..base.progress import Terminal
from ..environments import gpu
from ..project import Project
from ..repo import releases
from ..suite import catalog, parity, selection, summary, versions, weights
from .commands import (
    ALL,
    MEASURE,
    OF_RESULTS,
    READ,
    SET_UP,
    Commands,
    add_bench_option,
    profile_or_all,
)

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    listing = commands.add(
        "list",
        SET_UP,
        "Print the cases, by default of all profiles.",
        ("profile", "suite", "script"),
    )
    listing.add_argument("--json", action="store_true", help="print name, profiles and replaces")
    listing.add_argument(
        "--format",
        choices=("summary", "lines"),
        help="what can run here, or one line for every case (default: summary on a terminal, "
        "and in a pipe the lines of what can run here)",
    )
    listing.add_argument(
        "--runs",
        metavar="CODE",
        help="only the timings that run a function, class or file of TorchRL, the heaviest first",
    )
    add_bench_option(listing)
    listing.set_defaults(run=_list)

    commands.add("releases", SET_UP, "Make the release history and print its path.").set_defaults(
        run=_releases
    )

    lock = commands.add("lock", SET_UP, "Record which code each benchmark's version stands for.")
    lock.add_argument("--same-work", action="store_true", help="accept a refactoring")
    lock.set_defaults(run=_lock)

    site = commands.add("publish", READ, "Write the site from the stored results.", OF_RESULTS)
    site.add_argument("-o", "--output", metavar="DIR", help="default: html")
    site.set_defaults(run=publish)

    asv = commands.add(
        "asv", MEASURE, "Run an asv command from any folder.", ALL, "As that command of asv."
    )
    asv.add_argument("arguments", nargs=argparse.REMAINDER)
    asv.set_defaults(run=run_asv)


def _list(args: argparse.Namespace) -> int:
    suite = (project := Project.open(args.settings)).suite
    cases = selection.select(catalog.load(suite), profile_or_all(args), args.bench)
    shares = {}
    if args.runs is not None:
        if project.own_suite:
            raise BenchError("--runs knows only the built-in cases. Leave out --suite or --script.")
        shares = {case: weight.share for case, weight in weights.running(cases, args.runs).items()}
        cases = list(shares)
    if args.json:
        rows = [
            {"name": case.name, "profiles": case.profiles, "replaces": parity.replaces(case)}
            | ({"share": shares[case]} if shares else {})
            for case in cases
        ]
        Terminal().say(json.dumps(rows, indent=1))
    elif args.runs is not None:
        for case in (c for c in cases if not c.cuda or args.format == "lines" or gpu.is_visible()):
            Terminal().say(
                f"{f'{shares[case]:.1%}' if shares[case] else 'set-up':>6}  {summary.line(case)}"
            )
    elif args.format == "summary" or (sys.stdout.isatty() and not args.format):
        summary.show(suite, cases, gpu.is_visible(), by_name=bool(args.bench))
    else:
        everything = args.format == "lines" or gpu.is_visible()
        here = [case for case in cases if everything or not case.cuda]
        if here:
            Terminal().say(*map(summary.line, here))
        if hidden := len(cases) - len(here):
            log.info(summary.without_gpu(hidden))
    return 0


def _releases(_: argparse.Namespace) -> int:
    Terminal().say(str(releases.repository().path))
    return 0


def _lock(args: argparse.Namespace) -> int:
    if (project := Project.open(args.settings)).own_suite:
        raise BenchError(
            f"{project.own_suite.path} needs no lock: its versions are hashes of its code."
        )
    suite = project.suite
    versions.record(suite, catalog.load(suite), args.same_work)
    Terminal().say(str(suite / versions.LOCK))
    return 0


def run_asv(args: argparse.Namespace) -> int:
    from ..plugin import embedded

    return embedded.run(args.arguments, args.settings)


def publish(args: argparse.Namespace) -> int:
    from ..plugin import embedded

    folder = ["--html-dir", str(paths.from_user(args.output))] if args.output else []
    code = embedded.run(["publish", *folder], args.settings)
    return ERROR if code == 1 else code
