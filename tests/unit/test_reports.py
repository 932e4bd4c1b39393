"""The three report files."""

import json
import shlex
from dataclasses import replace

from made_up import MARKUP, case

from torchrl_bench.gate import report
from torchrl_bench.gate.report import as_markdown, columns, commands, terminal
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.stats.decision import Verdict


def test_json_has_null_for_what_was_not_measured(outcome, tmp_path):
    report.write(outcome, tmp_path)
    document = json.loads((tmp_path / "report.json").read_text())
    assert (document["version"], document["verdict"]) == (1, "fail")
    figures = [
        [row[key] for key in ("verdict", "ratio", "low", "high")] for row in document["cases"]
    ]
    assert figures[1:] == [["slower", 1.2, 1.18, 1.22], ["broken", None, None, None]]
    assert document["head"]["subject"] == MARKUP


def test_markdown_fits_a_comment_however_much_went_wrong(outcome):
    broken = [CaseResult(case(f"n{i}"), Verdict.BROKEN, note="é" * 5000) for i in range(600)]
    text = as_markdown.render(replace(outcome, results=(*outcome.results, *broken)))
    assert len(text.encode()) < 65_536
    assert "601 broken" in text and "did not fit" in text
    assert text.count("<details>") == text.count("\n</details>")


def test_a_new_column_is_in_every_report_as_text(outcome, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(columns.COLUMNS, "pairs", lambda result: f"<{result.pairs} of them>")
    report.deliver(lambda: outcome, tmp_path)
    assert "pairs: <12 of them>" in capsys.readouterr().out
    assert "| `<12 of them>` |" in (tmp_path / "report.md").read_text()
    assert "pairs: &lt;12 of them&gt;" in (tmp_path / "report.html").read_text()


def test_the_terminal_starts_with_the_verdict(outcome, capsys):
    terminal.show(outcome)
    printed = capsys.readouterr().out
    assert printed.startswith("FAIL: 1 broken, 1 slower, 1 same.")
    assert "[red]" in printed and "\x1b" not in printed


def test_the_command_that_reproduces_a_finding_survives_a_shell(outcome):
    for result in outcome.results:
        command = commands.reproduce(outcome, result)
        words = shlex.split(command)
        assert words[0] == "TORCHRL_REPO=/my clone/$HOME"
        assert words[words.index("-b") + 1] == result.case.name
        assert command.startswith("TORCHRL_REPO='")
