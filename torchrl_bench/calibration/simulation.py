"""The gate's own sampling and decision rule, on simulated machines and faults."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

from ..measure import sampling
from ..measure.pair import Pair
from ..measure.process_pair import Side
from ..measure.sampler import Sampler
from ..stats.decision import DEFAULT_FACTOR
from ..suite.catalog import Case

Noise = Callable[[random.Random], float]
"""One process's bias, on a log scale."""
Effect = Callable[[random.Random], float | None]
"""How many times as slow one process of head is, or None if it crashes."""

NOISES: dict[str, Noise] = {
    "1%": lambda chance: chance.gauss(0, 0.01),
    # Student's t with two degrees of freedom, which has no variance.
    "heavy tails": lambda chance: chance.gauss(0, 0.01) / math.sqrt(chance.expovariate(1)),
    "two speeds": lambda chance: chance.choice([0, 0.1]) + chance.gauss(0, 0.005),
    "15%": lambda chance: chance.gauss(0, 0.15),
}
EFFECTS: dict[str, Effect] = {
    "nothing": lambda _: 1,
    "10% slower": lambda _: 1.1,
    "twice as slow in a quarter of processes": lambda chance: 1 + (chance.random() < 0.25),
    "a crash in a fifth of processes": lambda chance: None if chance.random() < 0.2 else 1,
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
        base, head = (math.exp(self._noise(self._chance)) for _ in Side)
        if effect := self._effect(self._chance):
            return Pair({Side.BASE: base, Side.HEAD: head * effect})
        return Pair({Side.BASE: base}, errors={Side.HEAD: "The process died."})


def verdicts(noise: str, effect: str, count: int, seed: int = 0) -> Counter[str]:
    """Of `count` timings that run changed code, in a run of the gate profile's size.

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
