from unittest import TestCase

import torch

from . import checks, finite

EFFECTS = {
    "none": lambda step, raw: step["observation"].equal(raw),
    "cast": lambda step, raw: (
        step["observation"].dtype == torch.float64 and close(step["observation"], raw)
    ),
    "observation_norm": lambda step, raw: step["observation"].allclose(2 * raw + 1),
    "vec_norm": lambda step, raw: step["observation"].mean(0).abs().max() < 0.01,
    "clip": lambda step, raw: step["observation"].equal(raw.clamp(-0.5, 0.5)),
    "cat_frames": lambda step, raw: step["observation"].equal(raw.repeat(1, 4)),
    "cat_tensors": lambda step, raw: step["vector"].equal(raw),
    "reward_scaling": lambda step, raw: (step["reward"] == 0.5).all(),
    "reward_sum": lambda step, raw: (step["episode_reward"] == 8).all(),
    "step_counter": lambda step, raw: (step["step_count"] == 8).all(),
    "init_tracker": lambda step, raw: not step["is_init"].any() and step["observation"].equal(raw),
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
    assert finite(step.get("pixels", step["reward"]))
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
    assert images.shape == (workload.envs, workload.length, *shapes[name]) and finite(images)
    assert 0.5 < images.max() <= (255 if name == "none" else 1)


def close(value, expected):
    return torch.allclose(
        value.float(), torch.as_tensor(expected).to(value.device).float(), atol=1e-3
    )


# Each gets the last step's outcome, and what the env itself observes.
OBSERVED = {
    "double_to_float": lambda step, raw: (
        step["double"].dtype == torch.float32 and close(step["double"], raw["double"])
    ),
    "squeeze": lambda step, raw: step["column"].equal(raw["column"][..., 0]),
    "unsqueeze": lambda step, raw: step["observation"].equal(raw["observation"][..., None]),
    "sign": lambda step, raw: step["observation"].equal(raw["observation"].sign()),
    "stack": lambda step, raw: step["pair"][:, 1].equal(raw["observation"]),
    "unary": lambda step, raw: step["size"].equal(raw["observation"].abs()),
    "select": lambda step, raw: "observation" in step and "column" not in step,
    "exclude": lambda step, raw: "column" in step and "double" not in step,
    "remove_empty_specs": lambda step, raw: "empty" in raw and "empty" not in step,
    "finite_check": lambda step, raw: step["observation"].equal(raw["observation"]),
    "old_vec_norm": lambda step, raw: step["observation"].mean(0).abs().max() < 0.01,
    "primer": lambda step, raw: step["memory"].shape == (4, 64) and close(step["memory"], 1),
    "gsde_noise": lambda step, raw: step["_eps_gSDE"].shape == (4, 4, 8),
    "batch_size": lambda step, raw: step["observation"].shape == (4, 1, 8),
    "module": lambda step, raw: not close(step["observation"], raw["observation"]),
    "expand_as": lambda step, raw: step["column_done"].shape == (4, 8, 1),
    "next_delta": lambda step, raw: step["delta", "observation"].dtype == torch.float16,
    "mean_action": lambda step, raw: step["observation", "mean"].equal(raw["observation"]),
    "resize": lambda step, raw: close(
        step["image"],
        torch.nn.functional.interpolate(raw["image"], 84, mode="bilinear", antialias=True),
    ),
    "crop": lambda step, raw: step["image"].equal(raw["image"][..., 2:86, 4:88]),
    "center_crop": lambda step, raw: step["image"].equal(raw["image"][..., 6:90, 6:90]),
    "permute": lambda step, raw: step["image"].equal(raw["image"].permute(0, 2, 3, 1)),
    "flatten": lambda step, raw: step["image"].equal(raw["image"].flatten(1)),
    "time_max_pool": lambda step, raw: step["pooled"].equal(raw["image"]),
    "clip": lambda step, raw: close(step["reward"], 0.5),
    "binarize": lambda step, raw: close(step["reward"], 1),
    "linearise": lambda step, raw: close(step["reward"], 3),
    "target_return": lambda step, raw: close(step["target_return"], 100 - 8 * 2),
    "success": lambda step, raw: close(step["reward"], raw["success"]),
    "rnd": lambda step, raw: (step["intrinsic_reward"] > 0).all(),
}


@checks("transforms_rollout.")
def _(rollout, workload, name):
    assert rollout.shape[-1] == 8 and finite(rollout["action"])
    assert OBSERVED[name](rollout["next"][..., -1], workload.base._observed)
    if name == "finite_check":
        workload.base._observed["column"].fill_(torch.nan)
        with TestCase().assertRaisesRegex(ValueError, "finite"):
            workload.call()


# Each gets the last step, and the action that reached the env.
RECEIVED = {
    "discretize": lambda step, action: close(action, 2 * step["choice"] - 1),
    "mask": lambda step, action: close(action, torch.eye(4)) and action.equal(step["action"]),
    "projection": lambda step, action: (
        step["action"].shape == (4, 6) and step["action"].any() and action.shape == (4, 4)
    ),
    "scaling": lambda step, action: close(action, 3 * step["action"] + 1),
    "flatten": lambda step, action: action.equal(step["action"].view(4, 2, 2)),
    "tokens": lambda step, action: close(
        action, (step["vla_action", "tokens"] + 0.5) * 6 / 256 - 2
    ),
    "last_action": lambda step, action: action.equal(step["next", "last_action"]),
}


@checks("transforms_rollout.Action")
def _(rollout, workload, name):
    assert RECEIVED[name](rollout[:, 7], workload.base.received)


# Each gets the outcomes, and how many steps the env itself has taken since its last reset.
COUNTED = {
    "frame_skip": lambda steps, taken: taken == 32 and close(steps["reward"], 4),
    "noop_reset": lambda steps, taken: taken == 16,
    "trajectory_counter": lambda steps, taken: (steps["traj_count"] > 0).all(),
    "timer": lambda steps, taken: (steps["time_step"] > 0).all(),
    "conditional_skip": lambda steps, taken: taken == 4,
    "policy_switch": lambda steps, taken: taken == 16,
    "random_truncation": lambda steps, taken: steps["truncated"].sum() >= 2,
    "terminate": lambda steps, taken: steps["terminated"].sum() == 2,
    "policy_version": lambda steps, taken: "policy_version" in steps,
}


@checks("transforms_rollout.Episode")
def _(rollout, workload, name):
    assert rollout.shape == (8,) and finite(rollout["action"])
    assert COUNTED[name](rollout["next"], int(workload.base._steps))


def discounted(rewards):
    return (rewards.squeeze(-1) * 0.99 ** torch.arange(rewards.shape[1])).sum(1, keepdim=True)


# Each gets the result and the recorded steps, both on the CPU.
APPLIED = {
    "reward_to_go": lambda new, old: close(new["to_go"][:, 0], discounted(old["next", "reward"])),
    # The first three steps are those that the call before held back.
    "multi_step": lambda new, old: close(
        new["next", "reward"][:, 3], discounted(old["next", "reward"][:, :3])
    ),
    "random_crop": lambda new, old: (
        new.shape == (16, 16) and close(new["policy_version"].diff(), 1)
    ),
    "burn_in": lambda new, old: (
        new.shape == (16, 48) and (new["recurrent_state"][:, 0].abs() > 0).all()
    ),
    "device_cast": lambda new, old: new["observation"].equal(old["observation"]),
    "pin_memory": lambda new, old: new["observation"].is_pinned(),
    "next_state": lambda new, old: new["next", "observation"][:63].equal(
        old["next", "observation"][0, :63]
    ),
    "policy_age": lambda new, old: len(new) == 16 * 16 and new["policy_version"].min() == 48,
    "expand_done": lambda new, old: new["next", "agents", "done"].sum() == 16 * 4,
}


@checks("transforms_data.Batch")
def _(batch, workload, name):
    assert name != "device_cast" or batch.device.type == workload.device
    assert APPLIED[name](batch.cpu(), workload.recorded)


@checks("transforms_data.CatFrames")
def _(stacked, workload, frames, padding):
    steps = workload.steps
    assert stacked[:, -1].equal(steps[:, -frames:].flatten(1))
    assert stacked[:, 0, :8].equal(steps[:, 0] * (padding == "same"))


@checks("transforms_data.Text")
def _(code, workload, name):
    assert len(code.unique(dim=0)) == 16
    assert code.equal(workload.words if name == "tokenizer" else workload.call())


@checks("transforms_data.Preprocess")
def _(images, workload, backend, sizes):
    assert images.shape == (len(workload.images), 3, 224, 224)
    # Compressing and resizing smooth the noise, and keep its mean.
    assert abs(images.float().mean() - 127.5) < 3 and 5 < images.float().std() < 65


@checks("transforms_control.Decisions")
def _(rollout, workload, name, steps):
    assert rollout.shape == (25,)
    assert int(workload.base._steps) == 25 * steps == rollout["next", "reward"].sum()


@checks("transforms_control.AutoReset")
def _(rollout, workload, kind):
    assert rollout.shape == (4, 32) and finite(rollout["observation"])
    assert (rollout["next", "done"].sum(1) >= 2).all()


@checks("transforms_control.EndOfLife")
def _(step, workload):
    assert step["end-of-life"].all() and step["lives"] == 0
