"""The first look at a workload's counts and outputs."""

from dataclasses import replace

import numpy as np
import pytest

from torchrl_bench.base.progress import counted
from torchrl_bench.measure import engine
from torchrl_bench.measure.counts import inspection
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.stats.decision import Verdict
from torchrl_bench.suite.catalog import Case, Judged

SYNCS = Case("x.track_host_syncs", (), 0, (), "1", "syncs", 1, False, Judged.LIMIT)


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ((5, 5), "same"),
        ((523, 524), None),
        ((6, 5), "faster"),
        ((5, 6), None),
        ((0, 1), None),
        ((5,), None),
    ],
)
def test_a_count_that_rose_or_is_lost_is_left_to_be_sampled(values, verdict):
    case = replace(SYNCS, follows_timing=True)
    seen = inspection.Inspection({case: Pair(dict(zip(Side, values, strict=False)))})
    result = seen.settle(case, 1.05)
    assert (result and result.verdict) == verdict


@pytest.mark.parametrize(
    ("looks", "differ"),
    [([(5, 5)], False), ([(5, 6), (5, 6)], True), ([(5, 6), (7, 6)], False)],
    ids=["equal", "repeated", "random"],
)
def test_outputs_differ_only_if_a_second_pair_repeats_them(monkeypatch, looks, differ):
    left = [
        ({}, {side: {"result": np.array(value)} for side, value in zip(Side, look, strict=True)})
        for look in looks
    ]
    monkeypatch.setattr(inspection, "_look", lambda *_: left.pop(0))
    assert bool(inspection.inspect([SYNCS], {}, Side.BASE).output_difference) == differ
    assert not left


def test_progress_has_no_plural_for_one():
    titles = [counted("Tracing {} changed cases on its sides", number) for number in (1, 2)]
    assert titles == ["Tracing 1 changed case on its sides", "Tracing 2 changed cases on its sides"]


def test_a_crash_on_base_does_not_hide_that_head_cannot_be_counted(monkeypatch):
    case = replace(SYNCS, follows_timing=True)
    left = [
        Pair(errors=dict.fromkeys(Side, "Killed")),
        Pair({Side.BASE: 5}, errors={Side.HEAD: "Killed"}),
    ]
    monkeypatch.setattr(inspection, "_look_once", lambda *_: ({case: left.pop(0)}, {}))
    assert inspection.inspect([case], {}, Side.BASE).settle(case, 1.05) is None


@pytest.mark.parametrize(
    ("timings", "own", "verdict"),
    [
        (["skipped"], "broken", "skipped"),
        (["broken", "same"], "broken", "skipped"),
        (["skipped", "same"], "broken", "broken"),
        (["failing", "same"], "slower", "slower"),
        (["skipped"], "slower", "slower"),
        ([], "broken", "broken"),
    ],
)
def test_a_timing_that_does_not_run_excuses_no_measured_count(timings, own, verdict):
    timing = replace(SYNCS, benchmark="x.time_it", judged=Judged.SAMPLED)
    results = [CaseResult(SYNCS, Verdict(own)), *(CaseResult(timing, Verdict(v)) for v in timings)]
    assert engine.following_timings(results)[0].verdict == verdict
