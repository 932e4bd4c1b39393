"""Measures one commit in many processes."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ..base import queueing, store
from ..base.errors import BenchError
from ..measure import engine
from ..measure.engine import Engine
from ..measure.pairs import hidden
from ..measure.pairs.pair import Pair
from ..measure.sides.lanes import ImportFailure
from ..measure.sides.process_pair import Side
from ..measure.verdicts import tally
from ..measure.workbench import Workbench
from ..repo.commit import Commit
from ..stats import blocks
from ..suite import catalog
from ..suite.catalog import Case
from . import ranking
from .ranking import Ranking

_SAMPLING, _QUICK_SAMPLING = (8, 0.15), (4, 0.05)
"""The pairs of a timing, and the seconds for each."""


@dataclass(frozen=True)
class Measurement:
    case: Case
    samples: tuple[float, ...] = ()
    """Each process's figure, in the case's unit."""
    quiet: float | None = None
    """A timing's estimate for a quiet machine, made as for the stored results."""
    skip: str = ""
    error: str = ""
    includes_waits: bool = False
    """Whether it was timed by the wall clock, so that other programs' load adds to it."""
    peaks: tuple[float, ...] = ()
    """For a user's timing, the bytes by which each process's peak memory rose."""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


def run(
    bench: Workbench, name: str | None, cases: Sequence[Case], quick: bool
) -> tuple[Commit, list[Measurement], list[Ranking]]:
    """Measures these cases, and their workloads' counts and memory. None is the working tree."""
    commit = Commit.named(bench.repo, name)
    cases = _with_counts_and_memory(cases, catalog.with_every_count(bench.suite))
    timings = [c for c in cases if c.is_timed]
    with beside_itself(bench, commit, cases) as measuring:
        found = times(measuring, timings, quick)
        medians = {case: found[case].median for case in timings if found[case].samples}
        effort = _QUICK_SAMPLING if quick else _SAMPLING
        rankings = ranking.rank(measuring, medians, *effort)
        not_run = {m.case.workload for m in found.values() if not m.samples}
        others = [c for c in cases if c not in found and c.workload not in not_run]
        for case, taken in measuring.figures(others).items():
            skip = taken.skip.reason if taken.skip else ""
            found[case] = Measurement(case, tuple(taken.samples), skip=skip, error=taken.error)
        versions = measuring.versions[Side.HEAD]
    return replace(commit, versions=versions), [found[c] for c in cases if c in found], rankings


@contextmanager
def beside_itself(bench: Workbench, commit: Commit, cases: Sequence[Case]) -> Iterator[Engine]:
    """An engine with the commit on both sides, so that a time means what it does in the gate."""
    subject = bench.builder.build(commit.hash)
    try:
        with store.measuring(), engine.start(bench, cases, for_history=True) as measuring:
            measuring.use(subject, subject)
            yield measuring
    except ImportFailure as failure:
        error = next(iter(failure.errors.values()))
        raise BenchError(f"{commit.name} does not import:\n{error}") from None


def _with_counts_and_memory(chosen: Sequence[Case], suite: Sequence[Case]) -> list[Case]:
    timed = {case.workload for case in chosen if case.measure == "time"}
    beside = [c for c in suite if c.follows_timing or c.measure == "peakmem"]
    return list(dict.fromkeys([*chosen, *(case for case in beside if case.workload in timed)]))


def times(measuring: Engine, cases: list[Case], quick: bool) -> dict[Case, Measurement]:
    sampler, unfinished = measuring.sampler(cases), cases
    pairs, seconds = _QUICK_SAMPLING if quick else _SAMPLING

    def lacking(case: Case) -> int:
        if (taken := sampler.pairs[case]) and not any(pair.values for pair in taken):
            return 0
        # Each process of a compiled case compiles, which takes far longer than the timing.
        return max(0, (pairs // 2 if case.compiles else pairs) - len(taken))

    started, title = time.monotonic(), "timing"
    while unfinished:
        sampler.round(unfinished, title, lambda _: seconds, new_hash_seed=True)
        unfinished = list(filter(lacking, unfinished))
        each = (time.monotonic() - started) / max(1, sum(map(len, sampler.pairs.values())))
        title = f"timing, about {queueing.duration(each * sum(map(lacking, unfinished)))} left"
    alone = {case for case in cases if case.needs_whole_machine} - sampler.on_cpu
    by_wall_clock = alone | sampler.concurrent | {case for case in cases if case.times_itself}
    return {
        case: replace(_of_pairs(case, sampler.pairs[case]), includes_waits=case in by_wall_clock)
        for case in cases
    }


def _of_pairs(case: Case, pairs: Sequence[Pair]) -> Measurement:
    samples = tuple(value for side in Side for value in tally.samples(pairs, side))
    errors = [error for pair in pairs for error in pair.errors.values()]
    quiet = [value for pair in pairs for value in pair.quiet.values() if value > 0]
    error = errors[0] if errors else ""
    if error and samples:
        error = f"{len(errors)} of its {len(errors) + len(samples)} processes failed:\n{error}"
    level = blocks.level(quiet, samples)[0] if quiet else None
    peaks = (value for side in Side for value in tally.samples(hidden.PEAK.pairs(pairs), side))
    return Measurement(case, samples, level, tally.skip(pairs, Side.HEAD), error, peaks=(*peaks,))
