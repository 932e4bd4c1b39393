"""Prints the outcomes of 100 simulated runs of the default gate, by kind of noise and of change."""

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts import sequential
from torchrl_bench.measure.verdicts.rounds import Sampler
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
TIMINGS = [Case("x.time_y", (str(n),), n, (), "1", "seconds", 1, False) for n in range(20)]
"""Those that the change reaches."""
CLOSE, ROUTINE = TIMINGS[:2], TIMINGS[2:]


def _ratio(ratio: float) -> Effect:
    return lambda _: (1, ratio)


CHANGES: dict[str, Mapping[Case, Effect]] = {
    "nothing": {},
    "2% slower in every case": dict.fromkeys(TIMINGS, _ratio(1.02)),
    "nothing, and a tenth of two cases' processes crash": dict.fromkeys(
        (CLOSE[0], ROUTINE[0]), lambda chance: (chance.random() > 0.1, chance.random() > 0.1)
    ),
    "8% slower in a case of the closer look": {CLOSE[0]: _ratio(1.08)},
    "8% slower in a routine case": {ROUTINE[0]: _ratio(1.08)},
    "twice as slow in a quarter of processes": {
        CLOSE[0]: lambda chance: (1, 1 + (chance.random() < 0.25))
    },
    "a crash in a fifth of processes": {CLOSE[0]: lambda chance: (1, chance.random() > 0.2)},
}
_SECONDS_A_PAIR = 0.25


class _Simulated(Sampler):
    """Draws pairs instead of measuring them."""

    def __init__(self, noise: Noise, change: Mapping[Case, Effect], seed: int) -> None:
        super().__init__(cast(Any, None), TIMINGS, cast(Any, None))
        self._noise, self._change, self._chance = noise, change, random.Random(seed)

    def round(self, cases: Sequence[Case], *_: Any, **__: Any) -> None:
        self.rounds += 1
        for case in cases:
            effect = self._change.get(case, _ratio(1))
            self.pairs[case] += [self._pair(effect), self._pair(effect)]
            self.spent[case] += 2 * _SECONDS_A_PAIR

    def _pair(self, effect: Effect) -> Pair:
        effects = dict(zip(Side, effect(self._chance), strict=True))
        values = {s: e * math.exp(self._noise(self._chance)) for s, e in effects.items() if e}
        return Pair(values, errors={side: "It died." for side in Side if side not in values})


def outcomes(noise: str, change: str, runs: int) -> Counter[str]:
    """How many runs pass, fail, or end in an error for lack of evidence."""
    rule = sequential.Rule(
        *(DEFAULT_FACTOR, len(TIMINGS), sequential.Effort(), set(CLOSE)),
        fails_run=lambda result: result.fails,
        leading=set(CLOSE),
    )
    samplers = (_Simulated(NOISES[noise], CHANGES[change], seed) for seed in range(runs))
    results = (tuple(sequential.sample(sampler, rule)) for sampler in samplers)
    return Counter(Outcome(rule.factor, results=found).verdict for found in results)


def table(runs: int) -> str:
    def cell(noise: str, change: str) -> str:
        found = outcomes(noise, change, runs).most_common()
        return ", ".join(f"{times} {verdict}" for verdict, times in found)

    lines = [["true change \\ noise", *NOISES], ["---"] * (1 + len(NOISES))]
    lines += [[change, *(cell(noise, change) for noise in NOISES)] for change in CHANGES]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(table(100))
