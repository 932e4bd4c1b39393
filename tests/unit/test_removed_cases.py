"""A case whose name head has removed is listed, and does not block."""

from dataclasses import replace

import pytest

from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.gate.report import as_html, as_json, as_markdown, from_json, terminal
from torchrl_bench.measure.pairs.pair import Pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.measure.verdicts import tally
from torchrl_bench.repo.commit import Commit
from torchrl_bench.suite.catalog import Case

CASE = Case("x.Y.time_z", (), 0, ("gate", "full"), "1", "seconds", 1, False)
GONE = "OldLoss is not in this commit"


def skipping(reason, absent=True, case=CASE):
    pair = Pair({Side.BASE: 1.0}, {Side.HEAD: reason}, too_old=frozenset([Side.HEAD] * absent))
    return tally.judge(case, [pair, pair], 1.05, 1)


@pytest.mark.parametrize(
    ("reason", "absent", "word"),
    [
        (GONE, True, "removed"),
        (GONE, False, "broken"),
        ("Its file does not import:\nTypeError: no", True, "broken"),
    ],
)
def test_only_a_missing_name_is_a_removal(reason, absent, word):
    assert skipping(reason, absent).word == word


def test_every_report_tells_a_removal_once_also_after_a_merge(tmp_path, capsys):
    gone = [skipping(GONE, case=replace(CASE, benchmark=f"x.Old{n}.time_z")) for n in range(5)]
    same = tally.judge(CASE, [Pair(dict.fromkeys(Side, 1.0))] * 4, 1.05, 1)
    commit = Commit("main", "a" * 40, "A subject")
    (tmp_path / "r.json").write_text(as_json.render(Outcome(1.05, commit, commit, (*gone, same))))
    outcome = from_json.read(tmp_path / "r.json")
    assert outcome.exit_code == 0 and "1 same, 5 removed" in outcome.summary
    terminal.show(outcome)
    for text in capsys.readouterr().out, as_markdown.render(outcome), as_html.render(outcome):
        assert text.count(GONE) == 1 and "x.Old0.time_z" in text
