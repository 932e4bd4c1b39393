"""Faults in pins.toml and asv.conf.json, and the cache's locks."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from asv.config import Config
from fake_packages import Clone

from torchrl_bench import cli
from torchrl_bench.base import paths, pins, settings, store, usage
from torchrl_bench.base.errors import BenchError
from torchrl_bench.environments import managed
from torchrl_bench.history import conditions
from torchrl_bench.project import Project, config, config_checks


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ('"0.10.0", "0.11.0"', '"0.10.0" "0.11.0"', "line"),
        ('"0.10.0", "0.11.0"', '"0.10.0,0.11.0"', "packages.tensordict.0"),
        ("2025-09-16T13:48:19Z, ", "", "releases.0"),
        ('"torchrl-0.10.1-cp311-', '"torchrl-0.10.1-', "releases.1"),
        ('tensordict = "0.13.0"', 'tensordict = "new"', "overrides.0"),
        ("[[overrides]]", "[[overides]]", "overides"),
    ],
)
def test_a_fault_in_the_pins_is_an_error_that_names_the_place(
    tmp_path, monkeypatch, capfd, old, new, place
):
    file = tmp_path / "pins.toml"
    file.write_text(pins.FILE.read_text().replace(old, new))
    monkeypatch.setattr(pins, "FILE", file)
    pins.load.cache_clear()
    assert cli.main(["list"]) == 2
    error = capfd.readouterr().err
    assert str(file) in error and place in error and "Traceback" not in error


def test_a_broken_install_exits_2(tmp_path):
    (tmp_path / "asv.py").write_text("raise ImportError('half installed')")
    done = subprocess.run(
        [sys.executable, "-m", "torchrl_bench", "gate", "main"],
        env=os.environ | {"PYTHONPATH": f"{tmp_path}:{paths.PACKAGE.parent}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "half installed" in done.stderr


def test_a_series_continues_on_another_driver_or_shell_but_not_on_another_gpu():
    stored = {"python": "3.11.7", "driver": "570", "$CUDA_VISIBLE_DEVICES": "0", "gpu": "H100"}
    conditions.check_versions({"torch": "2.13.0"}, stored, "a file from before these keys")
    conditions.check_versions(stored, dict.fromkeys(stored, "other") | {"gpu": "H100"}, "file")
    with pytest.raises(BenchError, match="measured with gpu H100"):
        conditions.check_versions(stored, {"gpu": "A100"}, "file")


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(**changes):
        content = json.loads(paths.CONFIG.read_text()) | changes
        (tmp_path / "asv.conf.json").write_text(json.dumps(content))

    return write


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"benchmark_dir": "benchmark"}, "has no __init__.py"),
        ({"plugins": [".torchrl-bench.plugin"]}, "no plugin '.torchrl-bench.plugin'"),
        ({"plugins": [".torchrl_bench.plugins"]}, "Write '.torchrl_bench.plugin'"),
        ({"branches": "main"}, "'branches' must be a list"),
        ({"results_dir": None}, "'results_dir' must be a string"),
        ({"matrix": {"env": {"OMP_NUM_THREADS": [2]}}}, "OMP_NUM_THREADS is a number"),
        ({"matrix": {"env": {"A=1": ["2"]}}}, "cannot be the name of a variable"),
        ({"matrix": {"req": {"torchrl": ["0.15.0"]}}}, "'torchrl' is what is measured"),
        ({"matrix": {"req": {"pip+TensorDict": ["0.15.0"]}}}, "write 'tensordict' in place"),
        ({"matrix": {"req": {"tensordict": []}}}, "'tensordict' needs a version"),
        ({"exclude": [{"pyton": "3.11"}]}, "'pyton' is not a part of 'exclude'.*python"),
        ({"exclude": [{"req": {"torch": "2.(1"}}]}, "is no regular expression"),
        ({"include": [{"req": {"torch": "2.13.0"}}]}, 'needs a "python"'),
        ({"include": [{"python": "3.11", "req": {"torch": ["2"]}}]}, "must be one string"),
        ({"plugins": [".torchrl_bench.plugin", "mine"]}, "no plugin 'mine'"),
        ({"plugins": [".torchrl_bench.plugin", ".mine"]}, "no plugin '.mine'"),
        ({"default_benchmark_timeout": "5m"}, "must be a number of seconds"),
        ({"regressions_thresholds": {".*": "5%"}}, "such as 0.1 for 10%"),
        *(({key: 3}, f"'{key}' is not supported") for key in config_checks.REFUSED),
    ],
)
def test_a_fault_in_the_config_is_named(configure, changes, message):
    configure(**changes)
    with pytest.raises(BenchError, match=f"asv.conf.json: .*{message}"):
        config.load()


def test_each_key_of_asv_is_honoured_or_refused_and_its_default_is_accepted(configure):
    defaults = vars(Config())
    assert defaults.keys() <= {*config_checks.HONOURED} ^ {*config_checks.REFUSED}
    configure(**defaults | {"repo": "releases", "plugins": [config.PLUGIN], "dvcs": "git"})
    assert config.load().repo == "releases"


def test_a_jsonc_file_is_the_config_too_and_its_paths_start_at_its_folder(configure, tmp_path):
    configure(repo="../rl", results_dir="figures")
    file = (tmp_path / "asv.conf.json").rename(tmp_path / "asv.conf.jsonc")
    file.write_text("// Mine\n" + file.read_text())
    assert config.find() == file
    configure()
    with pytest.raises(BenchError, match=r"both asv\.conf\.json and asv\.conf\.jsonc"):
        config.find()
    os.chdir("/")
    conf = config.load(file)
    assert (conf.repo, conf.results_dir) == (f"{tmp_path}/../rl", f"{tmp_path}/figures")
    file.write_text(file.read_text().replace('"repo"', '"matrix": {}, "repo"'))
    with pytest.raises(BenchError, match='Duplicate key "matrix"'):
        config.load(file)


def test_a_configured_commit_url_wins_and_a_rule_for_another_branch_is_named(configure, tmp_path):
    (clone := Clone.create(tmp_path / "rl")).save({})
    clone.git("remote", "add", "origin", "https://github.com/me/rl")
    url = "https://github.com/pytorch/rl/commit/"
    configure(repo="rl", show_commit_url=url, regressions_first_commits={".*@stable": None})
    with pytest.raises(BenchError, match="names another branch than main"):
        _ = (project := Project.open(settings.current())).policy
    assert project.conf.show_commit_url == url


def test_an_empty_config_is_refused_and_a_foreign_one_is_mentioned(configure, tmp_path, caplog):
    configure(plugins=[])
    assert config.find() == paths.CONFIG and "the built-in config is used" in caplog.text
    for text in "", "{}\n":
        (tmp_path / "asv.conf.json").write_text(text)
        with pytest.raises(BenchError, match="is empty"):
            config.load()


def test_a_misspelt_branch_is_named(configure, tmp_path):
    clone = Clone.create(tmp_path / "rl")
    clone.save({})
    configure(repo=str(clone.path), branches=["mian"])
    with pytest.raises(BenchError, match=r"names the branch 'mian'.*Did you mean main\?"):
        _ = Project.open(settings.current()).branches


def test_the_configured_environment_type_is_not_ignored(configure):
    def chosen(**overrides):
        return Project.open(replace(settings.current(), **overrides)).environment

    configure(environment_type="conda")
    with pytest.raises(BenchError, match="cannot be installed with conda"):
        chosen()
    configure(environment_type="existing")
    assert chosen().kind == "existing" and chosen()._python == "same"
    assert chosen(python="my/python")._python == "my/python"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["gate", "mian"], "no commit 'mian'"),
        (["gate", "main", "mian"], "no commit 'mian'"),
        (["gate", "main...mian"], "no commit 'mian'"),
        (["gate", "main..main", "main"], "names both commits"),
        (["gate", "main..main", "--uncommitted"], "Leave out HEAD"),
        (["bisect", "main", "mian", "-b", "SAC"], "no commit 'mian'"),
        (["run", "mian..main"], "'mian..main' is not a range"),
        (["run", "ALL", "--since", "mian"], "no commit 'mian'"),
        (["run", "HASHFILE:commits"], "no commit 'mian'"),
    ],
)
def test_a_mistyped_commit_is_noticed_before_torch_is_installed(
    tmp_path, monkeypatch, capfd, command, message
):
    monkeypatch.setattr(managed.Recipe, "ensure", lambda _: pytest.fail("It installed torch"))
    monkeypatch.setattr(store, "measuring", lambda: pytest.fail("It took the lock"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "commits").write_text("main\nmian\n")
    Clone.create(tmp_path / "rl").save({})
    assert cli.main([*command, "--repo", str(tmp_path / "rl")]) == 2
    assert message in "".join(capfd.readouterr())


def test_a_commit_that_a_stale_mirror_lacks_comes_with_that_note(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    Clone.create(tmp_path / "rl").save({})
    command = ["gate", "new", "--repo", (tmp_path / "rl").as_uri(), "--report", str(tmp_path)]
    for stale in False, True:
        assert cli.main(command) == 2
        assert ("could not be fetched" in (tmp_path / "report.json").read_text()) == stale
        shutil.rmtree(tmp_path / "rl", ignore_errors=True)


def test_old_traces_go_with_their_empty_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path))
    for name in "traces/a/old", "traces/b/old", "traces/b/new", "builds/a/old":
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.utime(file, (0, 0) if file.name == "old" else None)
    usage.remove_old_files("traces", 60)
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/**/*")}
    assert left == {"traces/b", "traces/b/new", "builds/a", "builds/a/old"}


def test_the_cache_locks_as_nfs_demands(tmp_path, monkeypatch):
    """NFS turns flock into a POSIX lock, which needs a file that is open in the matching mode."""
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(fcntl, "flock", fcntl.lockf)
    usage.hold("kind", "name")
    (tmp_path / "kind" / "name").mkdir(parents=True)
    (tmp_path / "kind" / "name" / "file").write_text("four")
    assert usage.trim(0) == (4, 0)
