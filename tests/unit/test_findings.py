"""Findings, and the remedies and figures beside them."""

import math
from dataclasses import replace

import pytest
from made_up import case

from torchrl_bench.gate.attribution import Attribution, Effect
from torchrl_bench.gate.report import as_markdown, commands, environments, terminal
from torchrl_bench.gate.repository_tests import rule
from torchrl_bench.gate.request import Request
from torchrl_bench.measure.profiling.causes import Growth
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts.sequential import Effort
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.phrases import findings, results
from torchrl_bench.phrases.findings import Rise
from torchrl_bench.stats.decision import Interval, Verdict


def rise(name, unit, old, new, cause=None, at=0, line=3):
    causes = [Growth(cause, "torchrl/a.py", line, 1, 1, 1, True)] if cause else []
    return Rise(name, case(name), unit, old, new, new / old if old else float("inf"), causes, at)


def test_one_cause_at_one_commit_is_one_finding_and_the_largest_harm_is_first():
    found = findings.find(
        [
            rise("stall", "syncs", 0, 1, "item", line=4),
            rise("small", "bytes", 1e3, 9e3, "cat", line=5),
            rise("a", "seconds", 1, 1.2, "scan"),
            rise("b", "seconds", 1, 1.7, "scan"),
            rise("no_profile", "seconds", 1, 1.1),
            rise("later", "seconds", 1, 5, "scan", at=1),
        ]
    )
    assert [finding.size for finding in found] == [
        "5.00 times as slow",
        "up to 1.70 times as slow, in 3 cases",
        "1 more GPU stall a call",
        "8 kB more memory",
    ]
    assert found[1].title("v1").endswith("3 cases, since v1: scan at torchrl/a.py:3")


def test_up_to_names_the_largest_difference():
    (found,) = findings.find(
        [rise("a", "syncs", 16, 24, "item"), rise("b", "syncs", 600, 700, "item")]
    )
    assert found.size == "up to 100 more GPU stalls a call, in 2 cases"


def test_a_pass_takes_a_few_lines(outcome):
    passed = replace(outcome, results=tuple(outcome.having(Verdict.SAME)))
    assert len(as_markdown.render(passed).partition("<details>")[0].split("\n\n")) == 3


def test_the_figures_give_the_ratio_beside_them(outcome):
    (slower,) = outcome.having(Verdict.SLOWER)
    assert results.figures(replace(slower, head=0.9e-3)) == "1 ms → 1.2 ms"


def test_remedies_fit_the_command(outcome):
    assert "with -b" not in Request("a", "b", patterns=["x"]).remedy
    assert Request("a", "b", effort=Effort(60)).remedy.startswith("Raise --budget")
    of_releases = commands.reproduce(replace(outcome, variables={}), outcome.results[0])
    assert of_releases.startswith("TORCHRL_REPO=releases ")
    assert "Raise" not in Request("a", "b").remedy
    assert "--quick" in commands.reproduce(replace(outcome, quick=True), outcome.results[0])


def test_a_stall_at_a_line_that_also_costs_time_is_the_same_finding():
    time = rise("a", "seconds", 1, 1.7, "scan")
    stalls = [rise(name, "syncs", 0, 1, "__bool__") for name in ("b", "c")]
    elsewhere = rise("d", "syncs", 0, 2, "item", line=90)
    assert [finding.size for finding in findings.find([*stalls, elsewhere, time])] == [
        "1.70 times as slow; 1 more GPU stall a call, in 2 cases",
        "2 more GPU stalls a call",
    ]


def test_a_finding_gives_its_causes_and_its_command_once(outcome, capsys):
    (slower,) = outcome.having(Verdict.SLOWER)
    plain = replace(slower, note="", outputs="", hidden_costs=(), accepted=False)
    twins = tuple(replace(plain, case=case(name)) for name in ("one", "two"))
    terminal.show(outcome := replace(outcome, results=twins, attributions={}))
    printed = capsys.readouterr().out
    assert printed.count("\nslower ") == 2 and printed.count("Lines, with what they call:") == 1
    assert as_markdown.render(outcome).count("#### slower") == 1


