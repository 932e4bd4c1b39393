"""On the committed results, every page and the feed tell the same story."""

import functools
import html
import itertools
import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from torchrl_bench import cli
from torchrl_bench.base import paths
from torchrl_bench.history import results_folder
from torchrl_bench.history.stored import LABEL
from torchrl_bench.suite import catalog, selection

BYTES = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}
ROWS = """selector => {
    for (let more; more = document.querySelector(".more:not([hidden])");) more.click();
    return [...document.querySelectorAll(selector)].map((row) =>
        [row.querySelector(".name").textContent, row.textContent.replaceAll("\\u00a0", " ")]);
}"""


def test_the_pages_the_graphs_and_the_feed_agree(project, page, release_repo):
    results, site = paths.PROJECT / "results", project.root / "html"
    project.bench("publish", TORCHRL_BENCH_RESULTS=results)
    index = json.loads((site / "index.json").read_text())
    tags = {revision: tag for tag, revision in index["tags"].items()}

    def rows(view, selector):
        page.goto("about:blank")
        page.goto(f"{(site / 'index.html').as_uri()}#/{view}")
        return page.evaluate(ROWS, selector)

    front = rows("", "#open .change:not(.failed)")
    sizes = page.locator(".finding summary .verdict").all_text_contents()
    assert len(sizes) < len(front) and all("times as slow" in size for size in sizes[:3])
    assert f"still has {len(front)} regressions" in page.text_content("#summary")
    assert front and sorted(front) == sorted(rows("regressions?by=newest", "#open .change"))
    assert f": {len(front)} still there" in page.text_content("#summary")
    release = page.locator(".commit a").first
    assert release.get_attribute("href").endswith(f"/releases/tag/{release.text_content()}")

    # The feed has each finding, and regressions.json each step of each machine.
    feed = ElementTree.parse(site / "regressions.xml").findall("{*}entry/{*}title")
    assert len(feed) == len(sizes) and all(any(size in t.text for t in feed) for size in sizes)
    entries = ElementTree.parse(site / "regressions.xml").findall("{*}entry/{*}content")
    lines = [html.unescape(line) for entry in entries for line in entry.text.split("<br>")]
    in_feed = [
        m.groups() for line in lines if (m := re.fullmatch(r"(.+\)): (.+), (v\S+) → v\S+", line))
    ]
    assert len(in_feed) == len(front)
    for name, size, old in in_feed:
        (text,) = (
            t for case, t in front if case == name and re.search(rf"(against|since) {old}", t)
        )
        assert_same_size(size, text.replace(name, " "))
    told = []
    for entry in json.loads((site / "regressions.json").read_text())["regressions"]:
        ((before, after, *figures),) = entry[6]
        told.append((name := entry[0], old := tags[before], tags[after]))
        graph = dict(json.loads((site / entry[1]).read_text()))
        plotted = [graph[r] if entry[3] is None else graph[r][entry[3]] for r in (before, after)]
        assert plotted == pytest.approx(figures) and LABEL.items() <= entry[2].items()
        assert any(case == name and old in text for case, text in front)
    assert len(set(told)) == len(front)

    # Each open step has the same ratio on Compare, at its own version and at the newest.
    @functools.cache
    def compared(old, new):
        return dict(rows(f"compare?from={old}&to={new}", ".change.slower, .change.faster"))

    newest = tags[max(tags)]
    for name, old, new in told:
        (text,) = (t for c, t in front if c == name and re.search(rf"(against|since) {old}", t))
        assert compared(old, new)[name].partition(name)[0] == text.partition(name)[0]
        still = re.search(rf"still (\S+) in {newest}", text)
        now = compared(old, newest)[name].partition(name)[0]
        assert name not in now and (not still or still[1] == "so" or now.endswith(still[1]))

    for words, case in {
        "collector+leak": "memory.Growth.track_growth_per_iteration('collect', 'cpu')",
        "prioritized+buffer": "replay.Sample.time_sample('tensor', 'prioritized', 'cpu')",
        "storage+sample": "replay.Sample.time_sample('memmap', 'random', 'cpu')",
    }.items():
        assert case in dict(rows(f"summarylist?q={words}", "#list tbody tr"))

    data = json.loads(page.text_content("#data"))
    for step in data["series"][0]["steps"]:
        for command in step.get("commands", ()):
            args = cli._parser().parse_args(shlex.split(command)[1:])
            (case,) = selection.select(catalog.load(paths.SUITE), "gate", args.bench)
            assert case.benchmark == data["cases"][step["case"]]["benchmark"]

    assert_the_heat_map_leads_to_what_it_counts(page, rows)
    for old, new in ("v0.14.1", "v0.15.0"), ("v0.10.0", "v0.15.0"):
        notes = project.bench(
            "show", f"{old}..{new}", "--release-notes", TORCHRL_BENCH_RESULTS=results
        )
        noted = dict(re.findall(r"(?m)^\| `(.+?)` \| \**(.+?)\** \|", notes))
        assert noted.keys() == compared(old, new).keys()
        assert all(compared(old, new)[name].startswith(size) for name, size in noted.items())

    # `show` marks each step of a time or a size, in a range of more commits than it has columns.
    every = rows("regressions?by=newest", ".change")
    cases = {case.name: case for case in catalog.load(paths.SUITE)}
    ratios = [
        (name, float(found[1]))
        for name, text in every
        if cases[name].unit == "seconds" and (found := re.search(r"\u00d7([\d.]+)", text))
    ]
    table = project.bench("show", "EXISTING", TORCHRL_BENCH_RESULTS=results).splitlines()
    marked = [
        (name, 1 + int(percent) / 100)
        for line in table
        for name in re.findall(r"   ([a-z_]+\.\w+\.\w+(?:\(.*\))?)", line)
        for percent in re.findall(r"\(([+-]\d+)%", line)
        if cases[name].unit == "seconds"
    ]
    assert [name for name, _ in sorted(marked)] == [name for name, _ in sorted(ratios)]
    assert [r for _, r in sorted(marked)] == pytest.approx(
        [r for _, r in sorted(ratios)], abs=0.011
    )

    stored = {
        (file.params["machine"], file.commit): file
        for file in results_folder.read(results)
        if LABEL.items() <= file.params.items()
    }
    timings = rows("summarylist?measure=time", "#list tbody tr")
    assert len(timings) > 100
    page.locator("#list .name").last.click()
    page.wait_for_selector("#steps")
    page.go_back()
    assert page.wait_for_selector("#list .name:focus").text_content() == timings[-1][0]
    commits = {tag: release_repo.commit(tag) for tag in tags.values()}
    for name, text in timings:
        figure, tag, machine = re.match(
            r"(failed|[\d.]+ \D?s)(?:[\d,.]+ \w+/s · )?(v[\d.]+) on (.+?)(?:slower|faster|$)",
            text.removeprefix(name).replace(" · carried over", ""),
        ).groups()
        benchmark = name.partition("(")[0]
        grid = itertools.product(*index["benchmarks"][benchmark]["params"])
        params = next(p for p in grid if name in (benchmark, f"{benchmark}({', '.join(p)})"))
        value = stored[machine, commits[tag]].rows[benchmark].points[params].value
        assert (
            figure == "failed" if value is None else seconds(figure) == pytest.approx(value, 6e-3)
        )


