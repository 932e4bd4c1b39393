"""`torchrl-bench time`, `show` and `export`."""

import argparse
from collections.abc import Sequence

from ..base import output, paths
from ..base.errors import ERROR, BenchError
from ..base.progress import Terminal
from ..export import as_csv, as_pytest_benchmark, rows
from ..export.rows import Sheet
from ..gate.report import from_json
from ..history import ranges, showing
from ..history.result_file import ResultFile
from ..history.stored import Series
from ..history.timeline import Timeline
from ..measure.sides.process_pair import Side
from ..measure.workbench import Workbench
from ..project import Project, release_notes
from ..repo.source import RELEASES
from ..suite import catalog, selection
from ..suite.catalog import Case
from ..timing import report, run, sweep
from .commands import (
    ALL,
    MEASURE,
    OF_RESULTS,
    READ,
    Commands,
    add_bench_option,
    add_with_option,
    profile_or_all,
)

_MACHINE = "the machine whose results to use (default: this one, or else the one with the most)"
_PLOT = "torchrl-bench-sweep.html"


def register(commands: Commands) -> None:
    parser = commands.add(
        "time",
        MEASURE,
        "Print one commit's times, counts and memory.",
        ALL,
        "0: done. 1: a case failed. 2: every case skipped, or an error.",
    )
    parser.add_argument("ref", metavar="REF", nargs="?", help="default: the repository's HEAD")
    add_bench_option(parser)
    parser.add_argument("--uncommitted", action="store_true", help="take the working tree")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter processes")
    parser.add_argument(
        "--sweep",
        metavar="AXIS[=N,...]",
        nargs="?",
        action="append",
        const=sweep.EVERY_AXIS,
        help="time along an axis, such as length or workers=1,2,4 (default: every axis, up to the "
        "size that users reach); may be repeated",
    )
    parser.add_argument("--plot", metavar="FILE", help=f"a sweep's page (default: {_PLOT})")
    add_with_option(parser)
    _add_formats(parser)
    parser.set_defaults(run=_time)

    parser = commands.add(
        "show",
        READ,
        "Print the stored results as a table, or as release notes.",
        (*OF_RESULTS, "profile"),
    )
    parser.add_argument("range", metavar="RANGE", nargs="?", default="EXISTING", help="as for run")
    add_bench_option(parser)
    parser.add_argument("--machine", metavar="NAME", help=_MACHINE)
    parser.add_argument(
        "--release-notes", action="store_true", help="Markdown on what changed, for OLD..NEW"
    )
    parser.add_argument(
        "--measure",
        action="store_true",
        help="first measure whether TorchRL or a dependency caused each unattributed change",
    )
    parser.set_defaults(run=_show)

    parser = commands.add(
        "export",
        READ,
        "Write a report or stored results for other tools.",
        (*OF_RESULTS, "profile"),
    )
    parser.add_argument("source", metavar="SOURCE", help="a report's folder, a commit or a range")
    add_bench_option(parser)
    parser.add_argument("--machine", metavar="NAME", help=_MACHINE)
    parser.add_argument("--side", choices=list(map(str, Side)), help="only this side of a gate")
    _add_formats(parser)
    parser.set_defaults(run=_export)


