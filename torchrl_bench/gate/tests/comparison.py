"""Compares the chosen tests in pairs, before the time is up."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from ...measure import causes, sampling
from ...measure.engine import Engine
from ...measure.process_pair import Sides
from ...measure.sampling import Effort, Rule
from ...measure.tally import CaseResult
from ...process.processes import ProcessFailure
from ...stats.decision import Verdict
from ...suite import kinds
from ...suite.catalog import Case
from ...worker.kinds import held_session
from ..outcome import BASES_VERSION, is_far_slower
from . import candidates
from .search import Tried

PAIRS_END, _ALL_ENDS = 26, 30
"""Seconds from the start of the search."""
_CALLS_OF_A_PROFILE, _TIMEOUT = 60, 5
_OTHER = "On head, the test itself has other parameters or runs other lines."
_ABSENT = "-"
"""The id of no test. Base gets it in the place of one that it cannot run."""


def own_name(name: str) -> str:
    return name.replace(f"{candidates.OF_BASE}::", ".py::", 1)


def pair_seconds(test: Tried) -> float:
    return test.head.process_seconds * (1 if test.on_base else 2)


def _named(name: str, factor: float) -> Case:
    plain = Case(name, (), 0, ("gate", "full"), "", "seconds", _TIMEOUT, False)
    return replace(plain, kind=kinds.TEST, own_factor=factor)


def _case(test: Tried, factor: float) -> Case:
    rival = _ABSENT * bool(test.on_base)
    return replace(_named(test.name, factor), multiprocess=test.head.concurrent, rival=rival)


def overdue(name: str, base: float, head: float, factor: float) -> CaseResult:
    note = (
        f"Head was stopped after {head:.2g} s, and base took {base:.2g} s for the same two calls."
    )
    ratios = (math.log(head / base),)
    return renamed(CaseResult(_named(name, factor), Verdict.UNDECIDED, None, ratios, note=note))


def renamed(result: CaseResult) -> CaseResult:
    if (name := own_name(result.case.name)) == result.case.name:
        return result
    result = replace(result, case=replace(result.case, benchmark=name))
    return result.noting(f"{BASES_VERSION}\n{result.note}")


def compare(
    engine: Engine,
    tests: Sequence[Tried],
    factor: float,
    began: float,
    on_each_core: Callable[[Callable[[Sides], None]], None],
) -> list[tuple[Tried, CaseResult]]:
    cases = [_case(test, factor) for test in tests]
    deadline = began + min(PAIRS_END, _ALL_ENDS - 1 - max(map(pair_seconds, tests), default=0))
    compared = [case for case in cases if not case.rival]
    rule = Rule(
        factor,
        max(1, len(compared)),
        Effort(max(1, deadline - time.monotonic()), quick=True),
        bounds=dict.fromkeys(compared, lambda _: math.inf),
    )
    results = sampling.sample(engine.sampler(cases, deadline), rule)
    slower = [index for index, result in enumerate(results) if is_far_slower(result)]

    def doubt(sides: Sides) -> None:
        with suppress(IndexError):
            while True:
                if _does_other_work(tests[index := slower.pop()].name, sides):
                    results[index] = replace(results[index], verdict=Verdict.UNDECIDED, note=_OTHER)

    on_each_core(doubt)
    found = list(zip(tests, results, strict=True))
    return [(test, _explained(engine, test, result, factor, began)) for test, result in found]


def _does_other_work(name: str, sides: Sides) -> bool:
    """As when it loops over a list of the library's, and head's is longer."""
    seen = set()
    for launcher in sides.values():
        with launcher.worker(cuda=False) as worker, suppress(ProcessFailure):
            seen.add(worker.call(held_session.own_work, name, timeout=_TIMEOUT))
    return len(seen) > 1


def _explained(
    engine: Engine, test: Tried, result: CaseResult, factor: float, began: float
) -> CaseResult:
    """With a profile if there is time for one, or else with the edited functions that it runs."""
    if test.on_base:
        return result.noting(f"Base cannot run it: {test.on_base}")
    if not (result.verdict is Verdict.SLOWER or result.is_suspect(factor)):
        return result
    if time.monotonic() + 1 + _CALLS_OF_A_PROFILE * test.head.seconds < began + _ALL_ENDS:
        return replace(result, causes=engine.profile({result.case: Verdict.SLOWER})[result.case])
    edited = causes.edited(engine.tracer.change.edits, test.head.trace.functions, ())
    return replace(result, causes=causes.Causes(edited))
