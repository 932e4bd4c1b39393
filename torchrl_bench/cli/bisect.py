"""`torchrl-bench bisect`."""

import argparse
from dataclasses import replace

from ..base import inputs
from ..base.errors import ERROR, BenchError
from ..base.progress import Terminal
from ..bisect import report
from ..bisect.run import bisect
from ..bisect.tensordict import TensordictBench
from ..environments import own_tensordict
from ..measure.workbench import Workbench
from ..project import Project
from ..stats.decision import DEFAULT_FACTOR
from ..suite.catalog import Judged
from .commands import ALL, MEASURE, Commands, add_bench_option


def register(commands: Commands) -> None:
    parser = commands.add(
        "bisect",
        MEASURE,
        "Find the commit behind a change.",
        ALL,
        "0: a commit is found. 1: none is found. 2: sampling ended too early, or an error.",
    )
    option = parser.add_argument
    option("good", metavar="GOOD")
    option("bad", metavar="BAD")
    add_bench_option(parser)
    option("--factor", default=str(DEFAULT_FACTOR), help="the smallest step (default: 1.05)")
    option(
        "--tensordict",
        metavar="PATH_OR_URL",
        help="GOOD and BAD are commits of this tensordict clone",
    )
    option("--torchrl", metavar="COMMIT", help="with --tensordict, the TorchRL (default: HEAD)")
    parser.set_defaults(run=_bisect)


def _open(args: argparse.Namespace) -> tuple[Project, Workbench]:
    if args.tensordict is None:
        if args.torchrl is not None:
            raise BenchError("--torchrl is for --tensordict. Without it, GOOD and BAD are TorchRL.")
        project = Project.open(args.settings)
        project.listed_on = args.good, args.bad
        return project, project.workbench(args.good, args.bad)
    if not args.tensordict.strip() or args.torchrl == "":
        raise BenchError("--tensordict or --torchrl is empty. Give it a value, or leave it out.")
    history, torchrl = own_tensordict.repository(args.tensordict), args.torchrl or "HEAD"
    _, bad = (own_tensordict.at_commit(history, end) for end in (args.good, args.bad))
    # A user's suite is listed with BAD: the tensordict that TorchRL declares may be unreleased.
    project = Project.open(replace(args.settings, tensordict=f"{history.path}@{bad.commit}"))
    project.listed_on = (torchrl,)
    return project, TensordictBench.on(project.workbench(torchrl), history, torchrl)


def _bisect(args: argparse.Namespace) -> int:
    if not (args.bench or args.settings.script):
        raise BenchError("Name the case to follow with -b. `torchrl-bench list` prints the names.")
    factor = inputs.factor(args.factor)
    project, bench = _open(args)
    cases = bench.select(args.settings.profile, args.bench)
    if not (cases := [case for case in cases if case.judged is Judged.SAMPLED]):
        raise BenchError("Only times and memory can be bisected. Choose the workload's timing.")
    cases = list(map(project.thresholds("HEAD").applied, cases))
    finding = bisect(bench, args.good, args.bad, cases, factor)
    Terminal().say(*report.lines(finding, bench.repo, factor))
    return 0 if finding.largest() else ERROR if finding.is_inconclusive(factor) else 1
