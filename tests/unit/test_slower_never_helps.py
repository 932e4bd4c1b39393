"""No deadline, timeout or crash of the repository's tests turns into a pass."""

from dataclasses import replace

import pytest

from torchrl_bench.base.sharding import Shard
from torchrl_bench.gate import evidence, report, shards
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.gate.report import from_json
from torchrl_bench.gate.repository_tests import comparison, rule, run
from torchrl_bench.gate.repository_tests.search import Run, Tried
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts import tally
from torchrl_bench.measure.verdicts.sequential import Effort
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.process.processes import NO_ANSWER
from torchrl_bench.repo.commit import Commit
from torchrl_bench.repo.edits import Line
from torchrl_bench.stats.decision import Interval, Verdict
from torchrl_bench.suite.catalog import Case

TEST = replace(comparison.named("test/test_a.py::test_a", 1.25), timeout=5)
RULE = rule.RuleForTests(1.25, 2, Effort())
TIMING = Case("x.time_y", (), 0, ("gate", "full"), "1", "seconds", 1, False)
SAME = CaseResult(TIMING, Verdict.SAME)
LATE = Pair({Side.BASE: 1}, errors={Side.HEAD: f"{NO_ANSWER} 5 s: it hangs."})
LINE = Line(("torchrl/a.py", "f"), range(1, 2), False)


def pairs(*ratios):
    return [Pair({Side.BASE: 1, Side.HEAD: ratio}) for ratio in ratios]


def judged(taken, stalled=False, test=TEST):
    taken = [rule.STALL_IN_THE_SEARCH] * stalled + list(taken)
    return rule.for_a_test(tally.judge(test, taken, 1.25, 2), taken, 0.1)


def outcome(*tests, results=(SAME,), **more):
    commits = Commit("a", "a" * 40, ""), Commit("b", "b" * 40, "")
    return Outcome(1.05, *commits, results, tests=tests, **more)


def sampled(stream):
    """The result once the rule asks for no more pairs, each of which takes a second."""
    for count in range(1, len(stream) + 1):
        result = replace(judged(stream[:count]), seconds=count)
        if not RULE.is_open(result, count, False):
            return result
    raise AssertionError("Sampling does not end")


def exit_code(stream, strict=False):
    return outcome(sampled(stream), strict=strict).exit_code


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
    assert exit_code(stream, strict) == code


def test_a_suspect_that_cannot_be_decided_is_no_pass():
    stream = pairs(2.2, 1.82) * 150
    assert (exit_code(stream), exit_code(stream, strict=True)) == (2, 1)
    assert outcome(replace(judged(stream), accepted=True)).exit_code == 0


def test_a_test_that_cannot_be_twice_as_slow_gets_no_more_pairs_than_any_that_may_pass():
    assert sampled(pairs(1, 1) * 150).pairs == 4
    assert sampled(pairs(0.8, 1.9) * 150).pairs <= 12


def test_timeouts_on_both_sides_and_failures_do_not_block():
    both = Pair(errors=dict.fromkeys(Side, LATE.errors[Side.HEAD]))
    failing = Pair({Side.BASE: 1}, errors={Side.HEAD: "AssertionError"})
    for pair in both, failing:
        tried = Tried(TEST.name, False, None, None, frozenset([LINE]))
        measured = run._sorted_out({tried: judged([pair] * 8)}, {}, 1.25)
        assert list(measured.left_out) == [TEST.name] and not measured.results


@pytest.mark.parametrize(
    ("taken", "stalled", "counts"),
    [
        (pairs(1, 1, 1, 1), False, True),
        (pairs(1, 1, 1), False, False),
        (pairs(0.6, 1.7, 0.7, 1.5), False, False),
        (pairs(1, 1, 1, 1), True, False),
    ],
)
def test_only_a_test_with_a_verdict_has_compared_its_lines(taken, stalled, counts):
    tried = Tried(TEST.name, False, None, None, frozenset([LINE]))
    assert bool(run._sorted_out({tried: judged(taken, stalled)}, {}, 1.25).compared) == counts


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
        (outcome(judged([LATE] * 2)), 2),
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
    run = outcome(judged([LATE] * 4, test=slow))
    assert report.deliver(lambda: run, tmp_path) == 1
    texts = [(tmp_path / name).read_text() for name in ("report.md", "report.html")]
    assert all("at least 50 times as slow" in text for text in (capsys.readouterr().out, *texts))


@pytest.mark.parametrize("left_out", [(), ("other",)])
def test_a_run_of_only_removed_cases_passes(left_out):
    removed, skipped = (CaseResult(TIMING, Verdict.SKIPPED, base=base) for base in (1, None))
    for results in (removed,), (removed, skipped):
        run = outcome(results=results, left_out=left_out)
        assert run.exit_code == 0 and "1 removed" in run.summary
