"""What the reports say, and that they all say the same."""

import html
import json
import re
import shlex
from dataclasses import replace

import pytest
from made_up import case

from torchrl_bench.gate import report
from torchrl_bench.gate.outcome import UNREACHED_FAILURE, ChangedLines, Outcome
from torchrl_bench.gate.report import content, from_json
from torchrl_bench.measure.profiling.causes import Causes, Growth
from torchrl_bench.measure.verdicts.tally import CaseResult, Count, HiddenCost
from torchrl_bench.repo.commit import Commit
from torchrl_bench.stats.blocks import CostKind
from torchrl_bench.stats.decision import Interval, Verdict
from torchrl_bench.suite.catalog import Judged

CLONE = "/runner/rl"


def timed(name, verdict, ratio, **more):
    interval = Interval(ratio, 0.99 * ratio, 1.01 * ratio)
    return CaseResult(case(name), verdict, interval, (0.1,) * 4, 1e-3, head=ratio * 1e-3, **more)


def peak(verdict, base, head):
    figure = replace(case(""), benchmark="a.B.track_peak_tensor_bytes", unit="bytes", floor=1000)
    ratio = head / max(base, 1000)
    return CaseResult(figure, verdict, Interval(ratio, ratio, ratio), base=base, head=head)


def run(*results, **more):
    commits = Commit("main", "a" * 40, "Base"), Commit("topic", "b" * 40, "Head")
    return Outcome(1.05, *commits, results, **{"variables": {"TORCHRL_REPO": CLONE}} | more)


CAUSE = Growth("Loss.forward", "torchrl/a.py", 12, 2e-4, 1, 1, True, source="x = x.clone()")
SLOWER = timed("slow", Verdict.SLOWER, 1.3, causes=Causes((CAUSE,)))
FASTER = timed("fast", Verdict.FASTER, 0.5, equal=True)
WRONG = timed("wrong", Verdict.FASTER, 0.8, outputs="result is off by up to 3")
SET_UP = timed(
    "built", Verdict.SLOWER, 1.021, hidden_costs=(HiddenCost(CostKind.SET_UP, "seconds", 1, 1.7),)
)
SKIPPED = CaseResult(case("skipped"), Verdict.SKIPPED, note="It needs a simulator")
UNRELATED = f"a.B.time_old {UNREACHED_FAILURE}: TypeError"


