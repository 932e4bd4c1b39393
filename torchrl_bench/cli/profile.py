"""`torchrl-bench profile`."""

import argparse

from ..base import paths
from ..project import profiling
from .commands import ALL, MEASURE, Commands, add_bench_option, add_with_option, profile_or_all
from .figures import one_commit


def register(commands: Commands) -> None:
    shared = [name for name in ALL if name != "jobs"]
    summary = "Show where a case's time and memory go, or rank the code of many."
    parser = commands.add("profile", MEASURE, summary, shared)
    option = parser.add_argument
    option("ref", metavar="REF", nargs="?", help="default: the repository's HEAD")
    add_bench_option(parser)
    option("--uncommitted", action="store_true", help="take the working tree")
    add_with_option(parser)
    option("-o", "--output", metavar="DIR", default=profiling.FOLDER, help="default: %(default)s")
    parser.set_defaults(run=_profile)


def _profile(args: argparse.Namespace) -> int:
    profiling.show(
        *one_commit(args), args.bench, paths.from_user(args.output), profile_or_all(args)
    )
    return 0
