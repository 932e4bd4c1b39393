import torch

from . import checks, finite


def same_with_loop(result, workload, *params):
    torch.manual_seed(0)
    torch.testing.assert_close(result, workload.build(*params)(), atol=1e-3, rtol=1e-3)


@checks("estimators.Returns")
def _(result, workload, estimator, form):
    returns = result[1] if estimator == "gae" else result
    assert returns.shape == (300, 500, 1) and finite(returns) and returns.std() > 1
    same_with_loop(result, workload, estimator, "looped" if form == "vectorised" else "vectorised")


@checks("estimators.GAEShapes")
def _(result, workload, form, gamma, trajectories):
    assert result[0].shape == (trajectories, 512, 1)
    other = "looped" if form == "vectorised" else "vectorised"
    same_with_loop(result, workload, other, "scalar", trajectories)


@checks("estimators_modules.")
def with_critic(batch, workload, estimator, observations):
    assert batch["advantage"].shape == (workload.trajectories, 64, 1) and finite(batch["advantage"])
    with torch.no_grad():
        now, then = (workload.critic.module(b["observation"]) for b in (batch, batch["next"]))
    error = batch["next", "reward"] + 0.99 * then * ~batch["next", "done"] - now
    if estimator != "vtrace":
        decay = 0.99 * {"td0": 0, "td1": 1}.get(estimator, 0.95)
        for step in reversed(range(63)):
            error[:, step] += decay * error[:, step + 1]
    steps = slice(-1, None) if estimator == "vtrace" else slice(None)
    torch.testing.assert_close(batch["advantage"][:, steps], error[:, steps], atol=2e-3, rtol=1e-3)


@checks("estimators_values.Value")
def _(result, workload, name, mode="eager"):
    squashed, restored = result
    assert squashed.std() < 0.9 * workload.values.std()
    torch.testing.assert_close(restored, workload.values, atol=2e-3, rtol=2e-3)


@checks("estimators_values.TeamGAE")
def _(batch, workload):
    last = batch[:, -1]
    assert batch["advantage"].shape == (16, 64, 4, 1)
    expected = last["next", "reward"].unsqueeze(-1) - last["state_value"]
    torch.testing.assert_close(last["advantage"], expected, atol=1e-3, rtol=1e-3)


@checks("estimators_values.GroupAdvantage")
def _(group, workload, answers):
    advantages = group["advantage"].flatten()
    assert len(advantages) == (8 if answers == "all" else 4) and advantages.mean().abs() < 1e-4
    assert advantages.argsort().equal(group["next", "reward"].flatten().argsort())
