"""The list of cases: parity with TorchRL's suite, profiles, and selection."""

import json
import re
from pathlib import Path

import pytest
from conftest import STEP_MDP

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.suite import catalog, selection

CASES = catalog.load(paths.SUITE)
NAMES = {case.name for case in CASES}
UPSTREAM = (Path(__file__).parent / "data" / "upstream-ids.txt").read_text().split()


def test_the_listing_replaces_every_upstream_id_and_no_other(project):
    rows = json.loads(project.bench("list", "--json", TORCHRL_BENCH_PROFILE="quick"))
    assert all(set(row) == {"name", "profiles", "replaces"} for row in rows)
    assert {row["name"] for row in rows} == NAMES
    assert len(UPSTREAM) == 172
    assert {upstream for row in rows for upstream in row["replaces"]} == set(UPSTREAM)
    replaced = {row["name"]: row["replaces"] for row in rows}
    assert replaced[STEP_MDP] == ["test_step_mdp_speed[True-False-True-True-False]"]


def test_profiles_are_nested_and_quick_is_small():
    assert {case.profiles for case in CASES} == {
        ("quick", "gate", "full"),
        ("gate", "full"),
        ("full",),
    }
    assert 12 <= len(selection.runnable(selection.select(CASES, "quick"), has_gpu=False)) <= 18


def test_the_gate_has_every_eager_loss_estimator_and_buffer_kind():
    every = ("time_eager('backward'", "Returns.time", ".Sample.time", "collectors.Cheetah.time")
    assert all("gate" in case.profiles for case in CASES if any(e in case.name for e in every))
    assert not any("compiled" in case.name for case in selection.select(CASES, "gate"))


def test_every_module_but_the_language_models_has_a_case_in_the_gate():
    def modules(cases):
        return {case.name.partition(".")[0] for case in cases}

    assert modules(CASES) - modules(selection.select(CASES, "gate")) == {"llm"}


def test_eager_cases_have_a_memory_twin():
    families = (
        "losses.",
        "estimators.",
        "envs.Cheetah",
        "envs.NonTensor",
        "replay.",
        "collectors.",
    )
    for name in NAMES:
        if (
            name.startswith(families)
            and ".time_" in name
            and not re.search("compiled|Target", name)
        ):
            assert name.replace(".time_", ".peakmem_") in NAMES


def test_cuda_cases_run_only_where_there_is_a_gpu():
    assert selection.runnable(CASES, has_gpu=True) == list(CASES)
    assert not any("cuda" in case.name for case in selection.runnable(CASES, has_gpu=False))
    assert all(case.cuda for case in CASES if "reduce-overhead" in case.name)
    with pytest.raises(BenchError, match="no GPU"):
        selection.runnable(selection.select(CASES, "gate", ["cuda"]), has_gpu=False)


def test_every_name_selects_itself_when_pasted():
    for case in {case.benchmark: case for case in CASES}.values():
        assert selection.matching(CASES, case.name) == [case]


@pytest.mark.parametrize(
    ("profile", "patterns", "message"),
    [
        ("gate", ["Pong"], "the full profile has it"),
        ("quick", ["IQL"], "the gate profile has it"),
        ("gate", ["DQN", "DQM"], "No case matches 'DQM'"),
        ("gate", ["time_("], "nor a regular expression"),
    ],
)
def test_a_selection_that_misses_says_why(profile, patterns, message):
    with pytest.raises(BenchError, match=message):
        selection.select(CASES, profile, patterns)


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


def test_the_suite_imports_itself_relatively_and_the_tool_never():
    for file in paths.SUITE.rglob("*.py"):
        assert not re.search(
            r"^\s*(from|import) (benchmarks|torchrl_bench)", file.read_text(), re.M
        )
