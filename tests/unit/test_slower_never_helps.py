"""No deadline, timeout or crash of the repository's tests turns into a pass."""

from dataclasses import replace

import pytest

from torchrl_bench.base.sharding import Shard
from torchrl_bench.gate import evidence, report, shards
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.gate.report import from_json
from torchrl_bench.gate.tests import comparison, rule, run
from torchrl_bench.gate.tests.search import Run, Tried
from torchrl_bench.measure.pair import Pair
from torchrl_bench.measure.process_pair import Side
from torchrl_bench.measure.sampling import Effort, Rule
from torchrl_bench.measure.tally import CaseResult
from torchrl_bench.process.processes import NO_ANSWER
from torchrl_bench.repo.commit import Commit
from torchrl_bench.repo.edits import Line
from torchrl_bench.stats.decision import Interval, Verdict
from torchrl_bench.suite.catalog import Case

TEST = replace(comparison.named("test/test_a.py::test_a", 1.25), timeout=5)
RULE = Rule(1.25, 1, Effort(quick=True))
TIMING = Case("x.time_y", (), 0, ("gate", "full"), "1", "seconds", 1, False)
SAME = CaseResult(TIMING, Verdict.SAME)
LATE = Pair({Side.BASE: 1}, errors={Side.HEAD: f"{NO_ANSWER} 5 s: it hangs."})
LINE = Line(("torchrl/a.py", "f"), range(1, 2), False)


def pairs(*ratios):
    return [Pair({Side.BASE: 1, Side.HEAD: ratio}) for ratio in ratios]


def judged(taken, fewest=1):
    return rule.judge(TEST, taken, RULE, 0.1, fewest)


def outcome(*tests, results=(SAME,), **more):
    commits = Commit("a", "a" * 40, ""), Commit("b", "b" * 40, "")
    return Outcome(1.05, *commits, results, tests=tests, **more)


def after_the_deadline(stream, strict=False):
    """The exit code, if the first pair was the last that the time allowed."""
    for count in range(1, len(stream) + 1):
        if not rule.needs_more(result := judged(stream[:count]), count, 1, strict):
            return outcome(result, strict=strict).exit_code
    raise AssertionError("Sampling does not end")


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("stream", "code"),
    [
        (pairs(1) * 300, 0),
        (pairs(1.5) * 300, 0),
        (pairs(3) * 300, 1),
        (pairs(1000) * 300, 1),
        ([LATE] * 300, 1),
        ([LATE, *pairs(1, 1)] * 100, 1),
        ([LATE, *pairs(1) * 300], 0),
        (pairs(9, *[1] * 300), 0),
    ],
    ids=["same", "1.5", "3", "1000", "hang", "hangs at times", "one stall", "one slow pair"],
)
def test_a_suspect_is_sampled_until_it_is_decided(stream, code, strict):
    assert after_the_deadline(stream, strict) == code


def test_a_suspect_that_cannot_be_decided_is_no_pass():
    stream = pairs(2.2, 1.82) * 150
    assert (after_the_deadline(stream), after_the_deadline(stream, strict=True)) == (2, 1)
    assert outcome(replace(judged(stream), accepted=True)).exit_code == 0


def test_timeouts_on_both_sides_and_failures_do_not_block():
    both = Pair(errors=dict.fromkeys(Side, LATE.errors[Side.HEAD]))
    failing = Pair({Side.BASE: 1}, errors={Side.HEAD: "AssertionError"})
    for pair in both, failing:
        tried = Tried(TEST.name, False, None, None, frozenset([LINE]))
        measured = run._sorted_out({tried: judged([pair] * 8)}, {}, 1.25)
        assert list(measured.left_out) == [TEST.name] and not measured.results


@pytest.mark.parametrize(
    ("taken", "fewest", "counts"),
    [
        (pairs(1, 1, 1, 1), 1, True),
        (pairs(1), 1, False),
        (pairs(0.6, 1.7, 0.7, 1.5), 1, False),
        (pairs(1, 1), 8, False),
    ],
)
def test_only_a_test_with_a_verdict_has_compared_its_lines(taken, fewest, counts):
    tried = Tried(TEST.name, False, None, None, frozenset([LINE]))
    assert bool(run._sorted_out({tried: judged(taken, fewest)}, {}, 1.25).compared) == counts


def test_a_test_that_looks_slower_is_chosen_whatever_it_costs():
    quick, slow = (Run(seconds, seconds, seconds, False, None) for seconds in (0.1, 3))
    tests = [
        Tried(name, False, head, quick, frozenset([LINE]))
        for name, head in (("a", quick), ("b", slow))
    ]
    assert tests[1] in run._fewest(tests, 1)


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (outcome(judged([LATE] * 4)), 1),
        (outcome(judged([LATE])), 2),
        (outcome(tests_left_out={evidence.ALL_TESTS: "It died."}), 2),
        (
            outcome(
                results=(CaseResult(TIMING, Verdict.SLOWER, Interval(2, 1.9, 2.1)),),
                tests_left_out={evidence.ALL_TESTS: "It died."},
            ),
            1,
        ),
    ],
    ids=["hang", "unconfirmed", "crash", "crash and a slower case"],
)
def test_merged_shards_keep_the_verdict(tmp_path, first, code):
    other = outcome(results=tuple(replace(SAME, case=replace(TIMING, params=(n,))) for n in "ab"))
    for index, part in enumerate((first, other), 1):
        report.write(replace(part, shard=Shard(index, 2)), tmp_path / str(index))
    files = sorted(tmp_path.glob("*/report.json"))
    assert first.exit_code == from_json.read(files[0]).exit_code == code
    assert shards.merge(files).exit_code == code


def test_every_report_shows_a_timeout_as_a_lower_bound(tmp_path, capsys):
    slow = replace(TEST, timeout=5.05)
    run = outcome(rule.judge(slow, [LATE] * 4, RULE, 0.1, 1))
    assert report.deliver(lambda: run, tmp_path) == 1
    texts = [(tmp_path / name).read_text() for name in ("report.md", "report.html")]
    assert all("at least 50 times as slow" in text for text in (capsys.readouterr().out, *texts))


@pytest.mark.parametrize("left_out", [(), ("other",)])
def test_a_run_of_only_removed_cases_passes(left_out):
    removed, skipped = (CaseResult(TIMING, Verdict.SKIPPED, base=base) for base in (1, None))
    for results in (removed,), (removed, skipped):
        run = outcome(results=results, left_out=left_out)
        assert run.exit_code == 0 and "1 removed" in run.summary
