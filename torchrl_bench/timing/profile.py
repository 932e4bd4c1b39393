"""Where the time and memory of cases go, on one commit."""

import logging
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..base import shell, store
from ..base.errors import BenchError
from ..base.progress import Progress
from ..measure.profiling import sampled_stacks
from ..measure.sides.process_pair import ProcessPair, Side, Sides, set_up
from ..measure.workbench import Workbench
from ..process import launcher
from ..process.processes import ProcessFailure
from ..repo.commit import Commit
from ..suite import catalog
from ..suite.catalog import Case
from ..worker.profiling import line_times, profiles
from ..worker.profiling.rows import Profile
from ..worker.profiling.stack_sampling import CALLER, Samples
from ..worker.running import paired_case
from . import late_samples

log = logging.getLogger(__name__)

_SECONDS = 3
_SECONDS_OF_MANY = 1
"""The seconds of sampling for each of several cases. A training program still gets `_SECONDS`."""
_TRACED_SECONDS, _MOST_BLOCKS = 0.2, 30
_LEAST_LIMIT, _MOST_SLOWDOWN = 60, 8
"""Under an observer, a call's time limit is these seconds plus this multiple of its usual time."""


@dataclass(frozen=True)
class Profiled:
    commit: Commit
    case: Case
    samples: Samples
    host_syncs: Profile
    operators: Profile = field(default_factory=dict)
    memory: Profile = field(default_factory=dict)


def timings(cases: list[Case]) -> list[Case]:
    if not (chosen := [case for case in catalog.distinct_work(cases) if case.measure == "time"]):
        raise BenchError("A profile takes timings, and none matches. Name one with -b.")
    return chosen


def run(bench: Workbench, name: str | None, cases: Sequence[Case]) -> list[Profiled]:
    """Profiles the cases. Only a single case gets operators and memory too.

    Among several cases, those that fail or skip are left out.
    """
    named = Commit.named(bench.repo, name)

    def take(bench: Workbench) -> list[Profiled]:
        subject = bench.builder.build(named.hash)
        with store.measuring(), launcher.launch(subject, bench.suite, bench.variables) as side:
            commit, sides = replace(named, versions=side.versions), {Side.HEAD: side}
            if len(cases) > 1:
                return _many(commit, cases, sides)
            log.info("Sampling the call stacks")
            return [_observed(_sampled(commit, cases[0], sides, _SECONDS), sides)]

    return [
        replace(p, samples=p.samples._replace(taken=[s for s in p.samples.taken if s.stack]))
        for p in bench.compiling_on_demand(named.hash, named.hash, take)
    ]


def _many(commit: Commit, cases: Sequence[Case], sides: Sides) -> list[Profiled]:
    found, progress = [], Progress()
    with progress.step(f"Sampling {len(cases)} cases", len(cases)):
        for case in cases:
            seconds = _SECONDS if case.family == "programs" else _SECONDS_OF_MANY
            try:
                found.append(_sampled(commit, case, sides, seconds))
            except ProcessFailure as failure:
                log.warning("%s is left out: %s", case.name, shell.tail(str(failure), 1))
            progress.advance()
    if not found:
        raise BenchError("No case ran, so there is no profile.")
    return found


def _sampled(commit: Commit, case: Case, sides: Sides, seconds: float) -> Profiled:
    found, syncs = sampled_stacks.take(case, sides, seconds)[Side.HEAD], {}
    counts = catalog.load(sides[Side.HEAD].host.suite)
    if any(c.workload == case.workload and c.method == "track_host_syncs" for c in counts):
        with set_up(case, sides, Side.HEAD) as both:
            syncs = both.in_turn(profiles.host_syncs).get(Side.HEAD, {})
        for problem in *both.errors.values(), *(skip.reason for skip in both.skips.values()):
            log.warning(
                "%s could not have its host synchronisations counted: %s",
                case.name,
                shell.tail(problem, 1),
            )
    return Profiled(commit, case, found, syncs)


def _seconds_of_a_call(found: Samples) -> float:
    own = (sample for sample in found.taken if sample.thread == CALLER)
    return sum(sample.seconds + sample.waiting for sample in own) / found.calls


def _in_place(found: Samples, both: ProcessPair, number: int, blocks: int) -> Samples:
    """The samples, with the late ones at the lines that spent their time."""
    readings = [r for _ in range(blocks) for r in both.in_turn(paired_case.block, number).values()]
    for trace in both.in_turn(line_times.of_calls, number, ("",), blocks).values():
        sampled_cpu = sum(s.seconds for s in found.taken if s.thread == CALLER) / found.calls
        cpu = statistics.median(reading.seconds - reading.asleep for reading in readings)
        return late_samples.returned(found, trace, sampled_cpu / max(cpu, 1e-9))
    return found


def _observed(found: Profiled, sides: Sides) -> Profiled:
    """Adds operators and memory. A table is empty if the code fails or times out while observed."""
    case, seconds = found.case, _seconds_of_a_call(found.samples)
    limited = replace(case, timeout=_LEAST_LIMIT + _MOST_SLOWDOWN * seconds)
    log.info("Observing the operators and the memory, which takes a few times as long as a call")
    with set_up(limited, sides, Side.HEAD) as both:
        # Tracing lines makes a call several times as slow, and Python's objects tens of times.
        calls = max(1, round(_TRACED_SECONDS / max(seconds, 1e-6)))
        number = both.fixed_number or calls
        if is_short := seconds < _SECONDS and not both.once:
            blocks = min(_MOST_BLOCKS, calls // number) if case.kind.gets_long_run else 1
            found = replace(found, samples=_in_place(found.samples, both, number, max(1, blocks)))
        device = "cuda" if case.cuda else None
        seen = both.in_turn(profiles.operators_and_tensors, device)
        # The first call paid for imports, so measure again. A script pays for them in every run.
        repeats = case.kind.gets_long_run and not both.once
        warm = both.in_turn(profiles.operators, number, device) if repeats else {}
        memory = both.in_turn(profiles.memory_of_call) if is_short else {}
    for error in both.errors.values():
        log.warning(
            "The profile is incomplete. Under an observer, the case fails: %s", shell.tail(error, 1)
        )
    operators, tensors = seen.get(Side.HEAD, ({}, {}))
    operators = warm.get(Side.HEAD, operators)
    return replace(found, operators=operators, memory=memory.get(Side.HEAD, tensors))