def _add_formats(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--csv", metavar="FILE", help="write every figure as CSV")
    parser.add_argument(
        "--benchmark-json", metavar="FILE", help="write the times as pytest-benchmark's JSON"
    )


def _write(args: argparse.Namespace, sheets: Sequence[Sheet]) -> None:
    """pytest-benchmark's JSON holds one commit, and gets the last sheet."""
    if args.csv:
        output.write(args.csv, as_csv.render(sheets))
    if args.benchmark_json:
        output.write(args.benchmark_json, as_pytest_benchmark.render(sheets[-1]))


def one_commit(args: argparse.Namespace) -> tuple[Workbench, str | None]:
    """The workbench, and the commit's name, which is None for the working tree."""
    if args.uncommitted and args.ref:
        raise BenchError("--uncommitted measures the working tree. Leave out REF.")
    project, name = Project.open(args.settings), None if args.uncommitted else args.ref or "HEAD"
    if not (args.bench or project.own_suite or "profile" in args):
        raise BenchError("Name the cases with -b. `torchrl-bench list` prints the names.")
    if name is None and project.location == RELEASES:
        raise BenchError("The releases have no uncommitted work. Name your clone with --repo.")
    project.listed_on = name, name
    # A mistyped name fails before anything is installed.
    project.cases(profile_or_all(args), args.bench)
    return project.workbench(name), name


def _time(args: argparse.Namespace) -> int:
    if args.plot and not args.sweep:
        raise BenchError("--plot is for a sweep. Add --sweep.")
    bench, name = one_commit(args)
    cases = bench.select(profile_or_all(args), args.bench)
    if args.sweep:
        swept = sweep.plan(cases, args.sweep)
        commit = sweep.measure(bench, name, swept, args.quick)
        found, told = (
            [point for curve in swept for point in curve.points],
            sweep.lines(commit, swept),
        )
    else:
        commit, found, rankings = run.run(bench, name, cases, args.quick)
        axes = {one["name"]: one["param_names"] for one in catalog.as_asv_discovers(bench.suite)}
        told = [*report.lines(commit, found, axes), *report.ranked(found, rankings)]
    Terminal().say(*told, *commit.left_out_edits(bench.repo))
    if not any(measurement.samples or measurement.error for measurement in found):
        return ERROR
    _write(args, [rows.of_time(commit, found)])
    if args.sweep:
        output.write(args.plot or _PLOT, sweep.page(commit, swept))
        Terminal().say("", f"Plots: {args.plot or _PLOT}")
    return int(any(measurement.error for measurement in found))


def _series(
    project: Project, args: argparse.Namespace, commit: str = ""
) -> tuple[Series, list[Case]]:
    folder = project.results(project.history.name)
    cases = selection.select(catalog.load(project.suite), profile_or_all(args), args.bench)
    if not getattr(args, "measure", False):
        cases = showing.as_stored(folder, cases)
    return showing.series_for(folder, cases, args.machine, project.machine_name, commit), cases


def _stored(
    project: Project, args: argparse.Namespace, text: str
) -> tuple[Series, list[ResultFile], list[Case], Timeline]:
    """The results of one commit or a range, oldest first."""
    repo = project.history.repository
    one = repo.commit(text) if repo.has(text) else ""
    series, cases = _series(project, args, one)
    commits = [one] if one else ranges.commits(repo, project.branches, text, series.commits)
    timeline = Timeline(repo, project.branches[0])
    if not (files := timeline.ordered(f for f in series.shown.values() if f.torchrl in commits)):
        raise BenchError(
            f"{series.folder} has no results for {text}. `torchrl-bench run` measures them, and "
            "--machine takes another machine's."
        )
    return series, files, cases, timeline


def _show(args: argparse.Namespace) -> int:
    project = Project.open(args.settings)
    if args.release_notes:
        told = release_notes.lines(project, *_series(project, args), args.range, args.measure)
    elif args.measure:
        raise BenchError("--measure is for the release notes. Add --release-notes.")
    else:
        told = showing.lines(*_stored(project, args, args.range), project.policy)
    Terminal().say(*told)
    return 0


def _export(args: argparse.Namespace) -> int:
    if not (args.csv or args.benchmark_json):
        raise BenchError("Name a file to write, with --csv or --benchmark-json.")
    source = paths.from_user(args.source)
    file = source / "report.json" if source.is_dir() else source
    if file.is_file():
        if args.machine or "profile" in args:
            raise BenchError("--machine and --profile are for stored results. Choose with -b.")
        sheets = rows.of_gate(from_json.read(file))
        sheets = [s.only(args.bench) for s in sheets if args.side in (None, s.side)]
    elif args.side:
        raise BenchError(f"--side is for a gate's report, and {file} does not exist.")
    else:
        _, files, cases, timeline = _stored(Project.open(args.settings), args, args.source)
        if args.benchmark_json and len({stored.torchrl for stored in files}) > 1:
            raise BenchError("pytest-benchmark's JSON holds one commit. Name one, or use --csv.")
        sheets = [rows.of_stored(stored, cases, timeline) for stored in files]
    if all(row.value is None for sheet in sheets for row in sheet.rows):
        raise BenchError(f"{args.source} holds no figure of these cases, so nothing was written.")
    _write(args, sheets)
    return 0
