"""Plain asv on real releases, from the project's root."""

import json
import shutil

import pytest
from conftest import STEP_MDP, Project, figures, serving_site

from torchrl_bench.base import paths
from torchrl_bench.process import launcher
from torchrl_bench.suite import catalog

DQN = "losses.DQN.time_eager"

PRIORITIZED = "replay.Sample.time_sample('tensor', 'prioritized', 'cpu')"

PEAKMEM = "replay.Sample.peakmem_sample"


@pytest.fixture(scope="module")
def measured_once(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("measured"))
    selection = ("-b", r"losses\.DQN\.time_eager", "-b", PEAKMEM, "-b", PRIORITIZED, "-b", STEP_MDP)
    project.asv("run", "v0.14.0..v0.15.0", *selection, "--quick")
    return project


@pytest.fixture
def measured(measured_once, project):
    shutil.copytree(measured_once.root / "results", project.root / "results")
    return project


def test_run_stores_figures_and_the_versions_loaded(measured, release_repo, shared_torch):
    for tag, tensordict in ("0.14.1", "0.14.3"), ("0.15.0", "0.15.7"):
        result = measured.result(release_repo.commit(tag))
        on_cpu = {name: value for name, value in figures(result).items() if "cuda" not in name}
        assert len(on_cpu) == 5 and all(value > 0 for value in on_cpu.values())
        loaded = result["requirements"]
        assert (loaded["torchrl"], loaded["tensordict"]) == (tag, tensordict)
        assert loaded["torch"] == shared_torch.runtime.torch["version"] and loaded["mujoco"]
        assert "tensordict" not in result["params"], "it would cut each graph at every release"
        assert result["params"]["figures"] == "derived from paired ratios"


def test_the_published_site_draws_a_graph(measured, page):
    site = measured.root / "html"
    (site / "CNAME").write_text("bench.example.org")
    (site / ".gitkeep").touch()
    measured.asv("publish")
    assert (site / "CNAME").exists() and (site / ".gitkeep").exists()
    with serving_site(site) as url:
        page.goto(f"{url}/#{DQN}")
        page.wait_for_selector("#main-graph canvas")
        plotted = page.evaluate("$('#main-graph canvas').parent().data('plot').getData()")
    lines = [[y for _, y in line["data"] if y] for line in plotted]
    assert sum(len(line) == 2 for line in lines) >= 2


def test_the_committed_results_are_current_and_publish(project):
    shutil.copytree(paths.PROJECT / "results", project.root / "results")
    listed = json.loads((project.root / "results" / "benchmarks.json").read_text())
    for benchmark in catalog.as_asv_discovers(paths.SUITE):
        stored = listed.get(benchmark["name"], benchmark)
        assert stored["param_names"] == benchmark["param_names"], "a changed axis cuts history"
    project.asv("publish")
    index = json.loads((project.root / "html" / "index.json").read_text())
    assert len(index["tags"]) >= 11 and "shared-2core" in index["machines"]
    assert DQN in project.asv("compare", "v0.11.0", "v0.15.0")


def test_the_listing_agrees_with_asv_s_own_discovery(build_release, tmp_path):
    with launcher.launch(build_release("v0.15.0"), paths.SUITE) as side:
        side.template.call_named(
            "asv_runner.discovery._discover", [str(paths.SUITE), str(tmp_path / "f")]
        )
    used = {case.benchmark for case in catalog.load(paths.SUITE)}
    found = [entry for entry in json.loads((tmp_path / "f").read_text()) if entry["name"] in used]
    ours = catalog.as_asv_discovers(paths.SUITE)
    assert found == [{k: v for k, v in entry.items() if k != "throughput"} for entry in ours]
