"""Whether TorchRL or its dependencies made a case slower, when both differ between the sides.

A mixed subject has one side's TorchRL in the other's environment. It splits the step from base to
head into two, each of which changes one thing.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..base.errors import BenchError
from ..environments.builds import Subject
from ..measure.engine import Engine
from ..measure.profiling.causes import Causes
from ..measure.sides.lanes import ImportFailure
from ..measure.sides.process_pair import Side
from ..measure.verdicts.sequential import Effort
from ..measure.verdicts.tally import CaseResult
from ..measure.workbench import Workbench
from ..process.processes import ProcessFailure
from ..stats.decision import Interval, Verdict
from ..suite.catalog import Case

_RAN = (Verdict.SLOWER, Verdict.FASTER, Verdict.SAME, Verdict.UNDECIDED)


@dataclass(frozen=True)
class Effect:
    """The result of changing only TorchRL, or only the dependencies, from base's to head's."""

    verdict: Verdict
    interval: Interval | None


@dataclass(frozen=True)
class Attribution:
    torchrl_of: Side
    """Whose TorchRL the mixed subject had. Its environment was the other side's."""
    torchrl: Effect
    dependencies: Effect

    @property
    def culprits(self) -> list[str]:
        """Which of `torchrl` and `dependencies` are confirmed to slow the case on their own."""
        effects = {"torchrl": self.torchrl, "dependencies": self.dependencies}
        return [name for name, effect in effects.items() if effect.verdict is Verdict.SLOWER]


@dataclass(frozen=True)
class Attributor:
    bench: Workbench
    engine: Engine
    subjects: tuple[Subject, Subject]
    factor: float
    effort: Effort
    deadline: float
    """The `time.monotonic()` at which the run's budget ends."""
    causes: dict[Case, Causes | None] = field(default_factory=dict)
    """Filled by `run`: for a case with one culprit, the profile of that step alone."""

    def run(self, results: Sequence[CaseResult]) -> tuple[dict[str, Attribution], tuple[str, ...]]:
        """An attribution by case name for the slower cases, and a note on any that lack one."""
        return self.split([r.case for r in results if r.verdict is Verdict.SLOWER], "slower")

    def split(
        self, cases: Sequence[Case], adjective: str
    ) -> tuple[dict[str, Attribution], tuple[str, ...]]:
        """As `run`, for any cases, also faster ones. The note calls them the `adjective` cases."""
        if not (cases and _both_differ(*self.subjects)):
            return {}, ()
        found: dict[str, Attribution] = {}
        obstacles = []
        # Base's TorchRL first: old code on a new dependency works more often than the reverse.
        for side in Side:
            try:
                found |= self._split(side, cases)
                obstacle = "they fail or skip"
            except (BenchError, ImportFailure, ProcessFailure) as error:
                obstacle = str(error).strip().splitlines()[-1]
            if not (cases := [case for case in cases if case.name not in found]):
                return found, ()
            obstacles.append(f"With {side}'s TorchRL on {side.other}'s dependencies: {obstacle}")
        lacking = f"{len(cases)} of the {adjective} cases"
        note = f"{lacking} could not be attributed to TorchRL or a dependency."
        return found, ("\n".join([note, *obstacles]),)

    def _split(self, side: Side, cases: Sequence[Case]) -> dict[str, Attribution]:
        base, head = self.subjects
        code, host = (base, head) if side is Side.BASE else (head, base)
        self._effort()  # Raises before a build that there is no time to measure.
        self.engine.progress.say(f"Measuring {side}'s TorchRL on {side.other}'s dependencies")
        mixed = self.bench.builder.transplant(code, host)
        first = self._results(base, mixed, cases)
        second = self._results(mixed, head, list(first)) if first else {}
        torchrl, dependencies = (second, first) if side is Side.BASE else (first, second)
        found = {}
        for case in second:
            steps = torchrl[case], dependencies[case]
            found[case.name] = Attribution(side, *(Effect(r.verdict, r.interval) for r in steps))
            if len(slower := [r for r in steps if r.verdict is Verdict.SLOWER]) == 1:
                self.causes[case] = slower[0].causes
        return found

    def _results(
        self, base: Subject, head: Subject, cases: Sequence[Case]
    ) -> dict[Case, CaseResult]:
        """Compares the subjects, and returns the results of the cases that run on both."""
        self.engine.use(base, head)
        results = self.engine.compare(cases, self.factor, self._effort())
        return {result.case: result for result in results if result.verdict in _RAN}

    def _effort(self) -> Effort:
        """The run's effort, with half of the remaining budget. Raises if the budget is spent."""
        if not self.effort.budget:
            return self.effort
        if (left := self.deadline - time.monotonic()) <= 0:
            raise BenchError("no time was left. Select them with -b, or raise --budget.")
        return replace(self.effort, budget=left / 2)


def _both_differ(base: Subject, head: Subject) -> bool:
    """Whether the sides differ both in TorchRL's code and in their dependencies.

    A package that only one commit declares counts as part of that commit's change.
    """
    shared = (base.packages.keys() & head.packages.keys()) | {"tensordict"}
    replaced = any(base.packages.get(name) != head.packages.get(name) for name in shared)
    return base.tree != head.tree and (replaced or base.runtime.path != head.runtime.path)
