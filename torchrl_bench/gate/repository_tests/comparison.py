"""Compares the chosen tests in pairs, each until it has a verdict or one has failed the gate."""

import math
import threading
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from ...measure.engine import Engine
from ...measure.profiling import causes
from ...measure.sides.process_pair import Side, Sides
from ...measure.tracing.reach import Change
from ...measure.verdicts import sequential
from ...measure.verdicts.sequential import Effort
from ...measure.verdicts.tally import CaseResult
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
from .rule import RuleForTests
from .search import Tried

_LONGEST_PROFILED = 0.15
"""The longest call that is profiled, in seconds. A profile makes some sixty calls."""
_OTHER = "On head, the test itself has other parameters or runs more lines."
_NOT_NEEDED = "It was not measured, since the gate fails anyway."
_ABSENT = "-"
"""An id that matches no test. Base gets it in place of a test that it cannot run."""


def named(name: str, factor: float) -> Case:
    profiles = "gate", "full"
    return Case(name, (), 0, profiles, "", "seconds", 0, False, kind=kinds.TEST, own_factor=factor)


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
    accepted: Set[str]
    fails: bool
    """Whether a result fails the gate already. No other test is then measured."""
    results: dict[Tried, CaseResult] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def sample(self, tests: Sequence[Tried]) -> None:
        if self.fails:
            self.left_out |= {own_name(test.name): _NOT_NEEDED for test in tests}
            return
        by_case = {_case(test, self.factor): test for test in tests}
        stalled = [case for case, test in by_case.items() if test.stalled]
        # At least 2, since in a run of one case two failures would already count as `broken`.
        count = max(2, sum(not test.on_base for test in tests))
        # Each pair of a test that hangs takes seconds, and one such test decides the run.
        first = set([case for case in stalled if case.name not in self.accepted][:1])
        by = RuleForTests(self.factor, count, Effort(), fails_run=self._blocks, leading=first)
        sampler, excused = self.engine.sampler(list(by_case)), dict[Case, bool]()
        for case in stalled:
            sampler.pairs[case].append(rule.STALL_IN_THE_SEARCH)

        def judge(case: Case) -> CaseResult:
            test, pairs = by_case[case], sampler.pairs[case]
            result = rule.for_a_test(by.judge(sampler, case), pairs, test.whole_seconds)
            # Ask at the first suspicion: a test that does other work is not worth more pairs.
            if case not in excused and (result.suspicion or is_far_slower(result)):
                excused[case] = self._in_one_lane(partial(_does_other_work, test, result))
            return CaseResult(case, Verdict.SKIPPED, note=_OTHER) if excused.get(case) else result

        self.results |= {by_case[r.case]: r for r in sequential.sample(sampler, by, judge=judge)}

    def _blocks(self, result: CaseResult) -> bool:
        return is_far_slower(result) and result.case.name not in self.accepted

    def _in_one_lane(self, question: Callable[[Sides], bool]) -> bool:
        answers, taken = list[bool](), threading.Lock()

        def work(sides: Sides) -> None:
            if taken.acquire(blocking=False):
                answers.append(question(sides))

        self.on_each_core(work)
        if not answers:
            raise ProcessFailure("The processes that held the tests have died.")
        return answers[0]

    def explained(self) -> dict[Tried, CaseResult]:
        return {test: self._explained(test, result) for test, result in self.results.items()}

    def _explained(self, test: Tried, result: CaseResult) -> CaseResult:
        """Adds a slow test's causes: a profile if it is short, else the edited functions it ran."""
        if test.on_base:
            return result.noting(f"Base cannot run it: {test.on_base}")
        if not (result.verdict is Verdict.SLOWER or result.is_suspect(self.factor)):
            return result
        if result.head and result.head < _LONGEST_PROFILED:
            found = self.engine.profile({result.case: Verdict.SLOWER})
            return replace(result, causes=found[result.case])
        edited = causes.edited(self.change.edits, test.head.trace.functions, ())
        return replace(result, causes=causes.Causes(edited))


def _does_other_work(test: Tried, result: CaseResult, sides: Sides) -> bool:
    """Whether the test itself is seen to do other work on head. A timeout here excuses nothing."""
    ends = result.ratio > evidence.TESTS_FAIL_FROM and not evidence.is_lower_bound(result)
    ratio = result.ratio if ends else math.inf
    seen: list[held_session.OwnWork] = []
    for side in Side.BASE, Side.HEAD:
        with sides[side].worker(cuda=False) as worker, suppress(ProcessFailure):
            limit, like = stalls.patience(test.whole_seconds), next(iter(seen), None)
            seen.append(worker.call(held_session.own_work, test.name, like, ends, timeout=limit))
    return len(seen) == len(Side) and excuses(seen[0], seen[1], ratio)


def excuses(base: held_session.OwnWork, head: held_session.OwnWork, ratio: float) -> bool:
    """Whether the test itself may be why head takes `ratio` times as long, or never ends.

    A test may loop over a list from the library, and one more item there can cost any amount.
    """
    if base.parameters != head.parameters:
        return True
    if ratio == math.inf or head.steps <= base.steps:
        return False
    return head.own_steps > base.own_steps or head.steps >= base.steps * max(ratio / 2, 1.5)
