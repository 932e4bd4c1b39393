"""Runs the gate: resolves two commits, installs both, and has the engine compare them."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from ..base import store
from ..base.errors import BenchError, BuildError
from ..environments import differences
from ..environments.builds import Subject
from ..measure import engine
from ..measure.sides.lanes import ImportFailure
from ..measure.sides.process_pair import Side
from ..measure.verdicts.tally import CaseResult
from ..measure.workbench import Workbench
from ..process.processes import ProcessFailure
from ..repo.commit import Commit
from ..stats.decision import CHANGED, Verdict
from ..suite import selection
from ..suite.catalog import Case, Judged
from ..suite.thresholds import Thresholds
from . import environments, evidence, scope, shards
from .attribution import Attributor
from .outcome import Outcome
from .repository_tests import run as tests
from .request import Request


def run(bench: Workbench, request: Request) -> Outcome:
    started, waits = time.monotonic(), list[float]()
    outcome = Outcome(
        request.factor, strict=request.strict, quick=request.effort.quick, remedy=request.remedy
    )
    try:
        base, head = request.commits(bench.repo)
        outcome = replace(outcome, base=base, head=head)
        outcome = replace(outcome, notes=request.left_out_edits(bench.repo, base, head))
        compare = partial(_compare, request, outcome, waits)
        outcome = bench.compiling_on_demand(base.hash, head.hash, compare)
    except BenchError as error:
        outcome = replace(outcome, error=str(error))
    except ProcessFailure as failure:
        outcome = replace(outcome, error=f"A process of the gate itself failed:\n{failure}")
    return replace(outcome, seconds=time.monotonic() - started - sum(waits))


def _compare(request: Request, outcome: Outcome, waits: list[float], bench: Workbench) -> Outcome:
    """Builds and measures both sides. Appends to `waits` the time queued behind other commands."""
    base, head = outcome.base, outcome.head
    assert base and head
    cases = of_all_shards = engine.reported(bench.select(request.profile, request.patterns))
    outside_profile = (
        scope.spare_cases(bench, request.patterns, of_all_shards) if request.affected else None
    )
    accepted = _accepted(request, [*cases, *(outside_profile or ())])
    if request.shard:
        chosen = [builder.choices for builder in bench.builders]
        libraries = [chosen, base.python, head.python, dict(bench.variables)]
        shard, cases = shards.part(bench.repo, libraries, request, request.shard, cases, base, head)
        outcome = replace(outcome, shard=shard)
        if not (cases or outside_profile or request.runs_tests):
            return outcome
    try:
        subjects = bench.subjects(base.hash, head.hash)
    except BuildError as error:
        return _broken_head(outcome, cases, str(error))
    notes = (*outcome.notes, *environments.notes(bench, *subjects))
    outcome = replace(outcome, notes=notes, differences=differences.between(*subjects))
    adds_benchmarks = request.tests and tests.adds_benchmarks(bench.repo, base.hash, head.hash)
    if subjects[0].content == subjects[1].content and not adds_benchmarks:
        same = tuple(CaseResult(case, Verdict.SAME) for case in cases)
        return replace(outcome, identical=True, results=same)
    queued = time.monotonic()
    try:
        with store.measuring(), ExitStack() as running:
            expected = () if request.affected else cases
            measuring = running.enter_context(engine.start(bench, expected))
            waits.append(time.monotonic() - queued)
            measuring.use(*subjects)
            measuring.check_imports()
            found = scope.find(measuring.tracer, of_all_shards, outside_profile)
            if request.affected:
                outcome, cases = found.narrow(outcome, of_all_shards, cases)
                of_all_shards = found.cases
            if request.shard:
                request = replace(
                    request, part_of=sum(c.judged is Judged.SAMPLED for c in of_all_shards)
                )
            if cases:
                outcome = _measured(bench, measuring, subjects, request, outcome, cases, accepted)
            by_tests = tests.Measured()
            if request.runs_tests and not _ends_early(request, outcome.results):
                measuring.use(*subjects)
                left = found.left_for_tests(outcome)
                commits, change = (base.hash, head.hash), measuring.tracer.change
                stage = tests.Stage(bench, request, commits, subjects, change, left)
                by_tests = stage.run(measuring)
                if by_tests.crashed:
                    # One crash may be chance. Retry in a new engine, since the old one may hang.
                    running.close()
                    measuring = running.enter_context(engine.start(bench, ()))
                    measuring.use(*subjects)
                    by_tests = stage.run(measuring, again=True)
    except ImportFailure as failure:
        if Side.BASE in failure.errors:
            raise BenchError(f"Base does not import:\n{failure.errors[Side.BASE]}") from None
        return _broken_head(outcome, cases, failure.errors[Side.HEAD])
    return (found.of_what_ran() if request.patterns else found).with_unmeasured(outcome, by_tests)


def _accepted(request: Request, cases: list[Case]) -> set[Case]:
    """The cases that --accept names, with their counts."""
    at_own_size = [case.at_own_size for case in cases]
    named = (case for text in request.accept for case in selection.matching(at_own_size, text))
    return selection.with_counts(named, cases)


def _measured(
    bench: Workbench,
    measuring: engine.Engine,
    subjects: tuple[Subject, Subject],
    request: Request,
    outcome: Outcome,
    cases: list[Case],
    accepted: set[Case],
) -> Outcome:
    base, head, check = outcome.base, outcome.head, measuring.growth
    assert base and head
    cases = list(map(request.thresholds.applied, cases))
    if request.growth != "none":
        check.plan(cases, of_all=request.growth == "all")
    deadline, excused = request.effort.deadline(), {case.name_along_axes for case in accepted}

    def larger(failures: list[CaseResult]) -> list[Case]:
        nonlocal deadline
        began = time.monotonic()
        if failures and request.growth == "changed":
            check.keep_to_worst(failures)
        suspects = check.suspects(cases, request.factor, request.growth == "all")
        deadline += time.monotonic() - began
        return list(map(request.thresholds.applied, suspects))

    def is_named(case: Case) -> bool:
        return not excused.isdisjoint((case.name_along_axes, case.at_own_size.name))

    def marked(result: CaseResult) -> CaseResult:
        result = _with_reason(result, request.thresholds, base, head)
        is_excused = is_named(result.case) or bool(result.accepted_for)
        return evidence.excused(result) if is_excused else result

    # Each other shard is taken to check as many axes as this one.
    whole = request.part_of + check.most_suspects * (
        request.shard.count - 1 if request.shard else 0
    )
    how = request.factor, request.effort
    if request.affected:
        found = measuring.compare(cases, *how, whole, lambda result: marked(result).fails, larger)
    else:
        added = larger([])
        found = measuring.compare(cases + added, *how, whole + len(added))
    results = list(map(marked, measuring.with_outputs(found, every=bool(request.patterns))))
    if not _ends_early(request, results):
        stepped = [r for r in results if r.accepted_for and not is_named(r.case)]
        beyond = _beyond_their_steps(measuring, stepped, request, (base, head), deadline)
        results = [beyond.get(result.case, result) for result in results]
    results = check.without_repeats(results, request.factor)
    versions, growth = measuring.versions, check.describe(results, request.factor)
    attributor = Attributor(bench, measuring, subjects, request.factor, request.effort, deadline)
    attributions, unattributed = attributor.run([r for r in results if not r.accepted])
    results = [replace(r, causes=attributor.causes.get(r.case, r.causes)) for r in results]
    if any(r.verdict in CHANGED and r.case.name not in attributions for r in results):
        unattributed += tuple(environments.caveat(*subjects))
    return replace(
        outcome,
        base=replace(base, versions=versions[Side.BASE]),
        head=replace(head, versions=versions[Side.HEAD]),
        results=tuple(results),
        notes=(*outcome.notes, *unattributed, *check.notes, *_notes(results, request)),
        growth=growth,
        sizes_checked=check.looked_at,
        attributions=attributions,
    )


def _with_reason(result: CaseResult, known: Thresholds, base: Commit, head: Commit) -> CaseResult:
    """Adds the reasons of the accepted steps, if those steps cover the rise of every figure."""
    if result.verdict is not Verdict.SLOWER:
        return result
    # The peaks at another size are judged before its timing has a pair.
    is_peak_alone = result.case.size and result.hidden_costs and not result.pairs
    ratio = result.interval.ratio if result.interval else 1 if is_peak_alone else math.inf
    ratios = [cost.ratio for cost in result.hidden_costs]
    reason = known.accepted(result.case, base.hash, head.hash, max([ratio, *ratios]))
    return replace(result, accepted_for=reason or "")


def _beyond_their_steps(
    measuring: engine.Engine,
    accepted: list[CaseResult],
    request: Request,
    commits: tuple[Commit, Commit],
    deadline: float,
) -> dict[Case, CaseResult]:
    """Measures accepted timings again at their steps' limit, and returns those that do not pass.

    A slower time ends the look at a case's set-up and leaks, which its steps may not cover.
    """
    hashes = [commit.hash for commit in commits]
    stepped = (
        replace(request.thresholds.at_its_steps(r.case, *hashes), factor_reason=r.accepted_for)
        for r in accepted
    )
    cases = [case for case in stepped if case.measure == "time" and case.accepted_ratio < math.inf]
    found = (
        measuring.compare(cases, request.factor, request.effort.until(deadline)) if cases else []
    )
    return {r.case: r for r in found if r.fails or r.withholds_pass(request.factor)}


def _broken_head(outcome: Outcome, cases: list[Case], error: str) -> Outcome:
    results = tuple(CaseResult(case, Verdict.BROKEN) for case in cases)
    return replace(outcome, head_error=error, results=results)


def _ends_early(request: Request, results: Sequence[CaseResult]) -> bool:
    """When the gate chooses the cases, it stops once no measurement can change its verdict."""
    return request.affected and any(result.fails for result in results)


def _notes(results: list[CaseResult], request: Request) -> tuple[str, ...]:
    notes = []
    if _ends_early(request, results):
        notes.append(
            "The gate stopped once it had failed, so more may be slower, also at larger sizes. A "
            "case that you name with -b is measured to the end."
        )
    elif any(result.verdict is Verdict.UNDECIDED for result in results):
        notes.append(f"Undecided cases need more pairs. {request.remedy}")
    return tuple(notes)
