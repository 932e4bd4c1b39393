"""What the gate answers from git alone."""

import json

import pytest
from conftest import Checkout

from torchrl_bench import cli
from torchrl_bench.base import store
from torchrl_bench.base.errors import BenchError
from torchrl_bench.environments import managed
from torchrl_bench.history import ranges


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("v0.14.1", ("v0.14.1", None, False)),
        ("v0.14.1..0.15.0", ("v0.14.1", "0.15.0", False)),
        ("main...topic", ("main", "topic", True)),
        ("main...", ("main", None, True)),
        ("..topic", ("HEAD", "topic", False)),
        ("topic^!", ("topic^", "topic", False)),
        ("main^{/a..b}..topic", ("main^{/a..b}", "topic", False)),
        (":/Wait...", (":/Wait...", None, False)),
    ],
)
def test_both_commits_in_one_word(text, ends):
    assert ranges.ends(text, None) == ends


def test_identical_commits_pass_with_no_install_and_no_lock(tmp_path, monkeypatch, capfd):
    def install(_):
        raise BenchError("It began to install")

    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(managed.Recipe, "ensure", install)
    monkeypatch.setattr(store, "measuring", lambda: pytest.fail("It took the lock"))
    repo = Checkout(tmp_path / "rl")
    repo.write("torchrl/__init__.py", "")
    repo.start(["torch", "tensordict>=0.15"])
    options = "--repo", str(repo.path), "--profile", "quick"

    def gate(*arguments):
        return cli.main(["gate", *arguments, *options])

    repo.append("pyproject.toml", "[tool.ruff]\n")
    repo.save("Lint")
    for index in 1, 2:
        assert gate("HEAD^!", f"--shard={index}/2", f"--report={tmp_path}/parts/{index}") == 0
    assert cli.main(["merge", str(tmp_path / "parts"), f"--report={tmp_path}/parts/1"]) == 2
    assert cli.main(["merge", str(tmp_path / "parts"), f"--report={tmp_path}/merged"]) == 0
    assert gate("HEAD^..HEAD", f"--report={tmp_path}/whole") == 0
    merged, whole = (
        json.loads((tmp_path / name / "report.json").read_text()) for name in ("merged", "whole")
    )
    assert merged["identical"] and whole["identical"]
    assert len(merged["cases"]) == len(whole["cases"]) > 0

    event, output = tmp_path / "event.json", tmp_path / "output"
    event.write_text(json.dumps({"before": repo.commit("HEAD^"), "after": repo.commit("HEAD")}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event))
    monkeypatch.setenv("GITHUB_OUTPUT", str(output))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    assert cli.main([*options, "github", "gate", str(tmp_path / "report")]) == 0
    assert output.read_text() == "compared=false\n"

    for file, text in [
        ("torchrl/__init__.py", "import os\n"),
        ("setup.py", "# flags\n"),
        ("pyproject.toml", '[project]\ndependencies = ["torch", "tensordict>=0.15", "numpy"]\n'),
        ("pyproject.toml", '[project]\ndependencies = ["torch", "tensordict>=0.14"]\n'),
    ]:
        repo.write(file, text)
        capfd.readouterr()
        assert gate("HEAD", "--uncommitted") == 2
        assert "It began to install" in "".join(capfd.readouterr())
        repo.git("clean", "--force")
        repo.git("checkout", ".")


@pytest.mark.parametrize("blank", [["pr", "--accept", ""], [""], ["-b", " "], ["--budget", ""]])
def test_an_unset_shell_variable_passes_nothing(blank, capfd):
    assert cli.main(["gate", "main", *blank]) == 2 and "is empty" in capfd.readouterr().err
