"""The overview in a browser that has no network, on made-up results whose changes are known."""

import functools
import http.server
import json
import os
import shutil

import pytest
from conftest import Checkout, Project, serving

from torchrl_bench.base import paths, settings
from torchrl_bench.history.result_file import Point
from torchrl_bench.history.stored import Series
from torchrl_bench.project import Project as BenchProject
from torchrl_bench.suite import catalog

CASES = {case.name: case for case in catalog.load(paths.SUITE)}
STILL = "losses.DQN.time_eager('forward', 'cpu')"
RECOVERED = "losses.SAC.time_eager('backward', 'cpu')"
NOISY = "replay.Sample.time_sample('tensor', 'random', 'cpu')"
REWRITTEN = "programs.Training.time_iteration('ppo', 'cpu')"
CREEPING = "specs.Operation.time_spec('composite', 'rand', 'cpu')"
TIMES = {
    STILL: (1, 2, 2, 2),
    RECOVERED: (1, 1, 1.5, 1),
    NOISY: (1, 1.2, 1, 1),
    REWRITTEN: (1, 9, 9, 9),
    CREEPING: (1, 1.04, 1.08, 1.12),
}
SUBJECT = "</script><img src=x onerror=fail()> & more"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    project, repo = Project.create(folder), Checkout(folder / "rl")
    repo.write("version.txt", "1")
    repo.git("init", "--initial-branch=main")
    repo.git("remote", "add", "origin", "https://github.com/pytorch/rl.git")
    params = {"machine": "m", "python": "3.11", "torch": "2.13.0"}
    series = Series(project.root / "results" / "m", "env", params)
    for index in range(4):
        commit = repo.save(SUBJECT)
        repo.git("tag", f"v{index}")
        file = series.file(commit, repo.date(commit) + index)
        file.versions = {"tensordict": "0.2" if index >= 2 else "0.1"}
        for name, times in TIMES.items():
            margin = 1.3 if name == NOISY else 1.01
            point = Point(1, 1 / margin, margin, 6).scaled(times[index] / 1000)
            file.set(CASES[name], point)
        if index == 0:
            file.rows[CASES[REWRITTEN].benchmark].version = "0"
        series.save(file)
    (series.folder / "machine.json").write_text(json.dumps({"machine": "m", "version": 1}))
    BenchProject.open(settings.current()).list_benchmarks(project.root / "results")
    project.variables |= {"TORCHRL_REPO": str(repo.path), "TORCHRL_BENCH_RESULTS": "results"}
    (project.root / "html" / ".git").mkdir()
    project.bench("publish")
    assert (project.root / "html" / ".git").is_dir()
    return project.root / "html", repo


@pytest.fixture
def overview(published, page, tmp_path):
    """Alone in a folder, as it must be able to stand."""
    shutil.copy(published[0] / "overview.html", tmp_path)
    page.goto((tmp_path / "overview.html").as_uri())
    return page


def test_the_first_screen_says_what_got_slower_when_and_whether_it_still_is(overview, published):
    rows = overview.locator("#slower .change")
    first, second, third = rows.all_text_contents()
    assert CREEPING in third and "v0 → v3 · gradually" in third
    assert all(
        part in first for part in (STILL, "▲ \u00d72.00", "1.97 to 2.03", "v0 → v1", "still slower")
    )
    assert all(part in second for part in (RECOVERED, "recovered by v3", "tensordict 0.1 → 0.2"))
    link = rows.first.get_by_role("link", name="v1")
    assert link.get_attribute("href").endswith(f"pytorch/rl/commit/{published[1].commit('v1')}")
    assert link.get_attribute("title") == SUBJECT and overview.locator("img").count() == 0
    assert "the workload of 1 case changed" in overview.text_content("#marks")
    for part in "#slower", "#heat":
        box = overview.locator(part).bounding_box()
        assert box["y"] + box["height"] < overview.viewport_size["height"]


def test_any_two_versions_can_be_compared(overview):
    overview.select_option("#from", label="v1")
    overview.select_option("#to", label="v2")
    assert "1 slower, 1 undecided, 3 estimated within 5%" in overview.text_content("#verdict")
    overview.get_by_title("losses, v0 to v1").click()
    assert overview.text_content("#verdict") == "v1 against v0: 1 slower, 1 estimated within 5%."
    assert "1 ms → 2 ms" in overview.text_content("#comparison")


def test_it_fits_a_phone(overview):
    overview.set_viewport_size({"width": 360, "height": 700})
    assert overview.evaluate("document.documentElement.scrollWidth") <= 360


def test_asv_s_navigation_leads_to_it_and_it_leads_to_the_graph(published, page):
    site = published[0]
    if not (site / "lib").exists() and not (os.environ.get("CI") and shutil.which("npm")):
        pytest.skip("without npm, the pages need the network")
    with serving(functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)) as url:
        page.goto(url)
        page.get_by_role("link", name="Overview").click()
        page.locator("#slower").get_by_role("link", name=STILL).click()
        page.wait_for_selector("#main-graph canvas")
        (line,) = page.evaluate("$('#main-graph canvas').parent().data('plot').getData()")
    assert [y for _, y in line["data"]] == pytest.approx([0.001, 0.002, 0.002, 0.002])
