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
    assert batch["advantage"].shape == (workload.rows, 64, 1) and finite(batch["advantage"])
    with torch.no_grad():
        now, then = (workload.critic.module(b["observation"]) for b in (batch, batch["next"]))
    error = batch["next", "reward"] + 0.99 * then * ~batch["next", "done"] - now
    if estimator != "vtrace":
        decay = 0.99 * {"td0": 0, "td1": 1}.get(estimator, 0.95)
        for step in reversed(range(63)):
            error[:, step] += decay * error[:, step + 1]
    steps = slice(-1, None) if estimator == "vtrace" else slice(None)
    torch.testing.assert_close(batch["advantage"][:, steps], error[:, steps], atol=2e-3, rtol=1e-3)
