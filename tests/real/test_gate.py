"""The gate on real TorchRL sources. Every planted change is large."""

import shlex

from conftest import STEP_MDP, change, gate, on_head

from torchrl_bench.calibration.commits import ScratchRepo

DQN = "losses.DQN.time_eager('forward', 'cpu')"


def test_a_planted_slowdown_fails_and_is_explained(project, checkout, tmp_path):
    workshop = ScratchRepo.create(tmp_path / "workshop", checkout, checkout.commit("HEAD"))
    head = workshop.slowdown("DQNLoss.forward", 3)
    selection = ("-b", DQN, "-b", STEP_MDP, "--factor", "50%")
    output, cases = gate(project, workshop.repo, workshop.base, head, *selection, expect=1)
    assert [cases[name]["verdict"] for name in (DQN, STEP_MDP)] == ["slower", "same"]
    assert 1 < cases[DQN]["low"] <= cases[DQN]["ratio"] <= cases[DQN]["high"]
    cause = cases[DQN]["causes"]["functions"][0]
    assert (cause["name"], cause["file"]) == ("DQNLoss.forward", "torchrl/objectives/dqn.py")
    assert cause["touched"] and cause["line"] > 1
    assert "FAIL: 1 slower, 1 same." in output and "[in the diff]" in output

    setting, _, *arguments = shlex.split(cases[DQN]["reproduce"])
    accepted = project.bench(*arguments, "--accept", "DQN", **dict([setting.split("=", 1)]))
    assert "PASS" in accepted and "slower, accepted" in accepted


def test_grown_memory_is_traced_to_an_operator(project, checkout):
    on_head(project, "def peakmem_grows(): torch.ones(200_000_000 if head() else 1)")
    change(checkout)
    _, cases = gate(project, checkout, "HEAD^", "HEAD", "-b", "^extra", "--quick", expect=1)
    operator = cases["extra.peakmem_grows"]["causes"]["operators"][0]
    assert operator["name"] == "aten.ones" and operator["bytes"] > 7e8
    assert "torch.ones(" in operator["source"]
    leaf = cases["extra.peakmem_grows"]["causes"]["flame"][-1]
    assert (leaf["name"], leaf["share"], leaf["change"]) == ("aten.ones", 1, 1)
