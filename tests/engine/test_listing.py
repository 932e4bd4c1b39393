"""The `list` command."""

import compileall
import json
import sys
from pathlib import Path

import pytest
from conftest import STEP_MDP, Project

from torchrl_bench import cli
from torchrl_bench.base import paths
from torchrl_bench.environments import gpu
from torchrl_bench.project import config
from torchrl_bench.suite import catalog

CASES = catalog.load(paths.SUITE)

NAMES = {case.name for case in CASES}

UPSTREAM = (Path(__file__).parents[1] / "data" / "upstream-ids.txt").read_text().split()
FUNCTIONS = (Path(__file__).parents[1] / "data" / "upstream-functions.txt").read_text().split()


def test_the_listing_replaces_every_upstream_id_and_no_other(tmp_path):
    project = Project.create(tmp_path)
    rows = json.loads(project.bench("list", "--json", TORCHRL_BENCH_PROFILE="quick"))
    assert all(set(row) == {"name", "profiles", "replaces"} for row in rows)
    assert {row["name"] for row in rows} == NAMES
    assert len(UPSTREAM) == 172
    named = {upstream for row in rows for upstream in row["replaces"]}
    assert {name for name in named if "[" in name} == {name for name in UPSTREAM if "[" in name}
    functions = {name.partition("::")[2] for name in FUNCTIONS}
    replaced_functions = {name.partition("[")[0] for name in named}
    assert len(functions) == 96 and replaced_functions <= functions
    assert functions - replaced_functions == {"test_libero", "test_dreamer_v3_async_training"}
    replaced = {row["name"]: row["replaces"] for row in rows}
    assert replaced[STEP_MDP] == ["test_step_mdp_speed[True-False-True-True-False]"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TORCHRL_BENCH_PROFILE": "fast"}, "Choose from quick, gate, full"),
        ({"TORCHRL_BENCH_PROFIL": "full"}, "Did you mean TORCHRL_BENCH_PROFILE?"),
    ],
)
def test_a_misspelt_setting_is_refused(project, variables, message):
    assert message in project.bench("list", expect=2, **variables)
    assert message in project.asv("run", expect=1, **variables)
    assert message in project.asv("continuous", "HEAD", expect=2, **variables)


@pytest.mark.toy_suite
def test_a_terminal_and_a_pipe_get_what_can_run_here(project, monkeypatch, capsys):
    def listed(*options):
        assert cli.main(["list", *options]) == 0
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    monkeypatch.setattr(config, "suite", lambda _: project.root / "benchmarks")
    monkeypatch.setattr(gpu, "cards", list)
    every, piped = listed("--format", "lines"), listed()
    assert len(every) == 11 and "quick losses.DQN.time_eager('forward', 'cuda')" in every
    assert piped == [line for line in every if "cuda" not in line]
    assert listed("-b", "DQN.*cuda") == []
    assert "Left out 2 CUDA cases" in project.bench("list", "-b", "DQN", CUDA_VISIBLE_DEVICES="")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    assert listed("--format", "lines") == every
    assert "losses.DQN 1 2 2 passes: forward, backward" in listed()
    by_name = listed("-b", "DQN")
    assert by_name[:2] == [line for line in piped if "DQN" in line and "cuda" not in line]
    assert "Left out 2 CUDA cases" in by_name[-1]
    monkeypatch.setattr(gpu, "is_visible", lambda: True)
    assert "losses.DQN 2 4 4 passes: forward, backward; device: cpu, cuda" in listed()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: False)
    assert listed() == every


def test_a_plain_asv_class_joins_the_gate(project):
    project.add_benchmarks(
        "import gymnasium, torch\nclass Mine:\n    @torch.no_grad()\n    def time_it(self): pass\n"
    )
    assert project.bench("list", "-b", "Mine").split() == ["gate", "extra.Mine.time_it"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("param_names = ['size']; params = [1]; gate = [{'sise': 1}]", "Did you mean size?"),
        ("param_names = ['size']; params = [1]; quick = [{'size': 2}]", "has size=2"),
        ("params = [torch.float32]", "must be plain"),
    ],
)
def test_a_mistake_in_a_grid_is_refused(project, body, message):
    project.add_benchmarks(f"import torch\nclass Mine:\n    {body}\n    def time_it(s, _): pass\n")
    assert message in project.bench("list", expect=2)


@pytest.mark.toy_suite
@pytest.mark.parametrize("source", ["sizes.py", "sizes.txt", "sizes/"])
def test_a_grid_follows_a_file_outside_the_suite(project, tmp_path, source):
    outside = tmp_path / source
    reader = {
        "sizes.py": f"sys.path.append({str(tmp_path)!r}) or __import__('sizes').SIZE",
        "sizes.txt": f"int(open({str(outside)!r}).read().split()[-1])",
        "sizes/": f"int(max(os.listdir({str(outside)!r})))",
    }[source]
    project.add_benchmarks(
        f"import os, sys\nclass Mine:\n    params = [{reader}]\n    def time_it(s, _): pass\n"
    )
    for size in 1, 22:
        file = outside / str(size) if source.endswith("/") else outside
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"SIZE = {size}")
        compileall.compile_file(file, quiet=2, force=True)
        assert project.bench("list", "-b", "Mine").split()[-1] == f"extra.Mine.time_it({size})"
