"""Splits a gate's cases into shards, and joins their outcomes."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from pathlib import Path

from ..base import sharding, store
from ..base.errors import BenchError
from ..base.sharding import Shard
from ..repo.commit import Commit
from ..repo.edits import Unmeasured
from ..repo.git import Repository
from ..suite import costs
from ..suite.catalog import Case
from .outcome import Outcome
from .report import from_json
from .request import Request


def part(
    repo: Repository,
    libraries: object,
    request: Request,
    shard: Shard,
    cases: list[Case],
    base: Commit,
    head: Commit,
) -> tuple[Shard, list[Case]]:
    """One shard's cases. The split is by workload, so that counts stay with their timing."""
    parts = sharding.split(costs.by_workload(cases), shard.count)
    # Uncommitted work is identified by its sources: each shard's clone may have another HEAD.
    head_id = repo.sources(head.hash) if head.uncommitted else head.hash
    # Without --accept: once the label is added, GitHub runs only the failed shards again.
    key = store.key(
        [base.hash, head_id, request.factor, request.strict],
        libraries,
        [parts, [(case.name, case.version) for case in cases], asdict(request.effort)],
        [request.affected, request.tests, request.growth],
        *[(c.name, c.own_factor) for c in map(request.thresholds.applied, cases) if c.own_factor],
    )
    mine = set(parts[shard.index - 1])
    given = [case for case in cases if case.workload in mine]
    return replace(shard, plan=key, cases=len(given)), given


def merge(reports: Sequence[Path]) -> Outcome:
    return merge_outcomes([(file, from_json.read(file)) for file in reports])


def merge_outcomes(parts: Sequence[tuple[Path, Outcome]]) -> Outcome:
    """Joins the shards' verdicts unchanged: each was corrected for the whole run's case count."""
    shards = []
    for file, outcome in parts:
        if outcome.error:
            raise BenchError(f"{file} holds no comparison. Run it again.\n{outcome.error}")
        if not outcome.shard:
            raise BenchError(
                f"{file} is the report of a whole run, and not of a shard. Leave it out."
            )
        found, given = len({result.case.name for result in outcome.results}), outcome.shard.cases
        if found < (given or 0):
            raise BenchError(
                f"{file} is incomplete: it has {found} of its {given} cases. Run that shard again."
            )
        shards.append((file, outcome.shard))
    sharding.check_complete(
        shards, "commits, options, suite and libraries, and a GPU in all or none"
    )
    outcomes = [outcome for _, outcome in parts]
    # An empty shard has loaded no libraries, so its description of the commits is poorer.
    fullest = max(outcomes, key=lambda outcome: len(outcome.results))
    return replace(
        fullest,
        shard=None,
        results=tuple(result for outcome in outcomes for result in outcome.results),
        left_out=tuple(name for outcome in outcomes for name in outcome.left_out),
        unmeasured=_unmeasured_by_all(
            [one for one in outcomes if one.results or one.tests or one.unmeasured] or outcomes
        ),
        tests=tuple(result for outcome in outcomes for result in outcome.tests),
        tests_left_out={k: v for outcome in outcomes for k, v in outcome.tests_left_out.items()},
        lines=max((outcome.lines for outcome in outcomes), key=astuple),
        head_error=next((outcome.head_error for outcome in outcomes if outcome.head_error), ""),
        notes=tuple(dict.fromkeys(note for outcome in outcomes for note in outcome.notes)),
        attributions={k: v for outcome in outcomes for k, v in outcome.attributions.items()},
        growth={k: v for outcome in outcomes for k, v in outcome.growth.items()},
        sizes_checked=tuple(name for outcome in outcomes for name in outcome.sizes_checked),
        seconds=max(outcome.seconds for outcome in outcomes),
    )


def _unmeasured_by_all(outcomes: Sequence[Outcome]) -> tuple[Unmeasured, ...]:
    lines = [{(f.file, line) for f in o.unmeasured for line in f.lines} for o in outcomes]
    common = set.intersection(*lines)
    functions = (
        replace(f, lines=tuple(line for line in f.lines if (f.file, line) in common))
        for f in outcomes[0].unmeasured
    )
    return tuple(function for function in functions if function.lines)
