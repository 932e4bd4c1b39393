"""`torchrl-bench gate`."""

import argparse

from ..base import inputs, paths
from ..base.errors import BenchError
from ..base.settings import Settings
from ..base.sharding import Shard
from ..environments import variant
from ..gate import report
from ..gate.request import Request
from ..history import ranges
from ..measure.sides.process_pair import Side
from ..measure.verdicts.sequential import Effort
from ..project import Project, gating
from ..stats.decision import DEFAULT_FACTOR
from .commands import ALL, MEASURE, Commands, add_bench_option


def register(commands: Commands) -> None:
    parser = commands.add(
        "gate",
        MEASURE,
        "Compare two commits or environments.",
        ALL,
        "0: pass. 1: a case is slower or broken. 2: no verdict, or an error.",
    )
    option = parser.add_argument
    option("base", metavar="BASE", help="a commit, or BASE..HEAD, or BASE...HEAD for --merge-base")
    option("head", metavar="HEAD", nargs="?", help="default: the repository's HEAD")
    add_bench_option(parser)
    which = parser.add_mutually_exclusive_group().add_argument
    which("--affected", action="store_true", help="only what the change reaches, also with -b")
    which("--whole-profile", action="store_true", help="also what the change does not reach")
    option("--no-tests", action="store_true", help="leave out the repository's own tests")
    option(
        "--growth",
        choices=("changed", "all", "none"),
        default="changed",
        help="the cases to check at users' sizes (default: a few that run the changed lines)",
    )
    option("--merge-base", action="store_true", help="compare with where HEAD left BASE")
    option("--uncommitted", action="store_true", help="take the working tree as head")
    for side in Side:
        option(
            f"--{side}-with",
            action="append",
            default=[],
            metavar="REQ",
            help=f"for {side} only: torch==2.12.0, tensordict@PATH, ...; may be repeated",
        )
        option(f"--{side}-python", metavar="PATH", help=f"as --python, for {side} only")
    option("--factor", default=str(DEFAULT_FACTOR), help="a ratio or a percentage (default: 1.05)")
    option("--budget", metavar="TIME", help="sample for this long at most: 90, 10m, 1h")
    option("--quick", action="store_true", help="shorter and fewer pairs")
    option("--accept", action="append", default=[], metavar="REGEX", help="an intended slowdown")
    option("--strict", action="store_true", help="undecided cases fail")
    option("--report", metavar="DIR", help="write report.md, report.json and report.html")
    option("--shard", metavar="I/N", help="only this part of the cases; `merge` joins the reports")
    option("--trace-only", action="store_true", help="only cache head's traces, for later gates")
    option("--all", action="store_true", help="print unchanged, skipped and unreached cases too")
    option("--show-stderr", action="store_true", help="print the cases' output")
    parser.set_defaults(run=_gate)


def _request(args: argparse.Namespace, settings: Settings) -> Request:
    base, head, merge_base = ranges.ends(args.base, args.head)
    if args.uncommitted and head:
        raise BenchError("--uncommitted takes the working tree as head. Leave out HEAD.")
    by_default = settings.measures_what_is_reached(args.bench)
    return Request(
        base=base,
        head=None if args.uncommitted else head or "HEAD",
        profile=settings.profile,
        patterns=args.bench,
        factor=inputs.factor(args.factor),
        effort=Effort(inputs.seconds(args.budget) if args.budget else None, args.quick),
        accept=args.accept,
        strict=args.strict,
        merge_base=args.merge_base or merge_base,
        affected=args.affected or (by_default and not args.whole_profile),
        tests=settings.measures_with_tests(args.bench) and not args.no_tests,
        growth=args.growth,
        shard=Shard.parse(args.shard) if args.shard is not None else None,
        variants=(
            variant.parse(Side.BASE, args.base_python, args.base_with),
            variant.parse(Side.HEAD, args.head_python, args.head_with),
        ),
    )


def _gate(args: argparse.Namespace) -> int:
    def opened() -> tuple[Project, Request]:
        project = Project.open(args.settings)
        return project, _request(args, project.settings)

    if args.trace_only:
        gating.trace_head(*opened())
        return 0
    folder = args.report or args.settings.report
    return report.deliver(
        lambda: gating.run_gate(*opened()),
        paths.from_user(folder) if folder else None,
        show_output=args.show_stderr,
        unfold=args.all,
    )
