"""Compares the chosen tests in pairs. A test that looks far slower has no deadline."""

import math
import time
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...measure import causes, sampling
from ...measure.engine import Engine
from ...measure.process_pair import Side, Sides
from ...measure.reach import Change
from ...measure.sampling import Effort, Rule
from ...measure.tally import CaseResult
from ...process.processes import ProcessFailure
from ...stats.decision import Verdict
from ...suite import kinds
from ...suite.catalog import Case
from ...worker.kinds import held_session
from .. import evidence
from ..evidence import is_far_slower
from ..outcome import BASES_VERSION
from . import rule, stalls
from .candidates import own_name
from .search import Tried

PAIRS_END, _ALL_ENDS = 26, 30
"""Seconds from the start of the search."""
_CALLS_OF_A_PROFILE = 60
_OTHER = "On head, the test itself has other parameters or runs more lines."
_NOT_REPEATED = "It ran out of time on head. That was not confirmed, since the gate fails anyway."
_ABSENT = "-"
"""The id of no test. Base gets it in the place of one that it cannot run."""


def pair_seconds(test: Tried) -> float:
    """By base's time, so that a slower head does not make a test look too costly."""
    return 2 * test.base.process_seconds if test.base else test.head.process_seconds


def named(name: str, factor: float) -> Case:
    plain = Case(name, (), 0, ("gate", "full"), "", "seconds", 0, False)
    return replace(plain, kind=kinds.TEST, own_factor=factor)


def _case(test: Tried, factor: float) -> Case:
    return replace(
        named(test.name, factor),
        timeout=stalls.patience(test.whole_seconds),
        multiprocess=test.head.concurrent,
        rival=_ABSENT * bool(test.on_base),
    )


def renamed(result: CaseResult) -> CaseResult:
    if (name := own_name(result.case.name)) == result.case.name:
        return result
    result = replace(result, case=replace(result.case, benchmark=name))
    return result.noting(f"{BASES_VERSION}\n{result.note}")


