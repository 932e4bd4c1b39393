"""Decides how many cases run at once, and on which CPUs."""

import logging
from dataclasses import dataclass, replace

from ...base.limits import Limits
from ...suite.catalog import Case

log = logging.getLogger(__name__)

CPUs = frozenset[int]

_MOST_JOBS = 16
"""One Python process drives all lanes, so any further lanes would only wait for it."""
_BYTES_PER_JOB = 2e9
_CORES_FOR_WORKERS = 4
"""Enough for a parent and three workers."""


@dataclass(frozen=True)
class Cores:
    allowed: CPUs
    single: tuple[CPUs, ...]
    """One CPU for each job."""
    for_workers: tuple[CPUs, ...]
    """Disjoint sets of whole cores, for cases with workers or threads."""
    for_cuda: CPUs
    """A CPU for Python, and one of another core for other threads."""

    def undivided(self) -> "Cores":
        """A copy in which a case with workers gets the whole machine."""
        return replace(self, for_workers=(self.allowed,))

    def places(self, case: Case) -> tuple[CPUs, ...]:
        """The sets of CPUs on which such a case can run. Each set runs one case at a time."""
        with_workers = case.multiprocess or case.concurrent
        if not case.cuda:
            return self.for_workers if with_workers else self.single
        # There is one GPU.
        return (self.for_workers[0] if with_workers else self.for_cuda,)


def divide(limits: Limits, jobs: int | None = None) -> Cores:
    """Plans one job for each physical core, within the CPU quota and memory, or else `jobs`."""
    cores = limits.cores
    allowed = frozenset(cpu for core in cores for cpu in core)
    busy = max(1, int(min(len(cores), limits.quota)))
    # There are always two lanes with imports loaded, so low memory still allows two jobs.
    jobs = jobs or int(min(busy, _MOST_JOBS, max(2, limits.memory / _BYTES_PER_JOB)))
    if jobs > len(allowed):
        log.warning("Running %d jobs, not %d: there are no more CPUs", len(allowed), jobs)
    # Spread out, since neighbours share a cache. Hyperthreads come when the cores are used up.
    apart = min(jobs, len(cores))
    chosen = [cores[-1 - index * len(cores) // apart][0] for index in range(apart)]
    chosen += [cpu for core in cores for cpu in core[1:]]
    sets = max(1, min(jobs, busy // _CORES_FOR_WORKERS))
    shares = (cores[i * len(cores) // sets : (i + 1) * len(cores) // sets] for i in range(sets))
    return Cores(
        allowed,
        tuple(frozenset([cpu]) for cpu in chosen[:jobs]),
        tuple(frozenset(cpu for core in share for cpu in core) for share in shares),
        frozenset(core[0] for core in cores[-2:]) if len(cores) > 1 else allowed,
    )