@pytest.mark.parametrize(
    ("verdict", "ratio", "exit_code", "heading"),
    [
        (Verdict.SLOWER, 3, 1, "3.00 times as slow**: "),
        (Verdict.SLOWER, 1.5, 0, "1.50 times as slow** (a test fails the gate only at twice"),
        (Verdict.UNDECIDED, 3, 2, "3.00 times as slow** (unconfirmed)"),
    ],
)
def test_a_slower_test_heads_the_report_and_blocks_only_if_far_slower(
    outcome, verdict, ratio, exit_code, heading
):
    interval = Interval(ratio, 0.9 * ratio, 1.1 * ratio) if verdict is Verdict.SLOWER else None
    test = CaseResult(case("test_a"), verdict, interval, (math.log(ratio),) * 2, 1.0, head=ratio)
    test = rule.for_a_test(test, (), 1)
    outcome = replace(outcome, results=tuple(outcome.having(Verdict.SAME)), tests=(test,))
    shown = as_markdown.render(outcome).partition("<details>")[0]
    assert shown.split("\n\n")[2].startswith(f"- **{heading}") and "--suite" in shown
    assert outcome.exit_code == exit_code


def test_a_stall_joins_the_slowdown_that_its_line_leads_not_one_that_it_adds_to():
    copying, scanning = (
        rise("a", "seconds", 1, 5, "copy", line=90),
        rise("b", "seconds", 1, 2, "scan"),
    )
    copying = replace(copying, causes=[*copying.causes, *scanning.causes])
    found = findings.find([copying, scanning, rise("c", "syncs", 0, 1, "__bool__")])
    assert [[rise.source for rise in finding.rises] for finding in found] == [["a"], ["b", "c"]]


def test_a_slower_backward_pass_is_put_down_to_its_edited_forward_pass():
    torch = [Growth(name, "torch/a.py", 1, 30, 1, 1, False) for name in "abc"]
    slight, edited = (Growth("mm", "torchrl/a.py", 1, time, 1, 1, True) for time in (0.01, 3))
    slower = rise("a", "seconds", 1, 6)
    assert replace(slower, causes=[*torch, slight, edited]).cause == edited
    assert replace(slower, causes=[*torch, slight]).cause == torch[0]


def test_an_edited_line_that_explains_little_is_not_the_cause():
    edited, large = (Growth("f", "torchrl/a.py", 1, s, 1, 1, s < 1) for s in (0.426, 18.9))
    assert replace(rise("a", "seconds", 1, 6), causes=[edited, large]).cause == large


def test_the_edited_line_that_keeps_a_tensor_is_the_cause_of_its_leak_and_its_stall():
    made = [Growth("f", "torchrl/a.py", line, 0, 1, 1, False, 9) for line in (1, 2, 3)]
    keeps = Growth("f", "torchrl/a.py", 9, 1, 1, 1, True)
    leak = replace(rise("a", "bytes", 1, 1e9), causes=[*made, keeps])
    (found,) = findings.find([leak, rise("b", "syncs", 0, 1, "item", line=9)])
    assert found.cause == keeps


def test_a_head_that_does_not_import_decides_no_timing(outcome):
    assert replace(outcome, head_error="SyntaxError").summary == "Head does not build or import."


def test_two_causes_of_time_stay_apart_when_one_joins_a_stall():
    cursor, other = (
        rise("a", "seconds", 1, 1.2, "cursor"),
        rise("b", "seconds", 1, 1.1, "bump", line=9),
    )
    cursor = replace(cursor, causes=[*cursor.causes * 3, *other.causes])
    found = findings.find([rise("c", "syncs", 0, 100, "item"), cursor, other])
    assert [[rise.source for rise in finding.rises] for finding in found] == [["c", "a"], ["b"]]


def test_a_side_that_is_slower_by_a_hidden_cost_is_not_called_slower_at_the_calls_ratio(outcome):
    (slower,) = outcome.having(Verdict.SLOWER)
    hidden = Effect(Verdict.SLOWER, Interval(1, 0.99, 1.01))
    found = Attribution(Side.BASE, hidden, Effect(Verdict.SLOWER, slower.interval))
    told = environments.attribution(
        replace(outcome, attributions={slower.case.name: found}), slower
    )
    assert "slower 1.200" in told and "does not show. That call: 1.000" in told
