"""The site in a browser that has no network, on made-up results whose changes are known."""

import json
import re
import shutil
from urllib.parse import quote
from xml.etree import ElementTree

import made_up
import pytest
from axe_playwright_python.sync_playwright import Axe
from conftest import Checkout, Project, serving_site

from torchrl_bench.base import paths, settings
from torchrl_bench.history.result_file import Point, ResultFile
from torchrl_bench.history.stored import LABEL
from torchrl_bench.project import Project as BenchProject
from torchrl_bench.suite import catalog, classes

CASES = {case.name: case for case in catalog.load(paths.SUITE)}
STILL = "losses.DQN.time_eager('forward', 'cpu')"
RECOVERED = "losses.SAC.time_eager('backward', 'cpu')"
NOISY = "replay.Sample.time_sample('tensor', 'random', 'cpu')"
REWRITTEN = "programs.Training.time_iteration('ppo', 'cpu')"
OUTDATED = "collectors_neural.WeightSync.time_update('cpu')"
CREEPING = "specs.Operation.time_spec('composite', 'rand', 'cpu')"
ACCEPTED = "losses.TD3.time_eager('forward', 'cpu')"
TOLERATED = "losses.DDPG.time_eager('forward', 'cpu')"
BROKEN = "losses.A2C.time_eager('forward', 'cpu')"
BROKEN_TOO = "losses.A2C.time_eager('backward', 'cpu')"
NEVER = "losses.CQL.time_eager('forward', 'cpu')"
FAILING = [BROKEN, BROKEN_TOO, NEVER]
UNDONE = "losses.REDQ.time_eager('forward', 'cpu')"
LEAK = "memory.Growth.track_growth_per_iteration('collect', 'cpu')"
PEAK = "memory.Peak.track_own_peak('collect', 'cpu')"
ELSEWHERE = "losses.IQL.time_eager('forward', 'cpu')"
SMALL, LARGE = (
    f"estimators_modules.WithCritic.time_estimate('gae', {size}, 'cpu')" for size in (8, 4096)
)
FAMILY = [name for name in CASES if name.startswith("envs.StepMDP.time")][:7]
FIGURES = {
    STILL: (1, 2, 2, 2),
    RECOVERED: (1, 1, 1.5, 1),
    UNDONE: (1, 1.07, 1.07, 1.03),
    NOISY: (1, 1.2, 1, 1),
    REWRITTEN: (1, 9, 9, 9),
    OUTDATED: (1, 43, 43, 43),
    CREEPING: (1, 1.04, 1.08, 1.12),
    ACCEPTED: (1, 3, 3, 3),
    TOLERATED: (1, 1, 1, ...),
    BROKEN: (1, 1, 1, None),
    BROKEN_TOO: (1, 1, 1, None),
    NEVER: (None, None, None, None),
    SMALL: (1, 1, 1, 1),
    LARGE: (8, 4, 4, 4),
    LEAK: (0, 12, 12, 1400),
    PEAK: (3e5, 5e5, 5e5, 5e5),
    **dict.fromkeys(FAMILY, (1, 0.9, 0.9, 0.9)),
    FAMILY[0]: (1, 9, 1, 1),
}
SERIES = {
    ("one", "paired"): FIGURES,
    ("one", "raw"): {STILL: (5, 5, 5, 5), NOISY: (1, 1, 1, 7)},
    ("two", "paired"): {STILL: (2, 3, 3, 3)},
    ("three", "paired"): {ELSEWHERE: (..., 1, 1, 4), TOLERATED: (1, 1, 1, 1.2)},
}
SUBJECT = "</script><img src=x onerror=fail()> & more"
TIMES = "\u00d7"


