"""Takes pairs in rounds. A round imports both subjects again, unless no case needs that."""

import math
import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from ...base.progress import Progress
from ...suite.catalog import Case
from ..pairs import pair
from ..pairs.pair import LongRun, Pair
from ..sides.lanes import Lanes
from ..sides.process_pair import Side, Sides, discounted
from . import tally

_LONGER_WITH_WORKERS = 4
"""Cases with workers are timed this many times longer, to average out the scheduler's noise."""


def placed(case: Case, on_cpu: set[Case]) -> Case:
    return replace(case, may_use_gpu=False) if case in on_cpu else case


@dataclass
class Sampler:
    """Holds each case's pairs, and takes more of them a round at a time."""

    lanes: Lanes
    cases: Sequence[Case]
    progress: Progress
    deadline: float = math.inf
    """The `time.monotonic()` after which no pair starts."""
    concurrent: set[Case] = field(default_factory=set)
    """The cases found to work on other threads or in children, which then run alone."""
    on_cpu: set[Case] = field(default_factory=set)
    """The cases that might have used the GPU, and were found not to."""
    spinning: set[Case] = field(default_factory=set)
    """The cases that may spin until a deadline."""
    long_runs: Mapping[Case, LongRun] = field(default_factory=dict)
    takes_cpu_time: bool = False
    """Whether a case with workers also has its CPU time measured, as in with_workers.py."""

    def __post_init__(self) -> None:
        self.pairs: dict[Case, list[Pair]] = {case: [] for case in self.cases}
        self.spent = dict.fromkeys(self.cases, 0.0)
        """Seconds spent on each case, its share of the imports included."""
        self.rounds = 0
        self._served: set[Case] = set()
        """The cases that have pairs from the present imports."""

    def add(self, cases: Sequence[Case]) -> None:
        self.cases = [*self.cases, *cases]
        self.pairs |= {case: [] for case in cases}
        self.spent |= dict.fromkeys(cases, 0.0)

    def charged(self, case: Case) -> float:
        """A case's seconds less head's extra time, so that a slower head gets no fewer pairs."""
        extra = sum(found.extra_of_head for found in self.pairs[case])
        return discounted(self.spent[case], extra)

    def round(
        self,
        cases: Sequence[Case],
        title: str,
        seconds: Callable[[Case], float],
        new_hash_seed: bool = False,
        sharing: Set[Case] | None = None,
    ) -> None:
        """Takes two pairs of each case, or more where lanes would be idle.

        `seconds` says how long to time each side of a pair. With `sharing`, the round may keep the
        present imports, provided that each case that already has pairs from them is in `sharing`.
        """
        self.rounds += 1
        jobs = self._repeats(cases) * len(cases)
        with self.progress.step(f"Round {self.rounds}: {title}", jobs):
            started = time.monotonic()
            if not all(case.kind.shares_imports for case in cases):
                may_keep = sharing is not None and self._served.intersection(cases) <= sharing
                if self.lanes.reload(jobs, new_hash_seed, may_keep):
                    self._served.clear()
            self._served.update(cases)
            imports = time.monotonic() - started
            for case in cases:
                self.spent[case] += imports / len(cases)
            while cases:
                known, alone = set(self.concurrent), set(filter(self._runs_alone, cases))
                on_cpu = set(self.on_cpu)
                self._run(cases, seconds)
                for case in self.concurrent - known:
                    self.progress.say(f"{case.name} uses other threads or processes: it runs alone")
                again = (self.concurrent - known - alone) | (self.on_cpu - on_cpu)
                if cases := [case for case in cases if case in again]:
                    self.progress.start_again(self._repeats(cases) * len(cases))

    def _repeats(self, cases: Sequence[Case]) -> int:
        return max(2, self.lanes.room_for(list(self._as_run(cases))))

    def _as_run(self, cases: Sequence[Case]) -> dict[Case, Case]:
        return {
            replace(placed(case, self.on_cpu), concurrent=self._runs_alone(case)): case
            for case in cases
        }

    def _runs_alone(self, case: Case) -> bool:
        is_new = case.kind.is_process and case.measure == "time" and not self.pairs[case]
        return case in self.concurrent or is_new or case.times_itself

    def _run(self, cases: Sequence[Case], seconds: Callable[[Case], float]) -> None:
        selected = self._as_run(cases)

        def add_pair(as_run: Case, sides: Sides, first: Side) -> None:
            case = selected[as_run]
            long_run = self.long_runs.get(case)
            if (started := time.monotonic()) < self.deadline:
                longer = (as_run.multiprocess or as_run.concurrent) and not long_run
                length = seconds(case) * (_LONGER_WITH_WORKERS if longer else 1)
                known = tally.figure(self.pairs[case], Side.BASE)
                if case in self.spinning:
                    as_run = replace(as_run, spins=True)
                elif self.takes_cpu_time and longer and case.kind.gets_long_run and not as_run.cuda:
                    as_run = replace(as_run, takes_cpu_time=True)
                found = pair.measure(as_run, sides, first, length, known, long_run)
                if found.concurrent:
                    self.concurrent.add(case)
                if found.spins:
                    self.spinning.add(case)
                if found.needs_no_gpu:
                    self.on_cpu.add(case)
                elif as_run.concurrent or not found.concurrent:
                    self.pairs[case].append(found)
                self.spent[case] += time.monotonic() - started
            self.progress.advance()

        self.lanes.run(list(selected), add_pair, self._repeats(cases))
