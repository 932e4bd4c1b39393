"""Which new host synchronisations fail the gate."""

from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

from torchrl_bench.base.errors import BenchError
from torchrl_bench.gate import report
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.gate.report import from_json
from torchrl_bench.history import steps
from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.measure.counts import syncs
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.repo.commit import Commit
from torchrl_bench.stats.decision import Verdict
from torchrl_bench.suite.catalog import Case, Judged

CASE = Case("x.Y.track_host_syncs", (), 0, ("gate",), "1", "syncs", 1, False, Judged.LIMIT)
CRASH = None


@pytest.mark.parametrize(
    ("base", "head", "blocks"),
    [
        pytest.param([], [1], True, id="the first"),
        pytest.param([1], [1, 100], True, id="each step"),
        pytest.param([1], [100], True, id="moved into a loop"),
        pytest.param([1, 1], [1, 1, 4], True, id="each of four agents"),
        pytest.param([500, 23], [500, 23, 10], True, id="small beside the rest"),
        pytest.param([100, 1], [200, 1], True, id="a loop within a loop"),
        pytest.param([1] * 5, [1] * 6, False, id="one more"),
        pytest.param([1], [1] * 7, False, id="a helper with six callers"),
        pytest.param([1], [1, 3, 2], False, id="three keys and two networks"),
        pytest.param([100], [100, 1], False, id="one beside a loop"),
        pytest.param([100], [101], False, id="one more turn"),
        pytest.param([1, 3], [1, 4], False, id="a fourth key"),
        pytest.param([1] * 8, [8, 1], False, id="rolled into a loop"),
        pytest.param([100], [50, 50, 1], False, id="split in two"),
        pytest.param([], [], False, id="none"),
    ],
)
def test_the_first_blocks_and_so_do_those_of_a_loop(base, head, blocks):
    assert syncs.blocks(base, head) == blocks


def confirm(monkeypatch, seen, *pairs):
    left = list(pairs)

    def set_up(*_):
        answers = dict(zip(Side, left.pop(0), strict=True))
        ran = {side: found for side, found in answers.items() if found is not CRASH}
        errors = dict.fromkeys(answers.keys() - ran.keys(), "Killed")
        return nullcontext(SimpleNamespace(in_turn=lambda _: ran, errors=errors))

    monkeypatch.setattr(syncs, "set_up", set_up)
    result = syncs.confirm(CASE, seen, {}, Side.BASE)
    assert not left
    return result


def test_one_chance_crash_is_tried_again(monkeypatch):
    result = confirm(monkeypatch, (1, 2), ([1], CRASH), ([1], [1, 1]))
    assert result.verdict == "slower" and result.advisory


def test_a_count_that_varies_is_left_to_be_sampled(monkeypatch):
    assert confirm(monkeypatch, (1, 2), ([1], [1]), ([1], [1])) is None
    assert confirm(monkeypatch, (1, 2), ([1], [3]), ([2], [3])) is None


@pytest.mark.parametrize("verdict", [Verdict.SAME, Verdict.SLOWER])
def test_a_rise_whose_places_are_unknown_fails(monkeypatch, verdict):
    failed = confirm(monkeypatch, (523, 533), ([523], CRASH), ([523], CRASH))
    result = syncs.without_places(CaseResult(CASE, verdict, base=523, head=533), failed)
    assert (result.verdict, result.advisory) == ("slower", "") and "Killed" in result.note


def test_a_finding_that_does_not_block_survives_report_json(monkeypatch, tmp_path, capsys):
    result = confirm(monkeypatch, (1, 2), ([1], [1, 1]))
    run = Outcome(1.05, Commit("a", "a" * 40, ""), Commit("b", "b" * 40, ""), (result,))
    assert report.deliver(lambda: run, tmp_path) == 0
    texts = [(tmp_path / name).read_text() for name in ("report.md", "report.html")]
    assert all(syncs.CONSTANT in text for text in (capsys.readouterr().out, *texts))
    file = tmp_path / "report.json"
    assert from_json.read(file).verdict == "pass"
    file.write_text(file.read_text().replace(syncs.CONSTANT, "[a link](there) @someone"))
    with pytest.raises(BenchError, match="advisory"):
        from_json.read(file)


@pytest.mark.parametrize(
    ("method", "factor", "found"),
    [("track_host_syncs", 1.05, 1), ("track_host_syncs", 1.1, 0), ("track_graph_breaks", 1.05, 0)],
)
def test_the_history_has_a_step_for_each_rise_that_the_gate_finds(method, factor, found):
    case = replace(CASE, benchmark=f"x.Y.{method}")
    files = [ResultFile(str(n), "env", n, {}, {}) for n in range(4)]
    for file, value in zip(files, (523, 523, 533, 533), strict=True):
        file.set(case, Point(value))
    risen = steps.find(case, files, steps.Policy(lambda _: factor))
    assert [step.is_open for step in risen] == [True] * found
