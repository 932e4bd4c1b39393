"""The three report files."""

import json
import shlex
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from torchrl_bench.gate import report
from torchrl_bench.gate.outcome import Commit, Outcome
from torchrl_bench.gate.report import as_markdown, terminal, wording
from torchrl_bench.measure.causes import Causes, Growth
from torchrl_bench.measure.tally import CaseResult
from torchrl_bench.stats.decision import Interval, Verdict
from torchrl_bench.suite.catalog import Case

MARKUP = "`` ``` </details><img src=x> [link](x) @someone | **bold** $(id) \x1b[31m [red]"


def case(name, *params):
    return Case(f"family.Class.time_{name}", params, 0, ("gate", "full"), "1", "seconds", 1, False)


@pytest.fixture
def outcome():
    growth = Growth(MARKUP, MARKUP, 12, 2e-4, 1, 3, touched=True)
    slower = CaseResult(
        case("slow", repr(MARKUP)),
        Verdict.SLOWER,
        Interval(1.2, 1.18, 1.22),
        (0.18,) * 12,
        1e-3,
        causes=Causes((growth,), (growth,)),
    )
    return Outcome(
        1.05,
        Commit(MARKUP, "a" * 40, MARKUP),
        Commit("topic", "b" * 40, MARKUP),
        (
            CaseResult(
                case("same", "'cpu'"), Verdict.SAME, Interval(1, 0.99, 1.01), (0,) * 4, 1e-5
            ),
            slower,
            CaseResult(case("broken"), Verdict.BROKEN, note=f"Traceback\n```\n{MARKUP}"),
        ),
        variables={"TORCHRL_REPO": "/my clone/$HOME"},
    )


def test_json_has_null_for_what_was_not_measured(outcome, tmp_path):
    report.write(outcome, tmp_path)
    document = json.loads((tmp_path / "report.json").read_text())
    assert (document["version"], document["verdict"]) == (1, "fail")
    figures = [
        [row[key] for key in ("verdict", "ratio", "low", "high")] for row in document["cases"]
    ]
    assert figures[1:] == [["slower", 1.2, 1.18, 1.22], ["broken", None, None, None]]
    assert document["head"]["subject"] == MARKUP


def test_markdown_keeps_foreign_text_as_text(outcome, page):
    text = as_markdown.render(outcome)
    assert text.startswith("## Benchmarks: fail")
    page.set_content(MarkdownIt("commonmark").enable("table").render(text))
    assert page.locator("img, a").count() == 0
    assert set(page.locator("strong").all_text_contents()) == {"yes"}
    assert page.locator("details").count() == 1 and "time_same" in page.text_content("details")
    assert "1.180 to 1.220" in page.locator("table").first.text_content()
    page.evaluate("document.querySelectorAll('code').forEach(code => code.remove())")
    assert "@someone" not in page.text_content("body")


def test_markdown_fits_a_comment_however_much_went_wrong(outcome):
    broken = [CaseResult(case(f"n{i}"), Verdict.BROKEN, note="é" * 5000) for i in range(600)]
    text = as_markdown.render(replace(outcome, results=(*outcome.results, *broken)))
    assert len(text.encode()) < 65_536
    assert "601 broken" in text and "did not fit" in text
    assert text.count("<details>") == text.count("\n</details>")


def test_html_plots_intervals_and_keeps_foreign_text_as_text(outcome, page, tmp_path):
    report.write(outcome, tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.text_content("h1") == "Benchmarks: fail"
    assert page.locator("img, a, script").count() == 0
    assert "<img src=x>" in page.text_content("body")
    band = page.locator(".slower rect.band").bounding_box()
    assert page.locator(".slower line.interval").bounding_box()["x"] > band["x"] + band["width"]
    assert band["x"] < page.locator(".same circle").bounding_box()["x"] < band["x"] + band["width"]
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_terminal_starts_with_the_verdict(outcome, capsys):
    terminal.show(outcome)
    printed = capsys.readouterr().out
    assert printed.startswith("FAIL: 1 broken, 1 slower, 1 same.")
    assert "[red]" in printed and "\x1b" not in printed


def test_the_command_that_reproduces_a_finding_survives_a_shell(outcome):
    for result in outcome.results:
        command = wording.reproduce(outcome, result)
        words = shlex.split(command)
        assert words[0] == "TORCHRL_REPO=/my clone/$HOME"
        assert words[words.index("-b") + 1] == result.case.name
        assert command.startswith("TORCHRL_REPO='")