def write_results(results, repo, commits):
    BenchProject.open(settings.current()).list_benchmarks(results)
    listed = json.loads((results / "benchmarks.json").read_text())
    listed[CASES[OUTDATED].benchmark]["version"] = "0"
    (results / "benchmarks.json").write_text(json.dumps(listed))
    for (machine, kind), figures in SERIES.items():
        params = {"machine": machine, "python": "3.11", "cpu": f"Chip {machine}", "ram": machine}
        params |= LABEL if kind == "paired" else {}
        for index, commit in enumerate(commits):
            file = ResultFile(commit, kind, repo.date(commit), params, {})
            file.versions = {"tensordict": "0.2" if index >= 2 else "0.1"}
            for name, values in figures.items():
                case, margin = CASES[name], 1.3 if (name, kind) == (NOISY, "paired") else 1.01
                scale, value = 1e-3 if case.unit == "seconds" else 1, values[index]
                if value is ...:
                    continue
                point = Point(1, 1 / margin, margin, 6).scaled((value or 0) * scale)
                if (name, index) == (RECOVERED, 1) or (name, index) == (PEAK, 3):
                    point = point._replace(origin=commits[index - 1][:8])
                file.set(case, Point(None) if value is None else point)
                if name == OUTDATED or (name, index) == (REWRITTEN, 0):
                    file.rows[case.benchmark].version = "0"
            if (machine, index) == ("two", 1):
                file.causes[STILL] = made_up.stored_causes(commits[0], CASES[STILL], "DQN.forward")
                grown = file.causes[STILL].functions
                grown.insert(0, grown[0].model_copy(update={"name": "other", "touched": False}))
            if (machine, kind, index) == ("one", "paired", 3):
                causes = file.causes[LEAK] = made_up.stored_causes(commits[2], CASES[LEAK], "slow")
                causes.operators = [
                    causes.functions[0].model_copy(update={"name": "cat", "bytes": 9})
                ]
            file.write(results / machine)
        description = {"machine": machine, "version": 1}
        (results / machine / "machine.json").write_text(json.dumps(description))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    project, repo = Project.create(folder), Checkout(folder / "rl")
    repo.write("version.txt", "1")
    repo.git("init", "--initial-branch=main")
    repo.git("remote", "add", "origin", "https://github.com/pytorch/rl.git")
    commits = []
    for index in range(4):
        repo.save("Not measured")
        commits.append(repo.save("Tidy (#12)" if index == 2 else SUBJECT))
        repo.git("tag", f"v{index}")
    write_results(project.root / "results", repo, commits)
    used = {classes.key(CASES[STILL]): "DQNLoss", classes.key(CASES[LEAK]): "Collector"}
    used[classes.key(CASES[ELSEWHERE])] = "IQLLoss"
    (project.root / "torchrl_bench" / "suite" / "classes.json").write_text(json.dumps(used))
    config = json.loads(paths.CONFIG.read_text())
    config["regressions_thresholds"] = {r"losses\.DDPG": 0.3, r"losses\.SAC": 0.025}
    config["regressions_first_commits"] = {r"losses\.TD3": "v1"}
    (project.root / "asv.conf.json").write_text(json.dumps(config))
    project.variables |= {"TORCHRL_REPO": str(repo.path), "TORCHRL_BENCH_RESULTS": "results"}
    (project.root / "html" / ".git").mkdir()
    project.bench("publish", GITHUB_SERVER_URL="https://github.com", GITHUB_REPOSITORY="Me/bench")
    assert (project.root / "html" / ".git").is_dir()
    return project.root / "html", repo


@pytest.fixture
def visit(published, page, tmp_path):
    """Opens a view of index.html, which must be able to stand alone in a folder."""
    shutil.copy(published[0] / "index.html", tmp_path)

    def open_view(view):
        page.goto("about:blank")
        page.goto(f"{(tmp_path / 'index.html').as_uri()}#/{view}")

    return open_view


def texts(page, selector):
    return [text.replace("\u00a0", " ") for text in page.locator(selector).all_text_contents()]


