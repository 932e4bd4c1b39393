"""`torchrl-bench profile`."""

import argparse

from ..base import paths
from ..project import profiling
from .commands import ALL, MEASURE, Commands, add_bench_option, add_with_option
from .figures import one_commit


def register(commands: Commands) -> None:
    shared = [name for name in ALL if name not in ("profile", "jobs")]
    parser = commands.add("profile", MEASURE, "Show where one case's time and memory go.", shared)
    option = parser.add_argument
    option("ref", metavar="REF", nargs="?", help="default: the repository's HEAD")
    add_bench_option(parser)
    option("--uncommitted", action="store_true", help="take the working tree")
    add_with_option(parser)
    option("-o", "--output", metavar="DIR", default=profiling.FOLDER, help="default: %(default)s")
    parser.set_defaults(run=_profile)


def _profile(args: argparse.Namespace) -> int:
    profiling.show(*one_commit(args), args.bench, paths.from_user(args.output))
    return 0
