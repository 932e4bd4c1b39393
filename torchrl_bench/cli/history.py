"""`torchrl-bench run`."""

import argparse
from pathlib import Path

from ..base import paths
from ..base.errors import BenchError
from ..base.progress import Terminal
from ..base.sharding import Shard
from ..history import ranges, run, shards
from ..project import Project, running
from .commands import ALL, MEASURE, Commands, add_bench_option, add_with_option

_NODES = 4


def register(commands: Commands) -> None:
    parser = commands.add(
        "run",
        MEASURE,
        "Add commits to the history.",
        ALL,
        "0: done. 1: a case or a commit failed, and the rest is stored. 2: an error.",
    )
    option = parser.add_argument
    option(
        "range",
        metavar="RANGE",
        nargs="?",
        help="A..B, 'A^!', NEW, ALL, TAGS, EXISTING or HASHFILE:FILE (default: each branch's tip)",
    )
    add_bench_option(parser)
    add_with_option(parser)
    option("-s", "--steps", type=int, metavar="N", help="only N commits, evenly spaced")
    option("--quick", action="store_true", help="shorter and fewer pairs, with wider intervals")
    option(
        "--no-carry",
        action="store_true",
        help="measure every figure, including those that earlier runs carried over",
    )
    option("--since", metavar="COMMIT", help="leave out what is older than this commit")
    option(
        "--shard", metavar="I/N", help="measure only this part of the commits; `merge` stores them"
    )
    option("--output", metavar="DIR", help="where shards go (default: in shards/)")
    option(
        "--slurm",
        nargs="*",
        metavar="NAME=VALUE",
        help="measure in Slurm jobs, with these options of sbatch, and merge. Give RANGE first",
    )
    option("--nodes", type=int, metavar="N", help=f"how many Slurm jobs (default: {_NODES})")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    for name in "steps", "nodes":
        if (number := getattr(args, name)) is not None and number < 1:
            raise BenchError(f"--{name} must be at least 1.")
    request = run.Request(
        *(args.range, args.steps, args.since, args.settings.profile, args.bench, args.quick),
        carries=not (args.no_carry or args.settings.no_carry),
    )
    failures, folder = (_here if args.slurm is None else _on_slurm)(args, request)
    Terminal().say(f"{failures} failed. " * bool(failures) + f"The results are in {folder}")
    return 1 if failures else 0


def _on_slurm(args: argparse.Namespace, request: run.Request) -> tuple[int, Path]:
    # Importing submitit would slow every other command.
    from ..history.slurm import Slurm
    from ..project import backfill

    if args.shard is not None:
        raise BenchError("--slurm makes its own shards. Leave out --shard, and use --nodes.")
    parent = paths.from_user(args.output or "shards")
    return backfill.run(args.settings, request, Slurm(args.slurm), args.nodes or _NODES, parent)


def _here(args: argparse.Namespace, request: run.Request) -> tuple[int, Path]:
    """Returns the number of failures, and the folder of the results."""
    shard = Shard.parse(args.shard) if args.shard is not None else None
    if args.output and not shard:
        raise BenchError(
            "--output is for --shard and --slurm. TORCHRL_BENCH_RESULTS moves the results."
        )
    if args.nodes:
        raise BenchError("--nodes is for --slurm.")
    project = Project.open(args.settings)
    ranges.check(project.history.repository, request.range)
    with running.start(project, request) as started:
        commits = request.commits(started.bench.repo, project.branches, started.series)
        if not shard:
            points = started.points(commits, request)
            return started.update(points, request.mode), started.series.folder
        folder = paths.from_user(args.output or f"shards/{shard.index}-of-{shard.count}")
        parts = shards.split(
            started.bench, started.series, commits, started.cases, request.mode, shard.count
        )
        return started.shard(commits, parts, request, shard, folder), folder