def test_the_first_screen_says_what_is_slower_now_the_largest_harm_first(visit, page, published):
    visit("")
    assert texts(page, "#open .name") == [*FAILING, ELSEWHERE, STILL, CREEPING, LEAK]
    first, second, *_ = texts(page, ".finding.slower summary")
    assert first.startswith("4.00 times as slow new") and "DQN.forward at torchrl/a.py" in second
    page.select_option("[name=by]", "newest")
    assert texts(page, "#open .name") == [*FAILING, ELSEWHERE, LEAK, CREEPING, STILL]
    page.locator(".finding summary").last.click()
    broken, *_, leak, creeping, still = texts(page, "#open .change")
    assert "fails" in broken and "gradually since v0" in creeping
    assert leak.startswith(f"more memory{LEAK}") and "no leak → 1.4 kB" in leak
    for part in (
        f"slower {TIMES}2.00",
        "1 ms → 2 ms on one",
        f"{TIMES}1.50 on two",
        "Grew: DQN.forward",
    ):
        assert part in still
    link = page.locator("#open").get_by_role("link", name="v1")
    assert link.get_attribute("href").endswith(f"pytorch/rl/commit/{published[1].commit('v1')}")
    assert link.get_attribute("title") == SUBJECT and page.locator("img").count() == 0
    # One outlier does not colour a family in which the others got faster.
    cell = page.get_by_title("envs, v0 → v1")
    assert cell.text_content() == "\u221210%▲1 ▼6" and "--faster" in cell.get_attribute("style")
    # A gradual step lies in no one column, and Compare would not list it.
    assert page.get_by_title("specs, v1 → v2").text_content() == "+4%"
    assert page.get_by_title("specs, v0 → v3").text_content() == "+12%▲1"

    visit("regressions")
    assert texts(page, "#open .name") == [ELSEWHERE, STILL, CREEPING, LEAK]
    page.select_option("[name=by]", "newest")
    assert texts(page, "#open .name") == [ELSEWHERE, LEAK, CREEPING, STILL]
    assert texts(page, "#undone .name") == [RECOVERED, FAMILY[0], UNDONE]
    (accepted,) = texts(page, "#accepted .change")
    assert ACCEPTED in accepted and "Accepted: Left out by regressions_first_commits" in accepted

    page.select_option("[name=series]", "one, raw")
    assert texts(page, "#open .name") == [NOISY] and "raw" in page.text_content("#notices")


def test_cases_that_began_to_fail_together_are_one_finding(visit, page):
    visit("")
    assert page.text_content("#summary").endswith("3 cases fail.")
    assert texts(page, ".finding.failed summary") == [
        "fails newlosses.A2C (forward, backward)since v3 · 2 cases",
        f"fails {NEVER}in every measured version",
    ]
    visit("?q=a2c+backward")
    assert texts(page, ".finding summary") == [f"fails new{BROKEN_TOO}since v3"]
    visit("compare?q=cql")
    assert texts(page, ".change p") == ["failed on one · in every measured version"]
    visit(f"case?name={quote(BROKEN)}")
    assert "It last worked in v2 on one." in page.text_content(".step.failed")
    assert page.text_content(".command").startswith(f'torchrl-bench gate v2 v3 -b "{BROKEN}"')
    assert texts(page, "circle.failed") == ["v3: failed"]
    link = page.locator(".step.failed").get_by_role("link", name="v2")
    assert link.get_attribute("href") == "https://github.com/pytorch/rl/pull/12"
    visit(f"case?name={quote(NEVER)}")
    assert "No measured version works" in page.text_content(".step.failed")
    assert page.locator(".command").count() == 0


def test_the_first_screen_of_a_phone_says_what_an_upgrade_brings_and_what_to_fix(visit, page):
    page.set_viewport_size({"width": 360, "height": 640})
    visit("")
    counts = "2 newly failing, 1 slower, 1 faster, 1 with more memory"
    assert page.text_content("#upgrade") == f"Upgrading from v2: {counts}."
    third = page.locator(".finding").nth(2).bounding_box()
    assert third["y"] + third["height"] < 640 and page.is_hidden("[name=q]")
    page.get_by_role("button", name="Filters").press("Enter")
    page.keyboard.press("Tab")
    assert page.is_visible("[name=q]:focus")
    page.click("#upgrade a")
    page.wait_for_selector("h1:text('Compare v2 with v3')")


def test_an_upgrade_says_how_many_of_its_rises_the_list_lacks(published, page, tmp_path):
    text = (published[0] / "index.html").read_text()
    (tmp_path / "index.html").write_text(re.sub(r'"open": ?true', '"open":false', text))
    page.goto((tmp_path / "index.html").as_uri())
    assert "The list below leaves out 2, as accepted" in page.text_content("#upgrade")


