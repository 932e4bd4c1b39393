"""The reports in a browser."""

from dataclasses import replace

from markdown_it import MarkdownIt

from torchrl_bench.gate import report
from torchrl_bench.gate.report import as_markdown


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
