import multiprocessing

import torch

from . import checks, finite


def ends_on_time(batch):
    """Every row ends an episode within 13 steps."""
    return batch["next", "done"].squeeze(-1)[..., :13].any(-1).all()


def fills_its_buffer(batch, workload):
    written = workload.buffer.write_count
    workload.call()
    return batch is None and workload.buffer.write_count > written


def holds_one_batch(batch):
    """A call collects as many frames as it returns, so that all calls do the same work."""
    valid = batch.get(("collector", "mask"), torch.ones(batch.shape))
    return batch["next", "done"].sum() == 16 and valid.sum() == 128


EFFECTS = {
    "policy_factory": lambda batch, workload: "loc" in batch and "policy" not in workload.given,
    "split_trajs": lambda batch, _: batch["collector", "mask"].sum() == 128,
    "reset_at_each_iter": lambda batch, _: not batch["next", "done"][..., :9, :].any(),
    "postproc": lambda batch, _: batch["next", "reward"].max() == 1.75,
    "set_truncated": lambda batch, _: batch["next", "truncated"][..., -1, :].all(),
    "padded_trajectories": lambda batch, _: batch.shape == (16, 16) and holds_one_batch(batch),
    "flat_trajectories": lambda batch, _: batch.ndim == 1 and holds_one_batch(batch),
    "recurrent_policy": lambda batch, _: batch["recurrent_state"].any() and batch["is_init"].any(),
    "uneven_shares": lambda batch, _: batch.shape == (4, 32),
    "compact_obs": lambda batch, _: "observation" not in batch["next"],
    "max_frames_per_traj": lambda batch, _: batch["next", "step_count"].max() == 5,
    "init_random_frames": lambda batch, _: "loc" not in batch or not batch["loc"].any(),
    "deterministic": lambda batch, _: batch["action"].allclose(batch["loc"].tanh(), atol=1e-5),
    "return_same_td": lambda batch, workload: workload.call() is batch,
    "no_traj_ids": lambda batch, _: ("collector", "traj_ids") not in batch.keys(True),
    "track_policy_version": lambda batch, _: "policy_version" in batch["next"],
    "post_collect_hook": lambda batch, _: not batch["action"].any(),
    "trajectories_to_buffer": fills_its_buffer,
    "single_trajectories_to_buffer": fills_its_buffer,
    "steps_to_buffer": fills_its_buffer,
    "store_on_cpu": lambda batch, _: batch.device.type == "cpu",
    "cat_envs": lambda batch, _: batch.shape == (8, 16),
    "cat_time": lambda batch, _: batch.shape == (4, 32),
}


@checks("collectors_options.Single", "collectors_options.Workers")
def _(batch, workload, option):
    assert len(multiprocessing.active_children()) >= 2 * (type(workload).__name__ == "Workers")
    if "trajectories" not in option and option not in ("split_trajs", "steps_to_buffer"):
        assert batch.numel() == 128 and finite(batch["action"])
        # The first worker's share is shorter than an episode.
        assert ends_on_time(batch[..., 8:] if option == "uneven_shares" else batch)
    if option in EFFECTS:
        assert EFFECTS[option](batch, workload)


@checks("collectors_options.AsyncWorker")
def _(batch, workload):
    assert batch.shape == (4, 32) and ends_on_time(batch) and multiprocessing.active_children()


@checks("collectors_options.AsyncBatched")
def _(batch, workload, option):
    if option == "to_buffer":
        assert fills_its_buffer(batch, workload)
    elif option == "postproc":
        assert batch.numel() == 120 and batch["doubled"].equal(2 * batch["action"])
    else:
        ends = [episode["next", "done"].flatten().tolist() for episode in batch]
        assert ends == [[False] * 9 + [True]] * 12


@checks("collectors_options.Evaluate")
def _(metrics, workload, mode):
    assert metrics["eval/reward"] == metrics["eval/episode_length"] == 10
    assert bool(multiprocessing.active_children()) == (mode == "process")


@checks("collectors_options.Profiled")
def _(traces, workload):
    (trace,) = traces
    assert any(event.name == "aten::linear" for event in trace.events())


@checks("collectors_options.Updater")
def _(result, workload, updater):
    workload.target.zero_()
    workload.call()
    assert (workload.target == workload.source).all()