def test_back_and_reloading_keep_what_was_unfolded_the_focus_and_the_place(visit, page):
    page.set_viewport_size({"width": 360, "height": 400})
    visit("")
    page.locator(".finding summary").last.press("Enter")
    link = page.get_by_role("link", name=LEAK)
    link.focus()
    place = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    page.wait_for_selector("#steps")
    for come_back in page.go_back, page.reload:
        come_back()
        page.wait_for_selector(".finding[open] a.name:focus")
        assert texts(page, ".finding[open] .name") == [LEAK]
        assert page.evaluate("scrollY") == place > 0


def test_the_list_tells_an_undone_step_and_a_carried_figure(visit, page):
    visit("summarylist?q=envs.StepMDP, peak")
    rows = dict(zip(texts(page, "#list .name"), page.locator("#list tbody tr").all(), strict=True))
    assert rows[PEAK].text_content().endswith("v3 on one · carried over")
    assert rows[FAMILY[1]].get_attribute("class") == "faster"
    visit("summarylist?q=" + quote(UNDONE))
    assert texts(page, "#list td")[-1] == f"slower {TIMES}1.07 in v1, undone in v3"
    assert page.get_attribute("#list tbody tr", "class") == ""


def test_a_case_gives_its_exact_threshold_and_explains_memory_in_bytes(visit, page):
    visit(f"case?name={quote(RECOVERED)}")
    assert f"A change counts beyond {TIMES}1.025." in texts(page, "dd")
    assert texts(page, "dd code") == ["backward", "SACLoss"]
    assert texts(page, ".carried") == ["v1: 1 ms, carried over"]
    visit(f"case?name={quote(LEAK)}")
    assert texts(page, "circle")[:2] == ["v0: 0 B, no leak", "v1: 12 B, no leak"]
    heights = [float(circle.get_attribute("cy")) for circle in page.locator("circle").all()]
    assert heights[0] > heights[1] > float(page.get_attribute(".floor", "y")) > heights[3]
    (cause,) = texts(page, ".causes li")
    assert cause.startswith("cat +9 B, calls 1 → 3")


def test_the_feed_is_dated_by_commit_and_links_to_the_public_site(published, visit, page):
    site, repo = published
    feed, home = (
        ElementTree.parse(site / "regressions.xml"),
        "https://me.github.io/bench/index.html",
    )
    assert feed.find("{*}link").get("href") == home
    first = feed.find("{*}entry")
    assert first.findtext("{*}content").startswith("losses.IQL.time_eager(")
    assert ": 4.00 times as slow, v2 → v3<br>" in first.findtext("{*}content")
    date = repo.git(
        "log", "-1", "--date=format-local:%FT%TZ", "--format=%cd", "v3", env={"TZ": "UTC"}
    )
    assert first.findtext("{*}updated") == date
    address, _, view = first.find("{*}link").get("href").partition("#/")
    visit(view)
    assert address == home and page.text_content("h1") == ELSEWHERE


def test_a_comparison_survives_sharing_and_going_back(visit, page):
    visit("compare")
    page.select_option("[name=from]", "v0")
    page.fill("[name=uses]", "dqnloss, Collector Nothing")
    expected = "Time: 1 slower. Memory: 1 with more memory."
    assert page.text_content("#summary") == expected
    assert "a class named Nothing" in page.text_content("#notices")
    page.select_option("[name=to]", "v1")
    assert page.text_content("#summary") == "Time: 1 slower. Memory: 1 about the same."
    page.go_back()
    page.wait_for_selector("h1:text('with v3')")
    for _ in range(2):
        assert page.text_content("#summary") == expected and page.input_value("[name=to]") == "v3"
        page.reload()
    visit("compare?from=v0&to=v1&q=peak")
    assert texts(page, "#memory .change p") == ["under 1 MB on one"]
    visit("compare?from=v0&to=v1&q=replay")
    assert page.text_content("#summary") == "Time: 1 too noisy to tell."
    visit("compare?from=v9&q=nothing")
    assert "v9 has no results" in page.text_content("#notices")
    assert page.text_content("#summary") == "No measured case matches."


def test_a_patch_release_lacks_the_steps_of_main_since_its_fork(visit, page):
    visit("compare")
    script = (paths.PACKAGE / "site/www/data.js").read_text()
    page.evaluate(f"window.stepsWithin = (() => {{ {script}; return stepsWithin; }})(); null")
    gained = """(forkedAt) => {
        const {commits} = JSON.parse(document.getElementById("data").textContent);
        const at = (place) => ({...commits[place], place});
        const patch = {place: 2, onMain: false, fork: commits[forkedAt].fork};
        const series = {stepsByCase: new Map([["it", [{to: at(1)}]]])};
        return stepsWithin({series, case: "it", from: patch, to: at(3)}).length > 0;
    }"""
    assert [page.evaluate(gained, fork) for fork in (0, 1)] == [True, False]


