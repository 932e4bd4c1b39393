"""The reports in a browser."""

from dataclasses import replace

import pytest
from made_up import case
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from torchrl_bench.gate import report
from torchrl_bench.gate.report import as_markdown
from torchrl_bench.measure.profiling.causes import Causes
from torchrl_bench.repo.edits import Unmeasured
from torchrl_bench.stats.decision import Verdict


def test_markdown_keeps_foreign_text_as_text(outcome, page):
    text = as_markdown.render(outcome)
    assert text.startswith("## Benchmarks: fail")
    page.set_content(MarkdownIt("commonmark").enable("table").render(text))
    assert page.locator("img, a").count() == 0
    assert set(page.locator("strong").all_text_contents()) == {
        "broken",
        "1.20 times as slow",
        "differs between the installs",
    }
    assert page.locator("details").count() == 1 and "time_same" in page.text_content("details")
    assert "1.180 to 1.220" in page.locator("table").first.text_content()
    assert page.locator("details").bounding_box()["y"] < 700
    page.evaluate("document.querySelectorAll('code').forEach(code => code.remove())")
    assert "@someone" not in page.text_content("body")


def test_html_plots_intervals_and_keeps_foreign_text_as_text(outcome, page, tmp_path):
    report.write(outcome, tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.text_content("h1") == "Benchmarks: fail"
    assert page.locator("img, a, script").count() == 0
    assert "<img src=x>" in page.text_content("body")
    page.get_by_text("The other cases").click()
    band = page.locator(".slower rect.band").bounding_box()
    assert page.locator(".slower line.interval").bounding_box()["x"] > band["x"] + band["width"]
    assert band["x"] < page.locator(".same circle").bounding_box()["x"] < band["x"] + band["width"]
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_flame_graph_can_be_read_by_keyboard(outcome, page, tmp_path):
    report.write(outcome, tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    page.get_by_text("Flame graph of head").press("Enter")
    read = []
    for _ in range(3):
        page.keyboard.press("Tab")
        read += page.locator(".readout:visible").all_text_contents()
    assert "<img src=x>" in read[1] and "60% of the whole, adds 90% of the change" in read[1]
    assert read[2] == "narrow at torchrl/a.py:3: 1% of the whole, saves 10% of the change"
    whole, callee, _ = (frame.bounding_box() for frame in page.locator(".frame").all())
    assert callee["y"] > whole["y"] and round(callee["width"] / whole["width"], 2) == 0.6


def test_a_broken_heads_error_is_on_the_first_screen_of_a_phone(outcome, page, tmp_path):
    error = "  File 'a.py', line 1\n" * 60 + "ImportError: <b>gone</b>"
    report.write(replace(outcome, results=(), head_error=error), tmp_path)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.get_by_text("ImportError: <b>gone</b>").first.bounding_box()["y"] < 400


@pytest.mark.parametrize("width", [390, 1280])
def test_the_first_screen_says_what_blocks_and_what_to_do(outcome, page, tmp_path, width):
    (slower,) = outcome.having(Verdict.SLOWER)
    cause = replace(slower.causes.functions[0], name="Loss.forward", source="x = x.clone()")
    results = [
        replace(slower, case=case(f"n{n}"), causes=Causes((replace(cause, file=f"torchrl/{n}"),)))
        for n in range(9)
    ]
    unmeasured = tuple(Unmeasured("torchrl/a.py", f"unused_{n}", (n,)) for n in range(897))
    report.write(replace(outcome, results=tuple(results), unmeasured=unmeasured), tmp_path)
    page.set_viewport_size({"width": width, "height": 660})
    page.goto((tmp_path / "report.html").as_uri())
    for text in "What blocks (9)", "1.20 times as slow", "torchrl/0:12", "x = x.clone()":
        expect(page.get_by_text(text).first).to_be_in_viewport(ratio=1)
    for label, command in ("To check a fix", "--uncommitted"), ("To accept", "--accept"):
        page.keyboard.press("Tab")
        field = page.get_by_label(label).first
        expect(field).to_be_focused()
        assert command in field.input_value()
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, width]
    assert not page.get_by_text("unused_896").is_visible()
