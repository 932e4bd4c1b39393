"""Joins the outcomes of a gate's shards."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..base import sharding
from ..base.errors import BenchError
from .outcome import Outcome
from .report import from_json


def merge(reports: Sequence[Path]) -> Outcome:
    """Each shard asked for the evidence that the whole run needs, so the verdicts stand."""
    outcomes, shards = [], {}
    for file in reports:
        outcome = from_json.read(file)
        if outcome.error:
            raise BenchError(f"{file} holds no comparison. Run it again.\n{outcome.error}")
        if not outcome.shard:
            raise BenchError(f"{file} is of a whole run, not of a shard. Leave it out.")
        if file in shards:
            raise BenchError(f"{file} is a duplicate: it is given twice. Give it once.")
        outcomes.append(outcome)
        shards[file] = outcome.shard
    sharding.check_complete(
        shards, "commits, options, suite and libraries, and a GPU in all or none"
    )
    # An empty shard has loaded nothing.
    fullest = max(outcomes, key=lambda outcome: len(outcome.results))
    return replace(
        fullest,
        shard=None,
        results=tuple(result for outcome in outcomes for result in outcome.results),
        head_error=next((outcome.head_error for outcome in outcomes if outcome.head_error), ""),
        notes=tuple(dict.fromkeys(note for outcome in outcomes for note in outcome.notes)),
        seconds=max(outcome.seconds for outcome in outcomes),
    )