def test_each_case_is_shown_from_the_machine_that_has_its_figures(visit, page):
    for start, expected in ("v1", "1 ms → 4 ms on three"), ("0", "not measured → 4 ms on three"):
        visit(f"compare?from={start}&uses=IQLLoss")
        assert texts(page, "#time .change p")[0].startswith(expected)
    visit("summarylist?q=ddpg")
    assert texts(page, "#list td")[:2] == ["1.2 ms", "v3 on three"]
    page.get_by_role("link", name=TOLERATED).click()
    page.wait_for_selector(f"dd:text('beyond {TIMES}1.3.')")


def test_the_filter_knows_classes_descriptions_and_commas(visit, page):
    for words, found in (
        ("collectors leak", [LEAK]),
        ("DQNLoss", [STILL]),
        ("dqn, iql", [STILL, ELSEWHERE]),
    ):
        visit(f"summarylist?q={quote(words)}")
        assert texts(page, "#list .name") == found
    visit("compare?from=v0")
    for view in "summarylist", "compare":
        page.click(f"nav [data-view={view}]")
        page.wait_for_selector(f"nav [data-view={view}][aria-current]")
    assert page.input_value("[name=from]") == "v0"


def test_a_case_is_drawn_against_its_numeric_parameter_for_two_versions(visit, page):
    visit("compare?from=v0&to=v2&q=WithCritic")
    assert "tensordict 0.1 → 0.2" in page.text_content("#dependencies")
    page.get_by_role("link", name=LARGE).click()
    page.wait_for_selector("h3:text('Against observations')")
    assert texts(page, ".curve tbody tr") == [
        "81 ms1 msabout the same",
        f"4,0968 ms4 msfaster {TIMES}0.50",
    ]
    page.locator("#curves [name=from]").press("ArrowUp")
    page.reload()
    assert texts(page, "#curves .from circle")[1] == "v1, observations = 4096: 4 ms"
    visit("case")
    assert page.text_content("#summary") == "The address names no case."


def test_a_bar_chart_draws_every_series_and_names_the_releases(published, page):
    with serving_site(published[0]) as url:
        page.goto(f"{url}/graphs.html#{CASES[FAMILY[0]].benchmark}")
        page.wait_for_selector(".legendLabel")
        page.locator(".panel", has_text="x-axis").locator("button").last.click()
        page.wait_for_function("$('#main-graph').data('plot').getData()[0].bars.show")
        first_bars = "$('#main-graph').data('plot').getData().map((s) => s.datapoints.points[0])"
        places = page.evaluate(first_bars)
        assert len(set(places)) == len(places) > 1 and all(abs(x) < 2 for x in places)
        commits = page.locator(".panel", has=page.locator(".panel-heading:text-is('commit')"))
        names = [text.split()[0] for text in commits.locator("button").all_text_contents()]
        assert names == ["last", "v3", "v2", "v1", "v0"]
        page.reload()
        commits.get_by_role("button", name="v0").wait_for()
        assert commits.locator("button").count() == len(names)
        commits.get_by_role("button", name="v0").click()
        page.wait_for_selector(".legendLabel:has-text('commit-v0')")


def test_the_grid_of_graphs_can_be_filtered(published, page):
    with serving_site(published[0]) as url:
        page.goto(f"{url}/graphs.html")
        page.wait_for_selector(".benchmark-plot canvas")
        for words, count in {
            "losses dqn": 1,
            "DQNLoss": 1,
            "leak": 1,
            "dqn, iql": 2,
            "no-such": 0,
        }.items():
            page.fill("#grid-filter", words)
            assert page.locator(".benchmark-container:visible").count() == count
        assert "No measured benchmark" in page.text_content("#no-match")
        page.fill("#grid-filter", "collector leak")
        page.reload()
        page.wait_for_function("$('.benchmark-container:visible').length == 1")
        assert page.input_value("#grid-filter") == "collector leak"


