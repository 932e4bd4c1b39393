"""The release history, and repositories that users bring."""

import dataclasses
import json

import pytest
import tomli

from torchrl_bench.base import paths, pins
from torchrl_bench.base.errors import BenchError
from torchrl_bench.repo import releases, source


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


def test_a_wheel_with_another_checksum_is_refused():
    forged = dataclasses.replace(pins.RELEASES[0], sha256="0" * 64)
    with pytest.raises(BenchError, match="sha256"):
        releases.wheel(forged)
    assert not paths.cache("wheels", "0" * 16).exists()


def test_a_url_is_mirrored_fetched_and_usable_offline(checkout, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    url = checkout.path.as_uri()
    source.open_history(url)
    newer = checkout.save("Later")
    assert source.open_history(url).repository.commit("main") == newer
    checkout.path.rename(tmp_path / "gone")
    assert source.open_history(url).repository.commit("main") == newer
    assert "Could not fetch" in caplog.text and source.open_history(url).stale


def test_histories_are_named_by_location():
    def name(location):
        return source.History(None, location).name

    assert name("https://example.org/a/rl.git") == name("https://example.org/a/rl/")
    assert name("https://example.org/a/rl") != name("https://example.org/b/rl")


def test_a_folder_inside_a_repository_is_no_repository(checkout):
    with pytest.raises(BenchError, match="not the top folder"):
        source.open_history(str(checkout.path / "torchrl"))


def test_export_ignores_attribute_filters(checkout, tmp_path):
    checkout.write("torchrl/.gitattributes", "*.py export-ignore eol=crlf\n")
    checkout.write("torchrl/née.py", "x = 1\n")
    checkout.export(f"{checkout.save('Filters')}:torchrl", tmp_path / "out")
    assert (tmp_path / "out" / "née.py").read_bytes() == b"x = 1\n"


def test_a_snapshot_holds_uncommitted_work_and_changes_nothing(checkout):
    checkout.write("torchrl/new.py", "x = 1\n")
    checkout.write("version.txt", "0.16.0\n")
    (checkout.path / "torchrl" / "_extension.py").unlink()
    status = checkout.git("status", "--porcelain")
    changed = checkout.git("diff", "--name-only", "HEAD", checkout.snapshot()).split()
    assert changed == ["torchrl/_extension.py", "torchrl/new.py", "version.txt"]
    assert checkout.git("status", "--porcelain") == status
