"""No pass without evidence."""

import json
import math
from dataclasses import replace

import pytest

from torchrl_bench.gate import report
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.gate.report import from_json
from torchrl_bench.measure.pairs import hidden
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts import tally
from torchrl_bench.measure.verdicts.tally import CaseResult, HiddenCost
from torchrl_bench.phrases import results as phrases
from torchrl_bench.repo.commit import Commit
from torchrl_bench.stats.blocks import CostKind
from torchrl_bench.stats.decision import Interval, Verdict
from torchrl_bench.suite.catalog import Case
from torchrl_bench.worker.kinds.benchmark import REFUSAL

TIMING = Case("x.time_y", ("0.5", "'cpu'"), 0, ("gate", "full"), "1", "seconds", 1, False)
COUNT = replace(TIMING, benchmark="x.track_y", unit="calls")
ON_CUDA = replace(TIMING, params=("0.5", "'cuda'"))


def pair(base, head, **more):
    return Pair({Side.BASE: base, Side.HEAD: head}, **more)


def outcome(*results):
    return Outcome(1.05, Commit("a", "a" * 40, ""), Commit("b", "b" * 40, ""), results)


def many(count, verdict, case=TIMING):
    return [CaseResult(case, verdict)] * count


@pytest.mark.parametrize("pairs", [0, 2, 12])
def test_a_budget_that_ends_on_a_threefold_slowdown_is_no_pass(pairs):
    cut_short = tally.judge(TIMING, [pair(1, 3)] * pairs, 1.05, 150)
    run = outcome(cut_short, *many(1, Verdict.SAME, COUNT))
    assert run.exit_code == 2 and "0 of 1 timings decided" in run.summary
    assert "--budget" in run.missing_evidence[0]


def test_one_suspect_among_many_withholds_the_pass_unless_accepted():
    suspect, others = tally.judge(TIMING, [pair(1, 3)] * 12, 1.05, 150), many(99, Verdict.SAME)
    assert outcome(suspect, *others).exit_code == 2
    assert outcome(replace(suspect, accepted=True), *others).exit_code == 0


@pytest.mark.parametrize(
    "pairs",
    [
        [pair(1, ratio) for ratio in (1.5, 1.1, 1.8, 1.15)],
        [pair(1, ratio) for ratio in (3, 3, 1, 1, 3, 1)],
        [*[pair(1, 1)] * 4, *[Pair({Side.BASE: 1}, errors={Side.HEAD: "It died."})] * 2],
    ],
)
def test_noise_does_not_excuse_what_looks_much_worse(pairs):
    assert outcome(tally.judge(TIMING, pairs, 1.05, 100), *many(99, Verdict.SAME)).exit_code == 2


@pytest.mark.parametrize(
    ("ratios", "scrutiny"),
    [
        ((0.8, 1.2, 0.9, 1.1), tally.ROUTINE),
        ((1,) * 6, tally.CLOSE),
        ((), tally.ROUTINE),
        ((1.6, 1.5, 1.08), tally.ROUTINE),
    ],
    ids=["wide", "brief", "none", "three"],
)
def test_one_case_with_too_few_pairs_withholds_the_pass(ratios, scrutiny):
    result = tally.judge(TIMING, [pair(1, ratio) for ratio in ratios], 1.05, 169, scrutiny)
    assert outcome(result, *many(166, Verdict.SAME)).exit_code == 2


def test_a_few_pairs_that_are_all_faster_pass():
    result = tally.judge(TIMING, [pair(1, r) for r in (0.63, 0.7, 0.75, 0.8, 0.83)], 1.05, 1)
    assert outcome(result).exit_code == 0


def test_a_run_in_which_base_never_ran_is_no_pass():
    assert outcome(*many(9, Verdict.FIXED)).exit_code == 2


def test_a_case_that_fails_on_base_decides_only_if_nothing_else_measures_the_change():
    failing, others = CaseResult(TIMING, Verdict.FAILING), many(1, Verdict.SAME)
    assert outcome(failing, failing, *others).exit_code == 0
    alone = outcome(replace(failing, only_measure=True), *others * 166)
    assert alone.exit_code == 2 and "no other case runs" in alone.missing_evidence[0]


def test_a_case_that_the_tool_refuses_withholds_the_pass():
    refused = CaseResult(TIMING, Verdict.FAILING, note=f"{REFUSAL} It starts a second timing")
    assert outcome(refused, *many(9, Verdict.SAME)).exit_code == 2


def test_counts_do_not_stand_in_for_timings():
    assert outcome(*many(134, Verdict.FAILING), *many(2000, Verdict.SAME, COUNT)).exit_code == 2
    assert outcome(*many(3, Verdict.SKIPPED), *many(9, Verdict.SAME, COUNT)).exit_code == 2


def test_a_reached_timing_that_cannot_run_does_not_outweigh_a_reached_figure():
    run = outcome(*many(1, Verdict.SKIPPED), *many(1, Verdict.SAME, COUNT))
    assert (run.exit_code, replace(run, left_out=("other",)).exit_code) == (2, 0)


def test_an_undecided_timing_alone_asks_for_more_pairs():
    run = outcome(CaseResult(TIMING, Verdict.UNDECIDED, Interval(1, 0.88, 1.12)))
    assert run.exit_code == 2 and "Raise --budget" in run.missing_evidence[0]


