"""Where the time and memory of one case go, on one commit."""

from dataclasses import dataclass, replace

from ..base import store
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
from ..worker.samples import Samples

_SECONDS = 3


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
            found = sampled.take(case, sides, _SECONDS)[Side.HEAD]
            loaded = replace(commit, versions=side.versions)
            return Profiled(loaded, case, found, *_observed(case, sides, bench))

    return bench.compiling_on_demand(commit.hash, commit.hash, take)


def _observed(case: Case, sides: Sides, bench: Workbench) -> tuple[Profile, Profile, Profile]:
    """Each is empty if the code cannot run under its observer."""
    counts_syncs = any(
        other.workload == case.workload and other.method == "track_host_syncs"
        for other in catalog.load(bench.suite)
    )
    syncs: dict[Side, Profile] = {}
    with set_up(case, sides, Side.HEAD) as both:
        # The first block pays for imports. Each run of a script does.
        for _ in range(1 + case.kind.gets_long_run):
            operators = both.in_turn(profiles.operators, 1, "cuda" if case.cuda else None)
        memory = both.in_turn(profiles.memory_of_call)
        if counts_syncs:
            syncs = both.in_turn(profiles.host_syncs)
    return operators.get(Side.HEAD, {}), memory.get(Side.HEAD, {}), syncs.get(Side.HEAD, {})