@pytest.mark.parametrize(
    "outcome",
    [
        run(SLOWER, SET_UP, FASTER, peak(Verdict.SAME, 4000, 778_800), SKIPPED),
        run(FASTER, WRONG, replace(SLOWER, accepted=True)),
        run(timed("noisy", Verdict.UNDECIDED, 1.2)),
        run(timed("noisy", Verdict.UNDECIDED, 1.0), FASTER, strict=True),
        run(head_error='  File "torchrl/a.py", line 3, in <module>\n    import b\nImportError: b'),
    ],
)
def test_the_views_agree_with_report_json(outcome, tmp_path, capsys):
    report.deliver(lambda: outcome, tmp_path)
    document = json.loads((tmp_path / "report.json").read_text())
    told = [document["summary"], document["headline"]]
    told += [item[key] for item in document["findings"] for key in item if key != "standing"]
    told += [text for action in document["actions"] for text in action.values()]
    shown = [row["shown"] for row in document["cases"] if row["shown"] and row["ratio"]]
    told += [text for row in shown for text in row.values()]
    assert document["findings"] and (document["actions"] or document["speed_up"])
    page = re.sub(r"<[^>]+>", "", (tmp_path / "report.html").read_text())
    for view in capsys.readouterr().out, (tmp_path / "report.md").read_text(), html.unescape(page):
        assert [text for text in told if text and text not in view] == []
        assert CLONE not in view
    # The comment on a pull request is written from report.json.
    report.write(from_json.read(tmp_path / "report.json"), tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["findings"] == document["findings"]


def test_a_verdict_never_stands_beside_a_ratio_that_contradicts_it():
    (small,) = content.of(run(peak(Verdict.SAME, 4000, 778_800))).rows
    assert small.reason == "A change of less than 2 MB does not count." and small.concern == "news"
    found = content.of(run(SET_UP))
    assert found.items[0].what.startswith("1.70 times") and found.rows[0].change.ratio == "1.700"
    assert found.rows[0].remarks[0].startswith("A typical call: 1.021")
    (from_little,) = content.of(run(peak(Verdict.SLOWER, 8, 5e6))).rows
    assert from_little.change.ratio == "at least 5,000"


def test_a_figure_that_is_only_evidence_is_measured_not_skipped():
    figure = replace(case(""), benchmark="a.B.track_calls", unit="calls", judged=Judged.EVIDENCE)
    result = CaseResult(figure, Verdict.SKIPPED, counts=(Count("track_calls", "calls", 5, 7),))
    (row,) = content.of(run(result)).rows
    assert (row.label, row.change.figures) == ("measured", "5 → 7")


def test_named_cases_count_the_lines_of_the_whole_change():
    summary = run(FASTER, lines=ChangedLines(226, elsewhere=3000)).summary
    assert "Of 3226 changed lines, cases time 226, the named cases leave out 3000." in summary


def test_the_headline_has_the_gain_and_whatever_spoils_it():
    assert content.of(run(FASTER)).headline == "2.00 times as fast"
    assert content.of(run(FASTER, WRONG, replace(SLOWER, accepted=True))).headline == (
        "Up to 2.00 times as fast, in 2 cases, but worse in 1 case and outputs differ in 1 case"
    )
    assert content.of(run(WRONG, SLOWER)).headline == "Outputs differ in 1 case"


def test_a_fix_is_checked_on_the_working_tree_without_the_runners_paths():
    variables = {"REPO": CLONE, "BENCH_PYTHON": "/runner/python", "BENCH_TORCH": "2.12.0"}
    variables |= {"BENCH_SUITE": f"{CLONE}/benchmarks/test_a.py"}
    outcome = run(SLOWER, variables={f"TORCHRL_{name}": text for name, text in variables.items()})
    check, accept = content.of(outcome).actions
    assert shlex.split(check.command) == [
        *("TORCHRL_BENCH_TORCH=2.12.0", "TORCHRL_BENCH_SUITE=benchmarks/test_a.py"),
        *("torchrl-bench", "gate", "a" * 12, "--uncommitted", "-b", SLOWER.case.name),
    ]
    assert shlex.split(accept.command) == ["--accept", SLOWER.case.name]
    assert "/runner/python" in content.of(outcome, here=True).actions[0].command
    again = content.of(run(SLOWER, variables={})).actions[0]
    assert again.command.startswith(f"TORCHRL_REPO=releases torchrl-bench gate {'a' * 12} bbb")


def test_only_what_blocks_is_offered_for_acceptance():
    blocking = [timed(name, Verdict.SLOWER, 1.3) for name in ("one", "two", "three")]
    large = replace(blocking[0], case=replace(blocking[0].case, size=(("batch", 4096),)))
    accept = content.of(run(*blocking, large, FASTER)).actions[-1]
    assert sorted(shlex.split(accept.command)[1::2]) == sorted(r.case.name for r in blocking)


def test_what_does_not_concern_the_change_is_folded(tmp_path, capsys):
    outcome = run(timed("same", Verdict.SAME, 1), SKIPPED, notes=(UNRELATED,))
    for unfold in False, True:
        report.deliver(lambda: outcome, tmp_path, unfold=unfold)
        printed = capsys.readouterr().out
        assert ("TypeError" in printed) == ("simulator" in printed) == unfold
    shown, _, folded = (tmp_path / "report.md").read_text().partition("<details>")
    assert all(text in folded and text not in shown for text in ("TypeError", "simulator"))
    # With nothing else, the skip is why there is no verdict.
    report.deliver(lambda: run(SKIPPED), None)
    assert "simulator" in capsys.readouterr().out


def test_a_fix_is_checked_with_the_factor_that_blocked_it():
    strict = replace(SLOWER, case=replace(case("strict"), own_factor=1.01), causes=None)
    command = content.check(run(SLOWER, strict), [SLOWER, strict]).command
    assert command.count(" -b ") == 2 and "--factor" not in command
