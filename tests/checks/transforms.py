import torch

from . import checks, finite

EFFECTS = {
    "none": lambda step, raw: step["observation"].equal(raw),
    "cast": lambda step, raw: step["observation"].dtype == torch.float64,
    "observation_norm": lambda step, raw: step["observation"].allclose(2 * raw + 1),
    "vec_norm": lambda step, raw: step["observation"].mean(0).abs().max() < 0.01,
    "clip": lambda step, raw: step["observation"].equal(raw.clamp(-0.5, 0.5)),
    "cat_frames": lambda step, raw: step["observation"].equal(raw.repeat(1, 4)),
    "cat_tensors": lambda step, raw: step["vector"].equal(raw),
    "reward_scaling": lambda step, raw: (step["reward"] == 0.5).all(),
    "reward_sum": lambda step, raw: (step["episode_reward"] == 8).all(),
    "step_counter": lambda step, raw: (step["step_count"] == 8).all(),
    "init_tracker": lambda step, raw: not step["is_init"].any(),
    "rename": lambda step, raw: step["state"].equal(raw),
    "chain": lambda step, raw: (
        step["state"].shape == (4, 32)
        and 0 < step["vector"].abs().max() <= 0.5
        and (step["episode_reward"] == 4).all()
    ),
}


@checks("transforms.Vector")
def _(rollout, workload, name):
    assert rollout.shape == (4, 8)
    raw = workload.env.base_env._observed["observation"]
    assert EFFECTS[name](rollout["next"][:, -1], raw)


# A rollout's effects, where one step differs.
AFTER_ONE_STEP = EFFECTS | {
    "reward_sum": lambda step, raw: (step["episode_reward"] == 1).all(),
    "step_counter": lambda step, raw: (step["step_count"] == 1).all(),
    "to_tensor_image": lambda step, raw: step["pixels"].shape == (4, 3, 96, 96),
    "gray_scale": lambda step, raw: step["pixels"].shape == (4, 1, 96, 96),
}


@checks("transforms.Step")
def _(step, workload, name):
    assert AFTER_ONE_STEP[name](step, workload.env.base_env._observed["observation"])


@checks("transforms.Pixels")
def pixels(rollout, workload, name):
    shapes = {
        "none": (96, 96, 3),
        "to_tensor_image": (3, 96, 96),
        "gray_scale": (1, 96, 96),
        "cat_frames": (12, 96, 96),
        "chain": (4, 96, 96),
    }
    images = rollout["next", "pixels"]
    assert images.shape == (workload.rows, workload.steps, *shapes[name]) and finite(images)
    assert 0.5 < images.max() <= (255 if name == "none" else 1)
