"""Prints the gate's verdicts on 100 simulated cases, for each kind of noise and of change."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

from torchrl_bench.measure import sampling
from torchrl_bench.measure.pair import Pair
from torchrl_bench.measure.process_pair import Side
from torchrl_bench.measure.sampler import Sampler
from torchrl_bench.stats.decision import DEFAULT_FACTOR
from torchrl_bench.suite.catalog import Case

Noise = Callable[[random.Random], float]
"""One process's bias, on a log scale."""
Effect = Callable[[random.Random], tuple[float, float]]
"""How many times as slow one process of base and one of head are. 0 stands for a crash."""

NOISES: dict[str, Noise] = {
    "1%": lambda chance: chance.gauss(0, 0.01),
    # Student's t with two degrees of freedom, which has no variance.
    "heavy tails": lambda chance: chance.gauss(0, 0.01) / math.sqrt(chance.expovariate(1)),
    "two speeds": lambda chance: chance.choice([0, 0.1]) + chance.gauss(0, 0.005),
    "15%": lambda chance: chance.gauss(0, 0.15),
}
EFFECTS: dict[str, Effect] = {
    "nothing": lambda _: (1, 1),
    "nothing, and a tenth of all processes crash": lambda chance: (
        chance.random() > 0.1,
        chance.random() > 0.1,
    ),
    "10% slower": lambda _: (1, 1.1),
    "twice as slow in a quarter of processes": lambda chance: (1, 1 + (chance.random() < 0.25)),
    "a crash in a fifth of processes": lambda chance: (1, chance.random() > 0.2),
}


class _Simulated(Sampler):
    """Draws pairs instead of measuring them. They take no time, so only counts of pairs limit."""

    def __init__(self, cases: Sequence[Case], noise: Noise, effect: Effect, seed: int) -> None:
        super().__init__(cast(Any, None), cases, cast(Any, None))
        self._noise, self._effect, self._chance = noise, effect, random.Random(seed)

    def round(self, cases: Sequence[Case], *_: Any, **__: Any) -> None:
        for case in cases:
            self.pairs[case] += [self._pair(), self._pair()]

    def _pair(self) -> Pair:
        effects = dict(zip(Side, self._effect(self._chance), strict=True))
        values = {s: e * math.exp(self._noise(self._chance)) for s, e in effects.items() if e}
        return Pair(values, errors={side: "It died." for side in Side if side not in values})


def verdicts(noise: str, effect: str, count: int, seed: int = 0) -> Counter[str]:
    """The verdicts on `count` timings of changed code, in a run of the gate profile's size.

    `suspect` stands for an undecided case that keeps the run from passing.
    """
    cases = [Case("x.time_y", (), index, (), "1", "seconds", 1, False) for index in range(count)]
    rule = sampling.Rule(DEFAULT_FACTOR, 150, sampling.Effort(), set(cases))
    results = sampling.sample(_Simulated(cases, NOISES[noise], EFFECTS[effect], seed), rule)
    return Counter("suspect" if r.is_suspect(rule.factor) else str(r.verdict) for r in results)


def table(count: int) -> str:
    rows = defaultdict[str, list[str]](list)
    for effect in EFFECTS:
        for noise in NOISES:
            found = verdicts(noise, effect, count).most_common()
            rows[effect].append(", ".join(f"{times} {verdict}" for verdict, times in found))
    lines = [["true change \\ noise", *NOISES], ["---"] * (1 + len(NOISES))]
    lines += [[effect, *cells] for effect, cells in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(table(100))
