import torch

from . import checks, finite


def by_episode(workload, cell):
    """The output of torch's own layer on each episode of the row with the most resets."""
    ours = getattr(workload.module, cell)
    names = "input_size", "hidden_size", "num_layers", "bias", "bidirectional"
    options = {name: getattr(ours, name) for name in names}
    if ours.proj_size:
        options["proj_size"] = ours.proj_size
    layer = getattr(torch.nn, cell.upper())(**options).to(workload.device)
    layer.load_state_dict(ours.state_dict())
    row = workload.sequences[int(workload.sequences["is_init"].sum((1, 2)).argmax())]
    starts = [step for step in row["is_init"].squeeze(-1).nonzero().flatten().tolist() if step]
    return torch.cat([layer(part)[0] for part in row["observation"].tensor_split(starts)])


@checks("recurrent.")
def sequences(features, workload, cell, option, mode="eager"):
    assert features.shape[:2] == (workload.batch, workload.length) and finite(features)
    resets = workload.sequences["is_init"].sum((1, 2))
    assert bool(resets.any()) == (option != "no_resets")
    layer = getattr(workload.module, cell)
    assert layer.num_layers == 1 + (option in ("two_layers", "dropout"))
    assert layer.bias == (option != "no_bias")
    assert features.shape[-1] == workload.hidden * {"bidirectional": 2, "projection": 0.5}.get(
        option, 1
    )
    tolerance = 0.05 if option in ("triton_bfloat16", "triton_tf32") else 1e-3
    same = torch.allclose(features[int(resets.argmax())], by_episode(workload, cell), 0, tolerance)
    assert same == (option != "dropout")


@checks("recurrent.Training")
def training(features, workload, cell, backend):
    sequences(features, workload, cell, backend)
    assert all(finite(p.grad) and p.grad.any() for p in workload.module.parameters())
