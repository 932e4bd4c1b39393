"""Where the time and memory of one case go, on one commit."""

import logging
from dataclasses import dataclass, replace

from ..base import shell, store
from ..base.errors import BenchError
from ..measure import sampled
from ..measure.process_pair import Side, Sides, set_up
from ..measure.workbench import Workbench
from ..process import launcher
from ..repo.commit import Commit
from ..suite import catalog
from ..suite.catalog import Case
from ..worker import profiles
from ..worker.rows import Profile
from ..worker.samples import CALLER, Samples

log = logging.getLogger(__name__)

_SECONDS = 3
_LEAST_LIMIT, _MOST_SLOWDOWN = 60, 8
"""A call under an observer gets these seconds, and so many times its own."""


@dataclass(frozen=True)
class Profiled:
    commit: Commit
    case: Case
    samples: Samples
    operators: Profile
    memory: Profile
    host_syncs: Profile


def only(cases: list[Case]) -> Case:
    """The timing among the selected cases."""
    work = catalog.distinct_work(cases)
    if len(chosen := [case for case in work if case.measure == "time"]) != 1:
        names = "".join(f"\n  {case.name}" for case in chosen[:10])
        raise BenchError(
            f"A profile takes one timing, and {len(chosen)} match. Name it with -b.{names}"
        )
    return chosen[0]


def run(bench: Workbench, name: str | None, case: Case) -> Profiled:
    commit = Commit.named(bench.repo, name)

    def take(bench: Workbench) -> Profiled:
        subject = bench.builder.build(commit.hash)
        with store.measuring(), launcher.launch(subject, bench.suite, bench.variables) as side:
            sides = {Side.HEAD: side}
            log.info("Sampling the call stacks")
            found = sampled.take(case, sides, _SECONDS)[Side.HEAD]
            seen = _observed(case, sides, bench, _seconds_of_a_call(found))
            return Profiled(replace(commit, versions=side.versions), case, found, *seen)

    return bench.compiling_on_demand(commit.hash, commit.hash, take)


def _seconds_of_a_call(found: Samples) -> float:
    own = (sample for sample in found.taken if sample.thread == CALLER)
    return sum(sample.seconds + sample.waiting for sample in own) / found.calls


def _observed(
    case: Case, sides: Sides, bench: Workbench, seconds: float
) -> tuple[Profile, Profile, Profile]:
    """Each is empty if the code cannot run under its observer, or takes too long there."""
    counts_syncs = any(
        other.workload == case.workload and other.method == "track_host_syncs"
        for other in catalog.with_every_count(bench.suite)
    )
    limited = replace(case, timeout=_LEAST_LIMIT + _MOST_SLOWDOWN * seconds)
    log.info("Observing the operators and the memory, which takes a few times as long as a call")
    with set_up(limited, sides, Side.HEAD) as both:
        # The first block pays for imports. Each run of a script does.
        for _ in range(1 + case.kind.gets_long_run):
            seen = both.in_turn(profiles.operators_and_tensors, "cuda" if case.cuda else None)
        syncs = both.in_turn(profiles.host_syncs) if counts_syncs else {}
        # Tracing Python's own objects makes a call tens of times as slow.
        memory = both.in_turn(profiles.memory_of_call) if seconds < _SECONDS else {}
    for error in both.errors.values():
        log.warning("The profile is not whole. Under an observer: %s", shell.tail(error, 1))
    operators, tensors = seen.get(Side.HEAD, ({}, {}))
    return operators, memory.get(Side.HEAD, tensors), syncs.get(Side.HEAD, {})