def assert_the_heat_map_leads_to_what_it_counts(page, rows):
    page.set_viewport_size({"width": 1280, "height": 800})
    rows("", "#open .change")
    assert page.evaluate("(map => map.scrollWidth <= map.clientWidth)(heat.parentElement)")
    assert page.locator("#heat").bounding_box()["y"] < 400
    cells = page.evaluate(
        """async () => {
            const links = [...heat.querySelectorAll("a")];
            const cells = links.map((link) => [link.hash, link.lastChild.textContent]);
            for (const cell of cells) {
                await new Promise((drawn) => {
                    addEventListener("hashchange", drawn, {once: true});
                    location.hash = cell[0];
                });
                cell.push(summary.textContent.match(/Time: [^.]*/)[0]);
            }
            return cells;
        }"""
    )
    assert len(cells) > 100
    for address, signs, summary in cells:
        counted = re.findall(r"(\d+) (slower|faster)", summary)
        assert signs == " ".join("▼▲"[kind == "slower"] + n for n, kind in counted), address


def assert_same_size(size, row):
    """The feed's words for a step, and the front page's."""
    number, unit, *_ = size.replace(",", "").split()
    if unit == "times":
        assert float(number) == pytest.approx(
            float(re.search(r"\u00d7([\d.]+)", row)[1]), abs=0.011
        )
    elif "stall" in size:
        assert row.startswith(f"{number} more stall") and "sync" not in row.partition("Grew")[0]
        assert "\u00d7" not in row
    else:
        figures = re.search(r"([\d.]+) (\w?B) → ([\d.]+) (\w?B)", row).groups()
        old, new = (float(figures[n]) * BYTES[figures[n + 1]] for n in (0, 2))
        assert float(number) * BYTES[unit] == pytest.approx(new - old, abs=0.01 * new)


def seconds(text):
    number, unit = text.split()
    return float(number) * {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}[unit]