@dataclass
class Comparison:
    engine: Engine
    on_each_core: Callable[[Callable[[Sides], None]], None]
    change: Change
    factor: float
    strict: bool
    accepted: Set[str]
    began: float
    fails: bool
    """Whether a result fails the gate already. No other then needs time beyond the deadline."""
    results: dict[Tried, CaseResult] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def confirm(self, late: Iterable[Tried]) -> list[Tried]:
        """Repeats the tests whose traces never ended on head. Returns those that then do end."""
        ending = []

        def repeat(test: Tried, sides: Sides) -> None:
            if self.fails:
                self.left_out[own_name(test.name)] = _NOT_REPEATED
            elif found := stalls.repeated(
                sides, lambda worker, limit: worker.call(held_session.run, test.name, timeout=limit)
            ):
                case, what = _case(test, self.factor), "for the fixtures and two calls"
                self._settle(test, stalls.result(case, found, what), sides)
            else:
                ending.append(test)

        self._for_each(late, repeat)
        return ending

    def sample(self, tests: Sequence[Tried]) -> None:
        cases = {test: _case(test, self.factor) for test in tests}
        longest = max(map(pair_seconds, tests), default=0)
        deadline = self.began + min(PAIRS_END, _ALL_ENDS - 1 - longest)
        compared = [case for case in cases.values() if not case.rival]
        effort = Effort(max(1, deadline - time.monotonic()), quick=True)
        by = Rule(self.factor, max(1, len(compared)), effort)
        sampler = self.engine.sampler(list(cases.values()), deadline)
        first = dict(zip(tests, sampling.sample(sampler, by), strict=True))
        self.results |= {test: result for test, result in first.items() if test.on_base}

        def judged(test: Tried) -> CaseResult:
            case = cases[test]
            result = rule.judge(case, sampler.pairs[case], by, test.whole_seconds, test.fewest)
            return replace(result, seconds=sampler.spent[case])

        def is_open(test: Tried) -> bool:
            if self.fails or test.name in self.accepted or test not in self.results:
                return False
            attempts = len(sampler.pairs[cases[test]])
            return rule.needs_more(self.results[test], attempts, test.fewest, self.strict)

        def doubt(test: Tried, sides: Sides) -> None:
            self._settle(test, self.results.pop(test), sides)

        sampler.deadline, doubted = math.inf, set[Tried]()
        left = [test for test in tests if not test.on_base]
        while left:
            self.results |= {test: judged(test) for test in left}
            # Before the long sampling, which a test that does other work is not worth.
            suspects = set(filter(self._looks_far_slower, left)) - doubted
            self._for_each(suspects, doubt)
            doubted |= suspects
            self.fails |= any(map(self._blocks, self.results))
            if left := list(filter(is_open, left)):
                title = f"{len(left)} of the tests may be twice as slow"
                sampler.round(
                    [cases[test] for test in left],
                    title,
                    lambda case: effort.seconds(CaseResult(case, Verdict.UNDECIDED), self.factor),
                )

    def _looks_far_slower(self, test: Tried) -> bool:
        return is_far_slower(self.results[test]) or evidence.is_open(self.results[test])

    def _blocks(self, test: Tried) -> bool:
        return is_far_slower(self.results[test]) and test.name not in self.accepted

    def _settle(self, test: Tried, result: CaseResult, sides: Sides) -> None:
        if _does_other_work(test, result, sides):
            self.left_out[own_name(test.name)] = _OTHER
        else:
            self.results[test] = result
            self.fails |= self._blocks(test)

    def _for_each(self, tests: Iterable[Tried], job: Callable[[Tried, Sides], None]) -> None:
        queue = list(tests)[::-1]

        def work(sides: Sides) -> None:
            while True:
                try:
                    test = queue.pop()
                except IndexError:
                    return
                job(test, sides)

        self.on_each_core(work)
        if queue:
            raise ProcessFailure("The processes that held the tests have died.")

    def explained(self) -> dict[Tried, CaseResult]:
        return {test: self._explained(test, result) for test, result in self.results.items()}

    def _explained(self, test: Tried, result: CaseResult) -> CaseResult:
        """With a profile if there is time for one, or else with the edited functions it runs."""
        if test.on_base:
            return result.noting(f"Base cannot run it: {test.on_base}")
        if not (result.verdict is Verdict.SLOWER or result.is_suspect(self.factor)):
            return result
        ends = time.monotonic() + 1 + _CALLS_OF_A_PROFILE * max(test.head.seconds, result.head or 0)
        if result.head and ends < self.began + _ALL_ENDS:
            found = self.engine.profile({result.case: Verdict.SLOWER})
            return replace(result, causes=found[result.case])
        edited = causes.edited(self.change.edits, test.head.trace.functions, ())
        return replace(result, causes=causes.Causes(edited))


def _does_other_work(test: Tried, result: CaseResult, sides: Sides) -> bool:
    """Only a difference that is seen counts, so a timeout here excuses nothing."""
    ratio = result.interval.ratio if result.interval else math.exp(max([0, *result.log_ratios]))
    ends = not (evidence.is_lower_bound(result) or result.suspicion)
    seen: list[held_session.OwnWork] = []
    for side in Side.BASE, Side.HEAD:
        with sides[side].worker(cuda=False) as worker, suppress(ProcessFailure):
            limit, like = stalls.patience(test.whole_seconds), next(iter(seen), None)
            seen.append(worker.call(held_session.own_work, test.name, like, ends, timeout=limit))
    return len(seen) == len(Side) and excuses(seen[0], seen[1], ratio if ends else math.inf)


def excuses(base: held_session.OwnWork, head: held_session.OwnWork, ratio: float) -> bool:
    """Whether the test itself may be why head takes `ratio` times as long, or never ends.

    It may loop over a list of the library's. One more item there can be of any size.
    """
    if base.parameters != head.parameters:
        return True
    if ratio == math.inf or head.steps <= base.steps:
        return False
    return head.own_steps > base.own_steps or head.steps >= base.steps * max(ratio / 2, 1.5)
