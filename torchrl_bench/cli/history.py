"""`torchrl-bench run` and `torchrl-bench bisect`."""

import argparse

from ..base import inputs, paths, shell, store
from ..base.errors import BenchError
from ..base.sharding import Shard
from ..bisect import engine
from ..bisect.engine import Finding, Step
from ..gate.engine import Gate
from ..gate.report import terminal, wording
from ..history import ranges, run, stored
from ..measure.sampling import Precision
from ..project import Project, gating
from ..repo.git import Repository
from ..stats.decision import CHANGED, DEFAULT_FACTOR, Verdict
from ..suite import catalog, selection
from ..suite.catalog import Case, Judged
from .suite import AddCommand, add_bench_option


def register(add: AddCommand) -> None:
    parser = add("run", "Measure commits beside a reference. Exit 1: some case or commit failed.")
    option = parser.add_argument
    option(
        "range",
        metavar="RANGE",
        nargs="?",
        help="A..B, 'A^!', NEW, ALL, TAGS, EXISTING or HASHFILE:FILE (default: each branch's tip)",
    )
    add_bench_option(parser)
    option("-s", "--steps", type=int, metavar="N", help="only N commits, evenly spaced")
    option("--quick", action="store_true", help="shorter and fewer pairs, with wider intervals")
    option("--since", metavar="COMMIT", help="leave out what is older than this commit")
    option("--shard", metavar="I/N", help="only this part of the commits; `merge` stores them")
    option("--output", metavar="DIR", help="where a shard goes (default: shards/I-of-N)")
    parser.set_defaults(run=_run)

    parser = add("bisect", "Find the commit behind a change. Exit 0: found. 1: none. 2: error.")
    option = parser.add_argument
    option("good", metavar="GOOD")
    option("bad", metavar="BAD")
    add_bench_option(parser)
    option("--factor", default=str(DEFAULT_FACTOR), help="the smallest step (default: 1.05)")
    parser.set_defaults(run=_bisect)


def _cases(gate: Gate, args: argparse.Namespace) -> list[Case]:
    chosen = selection.select(catalog.load(gate.suite), args.settings.profile, args.bench)
    return selection.runnable(chosen, gate.builder.runtime.has_gpu)


def _run(args: argparse.Namespace) -> int:
    if args.steps is not None and args.steps < 1:
        raise BenchError("--steps must be at least 1.")
    shard = Shard.parse(args.shard) if args.shard is not None else None
    if args.output and not shard:
        raise BenchError("--output is for --shard. TORCHRL_BENCH_RESULTS moves the results.")
    project = Project.open(args.settings)
    gate = gating.make_gate(project)
    cases = list(filter(stored.belongs, _cases(gate, args)))
    if not cases:
        raise BenchError("Compile times are not measured in pairs. Use `torchrl-bench asv run`.")
    precision = Precision(0.01, 4, 6, 0.04) if args.quick else Precision()
    with store.measuring():
        series = project.open_series()
        commits = ranges.commits(
            gate.builder.repo, project.branches, series, args.range, args.steps, args.since
        )
        if shard:
            # pydantic is slow to import, which other commands should not pay.
            from ..history import shards as history

            folder = paths.from_user(args.output or f"shards/{shard.index}-of-{shard.count}")
            failures = history.record(
                gate, series, commits, cases, precision, shard, folder, project.history.name
            )
        else:
            folder = series.folder
            failures = run.record(gate, series, commits, cases, precision)
    print(f"{failures} failed. " * bool(failures) + f"The results are in {folder}")
    return 1 if failures else 0


def _bisect(args: argparse.Namespace) -> int:
    if not args.bench:
        raise BenchError("Name the case to follow with -b. `torchrl-bench list` prints the names.")
    factor, gate = inputs.factor(args.factor), gating.make_gate(Project.open(args.settings))
    cases = [case for case in _cases(gate, args) if case.judged is Judged.SAMPLED]
    if not cases:
        raise BenchError("Only times and memory can be bisected. Choose the workload's timing.")
    finding = engine.bisect(gate, args.good, args.bad, cases, factor)
    print(shell.printable("\n".join(_describe(finding, gate.builder.repo, factor))))
    return 0 if finding.largest else 1


def _describe(finding: Finding, repo: Repository, factor: float) -> list[str]:
    followed = finding.ends[0]
    lines = [f"Over the whole range: {terminal.line(result)}" for result in finding.ends]
    if followed.verdict not in CHANGED:
        flat = all(result.verdict is not Verdict.UNDECIDED for result in finding.ends)
        why = "The range is flat" if flat else "The ends could not be told apart"
        return [*lines, f"{why} at a factor of {factor:g}. No commit is named."]
    lines.append(f"The steps of {followed.case.name}:")
    for step in finding.steps:
        lines += _step(step, repo)
    if not finding.largest:
        advice = "" if finding.steps else " Try a smaller --factor."
        return [*lines, f"No single commit is confirmed beyond a factor of {factor:g}.{advice}"]
    return [*lines, f"The largest step: {finding.largest.candidate.commit}"]


def _step(step: Step, repo: Repository) -> list[str]:
    commit, (before, after) = step.candidate.commit, step.tensordicts
    details = [
        f"{step.result.verdict} {wording.ratio(step.result)} ({wording.interval(step.result)})",
        *[f"tensordict changes here too, from {before} to {after}"] * (before != after),
        *(
            f"or {other[:8]} {repo.subject(other)}, which could not be measured"
            for other in step.candidate.untestable
        ),
        *terminal.causes(step.result).splitlines(),
    ]
    title = f"{commit[:8]} {repo.subject(commit)}"
    if step.backwards:
        title = f"Losing what only GOOD's branch has, {commit[:8]}..{step.candidate.before[:8]}"
    return [f"  {title}", *(f"      {line}" for line in details)]
