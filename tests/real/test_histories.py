"""The history that is made from the real releases."""

import json

import tomli

from torchrl_bench.base import paths, pins


def test_the_release_history_has_the_same_hashes_everywhere(project, release_repo):
    assert project.bench("releases").splitlines()[-1] == str(release_repo.path)
    assert release_repo.commit("0.15.0") == "cf973461554729ff918562caa5b09f93340c7ff6"
    commits = release_repo.git("rev-list", "--reverse", "main").split()
    assert commits == [release_repo.commit(f"v{release.version}") for release in pins.RELEASES]
    for file in (paths.PROJECT / "results").glob("shared-2core/*-*.json"):
        assert json.loads(file.read_text())["commit_hash"] in commits


def test_a_release_commit_holds_its_sources_dependencies_and_date(release_repo):
    files = release_repo.git("ls-tree", "-r", "--name-only", "v0.11.0").splitlines()
    assert "torchrl/csrc/pybind.cpp" in files and not any(f.endswith(".so") for f in files)
    assert {file.split("/")[0] for file in files} == {"torchrl", "pyproject.toml"}
    project = tomli.loads(release_repo.read("v0.11.0", "pyproject.toml"))["project"]
    assert "tensordict<0.12.0,>=0.11.0" in project["dependencies"]
    assert release_repo.git("log", "-1", "--format=%as", "v0.11.0") == "2026-01-27"