def test_a_case_explains_itself_and_its_steps(visit, page):
    visit("summarylist")
    assert sorted(texts(page, "#list .name")) == sorted([*FIGURES, ELSEWHERE])
    page.get_by_role("link", name=STILL).click()
    page.wait_for_selector("#steps")
    text = texts(page, "main")[0]
    for part in (
        "device = 'cpu'",
        "class DQN(",
        "The loss of one batch",
        "Chip one",
        "Chip two",
        "2 ms in v3, on one",
    ):
        assert part in text
    assert texts(page, ".causes li")[1].startswith("DQN.forward +200 µs, calls 1 → 3 torchrl/a.py")
    arguments = f'v0 v1 -b "{STILL}" --repo https://github.com/pytorch/rl'
    assert texts(page, ".command") == [f"torchrl-bench {v} {arguments}" for v in ("gate", "bisect")]
    visit(f"case?name={quote(OUTDATED)}")
    assert "workload has changed" in page.text_content("#summary")


def test_asv_s_graphs_show_paired_figures_and_only_useful_filters(published, page):
    def lines():
        page.wait_for_selector("#legend .legendLabel")
        data = page.evaluate("$('#main-graph').data('plot').getData().map((line) => line.data)")
        return sorted(line[-1][1] for line in data)

    site, repo = published
    index = json.loads((site / "index.json").read_text())
    assert index["benchmarks"].keys() == {
        CASES[name].benchmark for name in {*FIGURES, ELSEWHERE} - {NEVER}
    }
    with serving_site(site) as url:
        # An address from before the graphs had a page of their own.
        page.goto(f"{url}/index.html#{CASES[STILL].benchmark}")
        page.wait_for_function("document.querySelectorAll('.legendLabel').length == 2")
        assert lines() == pytest.approx([0.002, 0.003]) and "raw" not in page.text_content("#about")
        assert not {"ram", "cpu"} & set(texts(page, ".panel-heading"))
        assert page.get_by_role("button", name="cuda").count() == 0
        page.get_by_role("button", name="raw").press("Enter")
        page.wait_for_function("document.querySelectorAll('.legendLabel').length == 3")
        assert "raw figures" in page.text_content("#about")
        page.wait_for_selector("button:text-is('raw')[aria-pressed=true]:focus")
        page.evaluate("() => { window.open = (address) => { window.opened = address; }; }")
        point = {"datapoint": [index["tags"]["v1"], 1]}
        page.evaluate("point => { $('#main-graph').trigger('plotclick', [{}, point]); }", point)
        assert page.evaluate("opened").endswith(f"pytorch/rl/commit/{repo.commit('v1')}")


def test_the_keyboard_reaches_the_filters_at_once_and_follows_links(visit, page):
    visit("")
    for _ in range(6):
        page.keyboard.press("Tab")
    page.keyboard.type("dqn")
    assert texts(page, "#open .name") == [STILL]
    page.locator(".finding summary").press("Enter")
    page.get_by_role("link", name=STILL).press("Enter")
    page.wait_for_selector("h1.name:focus")


def test_every_page_is_accessible_and_fits_the_screen(published, page):
    views = {
        "#/": "#heat",
        "#/compare": "#time",
        "#/regressions": "#undone",
        "#/summarylist": "#list",
        f"#/case?name={quote(STILL)}": "#steps",
        f"#/case?name={quote(BROKEN)}": ".step.failed",
        "graphs.html": ".benchmark-plot canvas",
        f"graphs.html#{CASES[STILL].benchmark}": ".legendLabel",
        f"#/case?name={quote(LARGE)}": "#curves svg",
        "graphs.html#/?q=dqn": ".benchmark-plot canvas:visible",
    }
    with serving_site(published[0]) as url:
        for number, (address, ready) in enumerate(views.items()):
            page.emulate_media(color_scheme="dark" if number % 2 else "light")
            page.set_viewport_size({"width": 360, "height": 700})
            page.goto(f"{url}/{address}")
            page.wait_for_selector(ready)
            found = Axe().run(page)
            assert not found.violations_count, found.generate_report()
            for width in 360, 1024:
                page.set_viewport_size({"width": width, "height": 700})
                page.wait_for_function(f"document.documentElement.scrollWidth <= {width}")
