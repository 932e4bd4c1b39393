import torch

from . import checks, finite


@checks("policies.Actor")
def _(step, workload, actor, batch):
    action = step["action"]
    assert action.shape == (batch, 4) and action.abs().max() <= 1 and not action.requires_grad
    if actor in ("categorical", "greedy"):
        assert (action.sum(-1) == 1).all()
    if actor == "greedy":
        assert action.argmax(-1).equal(step["action_value"].argmax(-1))
    if actor == "gaussian":
        assert not action.equal(workload.call()["action"])


@checks("policies.Distribution")
def _(drawn, workload, distribution):
    action, log_prob = drawn
    assert len(action) == 256 and log_prob.shape == (256,)
    assert log_prob.isposinf().all() if distribution.endswith("delta") else finite(log_prob)
    assert action.float().std() > 0.1
    largest = {"masked_categorical": 3, "ordinal": 3, "normal": 6, "delta": 3}
    assert action.abs().max() <= largest.get(distribution, 1)


@checks("policies.Exploration")
def _(step, workload, noise):
    assert step["action"].shape == (16, 4) and finite(step["action"])
    assert not step["action"].equal(workload.actions) and step["action"].any(-1).all()


@checks("policies.Recurrent")
def recurrent(batch, workload, cell, mode):
    assert batch["features"].shape == (*batch.shape, workload.hidden) and finite(batch["features"])
    # From a reset, or from the zeros that every case starts with, the past does not count.
    fresh = batch["is_init"].squeeze(-1) | (mode == "step")
    expected = getattr(workload.module, cell)(batch["observation"][fresh].unsqueeze(1))[0]
    assert fresh.any()
    torch.testing.assert_close(batch["features"][fresh], expected.squeeze(1), atol=1e-4, rtol=1e-4)


def greedy(step, values):
    return (
        step["action"].argmax(-1).equal(values.argmax(-1)) and (step["action"].sum(-1) == 1).all()
    )


EFFECTS = {
    "safe": lambda step: 0.099 < step["action"].abs().max() < 0.101,
    "tanh": lambda step: 0.05 < step["action"].abs().max() < 0.1,
    "consistent_dropout": lambda step: 0.2 < (step["action"] == 0).float().mean() < 0.8,
    "actor_value": lambda step: step["state_value"].shape == (16, 1),
    "actor_critic": lambda step: step["state_action_value"].shape == (16, 1),
    "actor_and_critic": lambda step: step["state_value"].shape == (16, 1),
    "q_hook": lambda step: greedy(step, step["action_value"]),
    "distributional_q_hook": lambda step: greedy(
        step, (step["action_value"].exp() * torch.linspace(-1, 1, 11).view(11, 1)).sum(-2)
    ),
    "multi_step": lambda step: (step["action_orig"] == step["action"][:, None]).sum() == 16 * 4,
    "dreamer_v3": lambda step: step["state"].sum(-1).allclose(step["state"].new_tensor(4.0)),
    "dreamer_v3_seeded": lambda step: (step["action"].sum(-1) == 1).all(),
    "skills": lambda step: step["next", "recurrent_state"].all(),
}


@checks("policies_modules.")
def _(step, workload, name):
    key, shape = {
        "cross_group": (("red", "value"), (16, 2, 1)),
        "tiny_vla": (("vla_action", "chunk"), (16, 5, 4)),
        "le_robot": (("vla_action", "chunk"), (16, 5, 4)),
    }.get(name, ("action", (16, 4)))
    assert step[key].shape == shape and finite(step[key]) and step[key].float().std(0).any()
    assert name not in EFFECTS or EFFECTS[name](step)


@checks("policies_served.")
def _(actions, workload, transport):
    expected = workload.network(workload.requests["observation"])
    torch.testing.assert_close(actions, expected, atol=1e-4, rtol=1e-4)
