"""The list of cases: parity with TorchRL's suite, profiles, and selection."""

import re

import pytest

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.suite import catalog, selection

CASES = catalog.load(paths.SUITE)
NAMES = {case.name for case in CASES}


def test_profiles_are_nested_and_quick_is_small():
    assert {case.profiles for case in CASES} == {
        ("quick", "gate", "full"),
        ("gate", "full"),
        ("full",),
    }
    assert 12 <= len(selection.runnable(selection.select(CASES, "quick"), has_gpu=False)) <= 18


# The gate's time is limited. What it leaves out is named here, so that nothing drops out unseen.
CLASSES_LEFT_OUT = {
    *("ACT", "CISPO", "DAPO", "DiffusionBC", "Distillation", "DoubleREDQ", "DreamerActor"),
    *("DreamerV3Value", "DreamerValue", "FQL", "IPPO", "OnlineDecisionTransformer", "PILCO"),
    *("DreamerV3Reinforce", "RewardModel", "RND", "RSSM", "TDMPC2", "TransitiveQ", "WorldModel"),
}
MODULES_LEFT_OUT = {
    *("estimators_values", "llm", "llm_data", "llm_heads", "losses_other", "models_transformer"),
    *("models_world", "policies_modules", "policies_served", "programs_trainers"),
    *("transforms_control", "envs_lifecycle", "collectors_lifecycle", "replay_lifecycle"),
}


def test_the_gate_has_every_eager_loss_estimator_and_buffer_kind_but_those_named():
    every = ("time_eager('backward'", "Returns.time", ".Sample.time", "collectors.Cheetah.time")
    kinds = [case for case in CASES if any(e in case.name for e in every)]
    assert {c.name.split(".")[1] for c in kinds if "gate" not in c.profiles} == CLASSES_LEFT_OUT
    assert not any("compiled" in case.name for case in selection.select(CASES, "gate"))


def test_every_module_but_those_named_has_a_case_in_the_gate():
    def modules(cases):
        return {case.name.partition(".")[0] for case in cases}

    assert modules(CASES) - modules(selection.select(CASES, "gate")) == MODULES_LEFT_OUT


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
        ("gate", ["DQN", "DQM"], "No case matches 'DQM'"),
        ("gate", ["time_("], "nor a regular expression"),
    ],
)
def test_a_selection_that_misses_says_why(profile, patterns, message):
    with pytest.raises(BenchError, match=message):
        selection.select(CASES, profile, patterns)


def test_a_named_case_runs_whatever_its_profile_and_has_its_counts():
    (outside,) = selection.select(CASES, "gate", ["Windowing.time_transform('frames', 'cpu')"])
    assert outside.profiles == ("full",)
    beside = [c for c in catalog.with_every_count(paths.SUITE) if c.workload == outside.workload]
    assert "track_operator_calls" in {case.method for case in set(beside) - set(CASES)}
    assert selection.select(CASES, "quick", ["IQL"]) == selection.select(CASES, "gate", ["IQL"])
    assert all("gate" in case.profiles for case in selection.select(CASES, "gate", ["DQN"]))


def test_the_suite_imports_itself_relatively_and_the_tool_never():
    for file in paths.SUITE.rglob("*.py"):
        assert not re.search(
            r"^\s*(from|import) (benchmarks|torchrl_bench)", file.read_text(), re.M
        )
