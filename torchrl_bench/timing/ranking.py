"""Which variant of a benchmark is fastest? Each is paired with the next faster one."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ..measure.engine import Engine
from ..measure.verdicts import tally
from ..stats import decision
from ..stats.decision import Interval
from ..suite.catalog import Case

MOST_VARIANTS = 12

Ranking = dict[Case, Interval]
"""Each variant's time over that of the first, which is the fastest."""


def groups(times: Mapping[Case, float]) -> list[list[Case]]:
    """The variants of each benchmark, fastest first. A GPU's cases cannot share a CPU's pairs."""
    found = defaultdict(list)
    for case in sorted(times, key=times.__getitem__):
        found[re.sub("_(eager|compiled)$", "", case.benchmark), case.cuda].append(case)
    return [group for group in found.values() if len(group) > 1]


def rank(
    measuring: Engine, times: Mapping[Case, float], pairs: int, seconds: float
) -> list[Ranking]:
    chosen = [group for group in groups(times) if len(group) <= MOST_VARIANTS]
    duels = {
        slower: replace(
            slower,
            rival=faster.asv_id,
            multiprocess=slower.multiprocess or faster.multiprocess,
            timeout=max(slower.timeout, faster.timeout),
        )
        for group in chosen
        for faster, slower in itertools.pairwise(group)
    }
    sampler = measuring.sampler(list(duels.values()))
    # Mark the duels of concurrent cases, or each would spend two pairs on finding that out again.
    alone = {case.asv_id for case in sampler.concurrent}
    sampler.concurrent |= {duel for duel in duels.values() if alone & {duel.asv_id, duel.rival}}
    while left := [duel for duel in duels.values() if len(sampler.pairs[duel]) < pairs]:
        sampler.round(left, "variants", lambda _: seconds, new_hash_seed=True)
    ratios = {case: tally.log_ratios(sampler.pairs[duel]) for case, duel in duels.items()}
    whole = (g for g in chosen if all(len(ratios[case]) >= decision.FEWEST_PAIRS for case in g[1:]))
    return [_chained(group, ratios) for group in whole]


def _chained(group: list[Case], ratios: Mapping[Case, list[float]]) -> Ranking:
    steps = [(0.0, 0.0), *(decision.trimmed_mean(ratios[case]) for case in group[1:])]
    levels = list(itertools.accumulate(centre for centre, _ in steps))
    best = levels.index(min(levels))

    def interval(place: int) -> Interval:
        first, last = sorted((best, place))
        margin = math.hypot(*(margin for _, margin in steps[first + 1 : last + 1]))
        return Interval(*(math.exp(levels[place] - levels[best] + m) for m in (0, -margin, margin)))

    return {group[n]: interval(n) for n in sorted(range(len(group)), key=levels.__getitem__)}
