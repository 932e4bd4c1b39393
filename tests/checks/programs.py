from . import checks, finite


@checks("programs.Training")
def _(terms, workload, algorithm):
    losses = [value for key, value in terms.items() if key.startswith("loss")]
    assert losses and all(map(finite, losses))
    parameters = [p for p in workload.program.loss.parameters() if p.grad is not None]
    before = [parameter.clone() for parameter in parameters]
    workload.call()
    assert parameters and not any(p.equal(b) for p, b in zip(parameters, before, strict=True))


@checks("programs_trainers.FQLUpdate")
def _(result, workload, mode="eager"):
    before = [weight.clone() for weight in workload.loss.parameters()]
    workload.call()
    assert all(
        not new.equal(old) for new, old in zip(workload.loss.parameters(), before, strict=True)
    )


@checks("programs_trainers.Telemetry")
def _(result, workload, telemetry):
    workload.batch["next", "reward"].fill_(7.0)
    logged = workload.trainer._log_dict
    logged.clear()
    workload.call()
    workload.call()
    assert any([*map(float, values)] == [7] for values in logged.values())
    assert ("training/episodes/return/mean" in logged) == (telemetry == "standard")


@checks("programs_trainers.Resume")
def _(batch, workload):
    assert batch.shape == (256,) and batch["observation"].std() > 0.1
    workload.buffer.empty()
    workload.call()
    assert len(workload.buffer) == 200_000


@checks("programs_trainers.AdaptiveRate")
def _(rates, workload):
    assert rates == [5e-4, 1e-3]
