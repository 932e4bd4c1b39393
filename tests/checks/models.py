import torch
from torchrl.modules import set_recurrent_mode

from . import checks, finite

# Of one row of the first output.
SHAPES = {
    "Network": {
        "conv": (8 * 15 * 15,),
        "conv3d": (8 * 7 * 7,),
        **dict.fromkeys(["dueling_mlp", "dueling_cnn", "ddpg_mlp_actor", "ddpg_cnn_actor"], (4,)),
        **dict.fromkeys(["ddpg_mlp_critic", "ddpg_cnn_critic"], (1,)),
        **dict.fromkeys(["noisy", "noisy_lazy", "squeeze"], (128,)),
    },
    "Team": {
        **dict.fromkeys(["shared", "separate", "centralized"], (4, 4)),
        "conv": (4, 8 * 5 * 5),
        "vdn_mixer": (1,),
    },
    "RecurrentLayer": {
        **dict.fromkeys(["lstm_cell", "gru_cell", "block_gru_cell"], (64,)),
        **dict.fromkeys(["lstm_scan", "gru_scan", "block_gru", "block_gru_scan"], (32, 64)),
    },
    "DecisionTransformer": dict.fromkeys(["offline", "online"], (20, 4)),
}


def first(result):
    return result[0] if isinstance(result, tuple) else result


@checks("models.")
def _(result, workload, name):
    before = first(result).clone()
    assert before.shape == (8, *SHAPES[type(workload).__name__][name]) and finite(before)
    workload.inputs[0][0] += 1
    after = first(workload.call())
    assert not after[0].equal(before[0]) and after[1:].equal(before[1:])


@checks("models.Flow")
def _(actions, workload, mode="eager"):
    observation, expected = workload.inputs
    for step in range(10):
        time = torch.full_like(expected[:, :1], step / 10)
        expected = expected + workload.velocity(observation, expected, time) / 10
    assert torch.allclose(actions, expected.clamp(-1, 1), atol=1e-4)


def has_gradients(network):
    gradients = [p.grad for p in network.parameters() if p.grad is not None]
    return (
        bool(gradients) and all(finite(gradient) for gradient in gradients) and gradients[0].any()
    )


@checks("models_world.RSSM")
def _(logits, workload, passes, scope=""):
    assert logits.shape == (16, 16, 32, 4) and finite(logits) and logits.std(1).all()
    assert has_gradients(workload.network) == (passes == "backward")


@checks("models_world.Autoencoder")
def _(errors, workload):
    assert errors.shape == (4, 3, 64, 64) and finite(errors) and has_gradients(workload.network)


@checks("models_world.Planner")
def _(action, workload, planner):
    assert action.shape == (4,) and 0 < action.abs().max() <= 1
    assert not action.equal(workload.call())


@checks("models_world.TreeScore")
def _(scores, workload, kind):
    assert scores.shape == (64,) and (scores.diff() > 0).all()


@checks("models_transformer.")
def _(batch, workload, work):
    """A window must give what single steps give."""
    features, inputs = batch["features"].float(), batch.select("observation", "is_init")
    with set_recurrent_mode(work != "window"):
        if work == "window":
            expected = torch.stack([workload.module(step) for step in inputs.unbind(1)], 1)
        else:
            expected = workload.module(inputs)
    tolerance = 0.1 if work == "steps_autocast" else 1e-3
    assert features.shape[-1] == 256
    assert torch.allclose(features, expected["features"].float(), atol=tolerance)
