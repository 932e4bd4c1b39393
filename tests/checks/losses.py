import torch

from . import checks, finite


@checks("losses")
def loss(terms, workload, passes, mode="eager"):
    losses = [value for key, value in terms.items() if key.startswith("loss")]
    assert losses and all(map(finite, losses))
    assert all(value.abs().max() < 1e4 for value in losses)
    gradients = [p.grad for p in workload.loss.parameters() if p.grad is not None]
    if passes == "forward":
        assert not gradients
        return
    assert all(map(finite, gradients))
    assert sum(bool(gradient.any()) for gradient in gradients) > len(gradients) / 2
    if type(workload).__name__ == "DQN":
        first = gradients[0].clone()
        workload.call()
        again = next(p.grad for p in workload.loss.parameters() if p.grad is not None)
        torch.testing.assert_close(again, first, msg="gradients must not accumulate")


@checks("losses.CrossQ")
def _(terms, workload, passes):
    loss(terms, workload, passes)
    critics = workload.loss.qvalue_network_params.items(True, True)
    means = [value for key, value in critics if key[-1] == "running_mean"]
    assert len(means) == 3 and all(mean.any() for mean in means)


@checks("losses.TargetUpdate")
def _(result, workload, update):
    sources = workload.loss.qvalue_network_params
    targets = workload.loss.target_qvalue_network_params
    with torch.no_grad():
        sources.data.update_(targets.data + 1)
    workload.call()
    gap = (sources.data - targets.data).values(True, True)
    expected = 0.995 if update == "soft" else 0
    assert all(torch.allclose(g, torch.tensor(float(expected)).to(g), atol=1e-3) for g in gap)
