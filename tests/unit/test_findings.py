"""Findings, and the remedies and figures beside them."""

from dataclasses import replace

from made_up import case

from torchrl_bench.gate.report import as_markdown, wording
from torchrl_bench.gate.request import Request
from torchrl_bench.measure.causes import Growth
from torchrl_bench.measure.sampling import Effort
from torchrl_bench.phrases import findings, results
from torchrl_bench.phrases.findings import Rise
from torchrl_bench.stats.decision import Verdict


def rise(name, unit, old, new, cause=None, at=0):
    causes = [Growth(cause, "torchrl/a.py", 3, 1, 1, 1, True)] if cause else []
    return Rise(name, case(name), unit, old, new, new / old if old else float("inf"), causes, at)


def test_one_cause_at_one_commit_is_one_finding_and_the_largest_harm_is_first():
    found = findings.find(
        [
            rise("stall", "syncs", 0, 1, "item"),
            rise("small", "bytes", 1e3, 9e3, "cat"),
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


def test_a_pass_takes_a_few_lines(outcome):
    passed = replace(outcome, results=tuple(outcome.having(Verdict.SAME)))
    assert len(as_markdown.render(passed).partition("<details>")[0].split("\n\n")) == 3


def test_the_figures_give_the_ratio_beside_them(outcome):
    (slower,) = outcome.having(Verdict.SLOWER)
    assert results.figures(replace(slower, head=0.9e-3)) == "1 ms → 1.2 ms"


def test_remedies_fit_the_command(outcome):
    assert "with -b" not in Request("a", "b", patterns=["x"]).remedy
    assert Request("a", "b", effort=Effort(60)).remedy.startswith("Raise --budget")
    assert "Raise" not in Request("a", "b").remedy
    assert "--quick" in wording.reproduce(replace(outcome, quick=True), outcome.results[0])