def test_the_cpu_does_not_stand_in_for_the_gpu_even_in_a_merged_report(tmp_path):
    failing = CaseResult(ON_CUDA, Verdict.FAILING, only_measure=True)
    report.write(outcome(failing, *many(234, Verdict.SAME)), tmp_path)
    read = from_json.read(tmp_path / "report.json")
    assert read.exit_code == 2 and read.results[0].case.name == ON_CUDA.name


def test_one_skip_of_base_leaves_the_good_pairs_standing():
    skipped = Pair({Side.HEAD: 3}, skips={Side.BASE: "a download failed"})
    result = tally.judge(TIMING, [*[pair(1, 3)] * 13, skipped], 1.05, 1)
    assert (result.verdict, result.pairs) == (Verdict.SLOWER, 13)


@pytest.mark.parametrize(
    ("base", "head", "verdict"), [(0, 5, "slower"), (5, 0, "faster"), (0, 0, "same")]
)
def test_a_figure_of_zero(base, head, verdict):
    assert tally.judge(COUNT, [pair(base, head)] * 10, 1.05, 1).verdict == verdict


def test_a_figure_that_is_not_finite_gives_no_pair():
    assert tally.judge(COUNT, [pair(1, math.inf)] * 10, 1.05, 1).pairs == 0


def test_a_leak_under_the_floor_shows_both_figures():
    leak = replace(COUNT, unit="bytes", floor=500)
    result = tally.judge(leak, [pair(12, 1400, floor=500)] * 10, 1.05, 1)
    assert "at least 2.80  12 B → 1.4 kB" in phrases.line(result)


@pytest.mark.parametrize(("pairs", "verdict"), [(6, "undecided"), (20, "slower")])
def test_a_slower_set_up_is_found_beside_an_unchanged_call(pairs, verdict):
    slow_start = [pair(1, 1, hidden={"set_up": {Side.BASE: 0.05, Side.HEAD: 0.15}})] * pairs
    result = tally.judge(TIMING, slow_start, 1.05, 10, tally.CLOSE)
    assert result.verdict == verdict and outcome(result, *many(20, Verdict.SAME)).exit_code
    assert [cost.kind for cost in result.hidden_costs] == [CostKind.SET_UP] * (verdict == "slower")


@pytest.mark.parametrize(
    ("method", "unit", "base", "head", "factor", "verdict"),
    [
        ("track_peak_tensor_bytes", "bytes", 1024, 1088, 1.05, "same"),
        ("peakmem_y", "bytes", 3.5e6, 4.3e6, 1.05, "same"),
        ("peakmem_y", "bytes", 35e6, 43e6, 1.05, "slower"),
        ("track_host_syncs", "syncs", 523, 524, 1.5, "same"),
        ("track_host_syncs", "syncs", 3, 4, 1.05, "slower"),
        ("track_host_syncs", "syncs", 0, 1, 1.5, "slower"),
    ],
)
def test_a_difference_must_be_large_enough_to_matter(method, unit, base, head, factor, verdict):
    case = replace(TIMING, benchmark=f"x.{method}", unit=unit)
    assert tally.judge(case, [pair(base, head)] * 10, factor, 1).verdict == verdict


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [(4e-6, 4e-5, "same"), (4e-6, 2e-3, "slower"), (0.1, 0.11, "slower")],
)
def test_a_life_cycle_call_must_rise_by_a_millisecond(base, head, verdict):
    case = replace(TIMING, benchmark="replay_lifecycle.Empty.time_empty")
    assert tally.judge(case, [pair(base, head)] * 10, 1.05, 1).verdict == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(1.05, "slower"), (3, "same")])
def test_the_factor_holds_for_a_leak(factor, verdict):
    pairs = [pair(1, 1, hidden={"memory": {Side.BASE: 0, Side.HEAD: 1100}})] * 16
    steady = tally.judge(TIMING, pairs, factor, 1)
    assert tally.with_hidden(steady, hidden.LEAKS[0], pairs, factor, 1).verdict == verdict


def test_a_hidden_figure_that_is_too_noisy_withholds_the_pass():
    set_ups = [{Side.BASE: 0.1, Side.HEAD: head} for head in (0.02, 0.5) * 8]
    pairs = [pair(1, 1, hidden={"set_up": found}) for found in set_ups]
    assert outcome(tally.judge(TIMING, pairs, 1.05, 1, tally.CLOSE)).exit_code == 2


def test_every_report_names_the_kind_of_a_hidden_cost(tmp_path, capsys):
    cost = HiddenCost(CostKind.RETAINED, "bytes", 0, 20_000)
    run = outcome(tally.judge(TIMING, [pair(1, 1)] * 4, 1.05, 1).slower_by(cost))
    assert report.deliver(lambda: run, tmp_path) == 1
    texts = [(tmp_path / name).read_text() for name in ("report.md", "report.html")]
    for text in capsys.readouterr().out, *texts:
        assert "Memory that grows with use: 0 B → 20 kB a call" in text
    (case,) = json.loads((tmp_path / "report.json").read_text())["cases"]
    assert case["hidden_costs"][0]["kind"] == "memory that grows with use"
    assert from_json.read(tmp_path / "report.json").results[0].hidden_costs == (cost,)
