import multiprocessing

import torch

from . import checks


@checks("replay_buffers.Option")
def _(batch, workload, option):
    written = workload.buffer.write_count
    workload.call()
    assert workload.buffer.write_count == written + 16
    assert len(batch) == 256 and len(batch["step"].unique()) > 200
    if option == "generator_seeded":
        state = workload.buffer._rng.get_state()
        workload.call()
        assert not workload.buffer._rng.get_state().equal(state)
    if option == "unsynced_prioritized":
        assert "priority_weight" in batch


@checks("replay_buffers.Transformed")
def _(batch, workload, transform):
    assert batch.numel() == 256 and len(workload.buffer) == 1024
    if transform == "images":
        assert batch["scaled"].shape == (256, 4, 32, 32) and (batch["scaled"] == 1).all()
    elif transform == "cat_frames":
        assert batch["frames"][:, 3, :8].equal(batch["observation"][:, 0])
    elif transform == "multi_step":
        assert batch["next", "reward"].max() == 1.75
    else:
        assert batch["doubled"].equal(2 * batch["action"])
        assert ("doubled" in workload.buffer.storage[:]) == (transform == "inverse_function")


@checks("replay_buffers.SampleUnit")
def _(batch, workload, unit):
    rows = batch.reshape(256, -1)
    assert len(rows["step"].unique()) > 200
    assert rows.shape[1] == {"transition": 1, "subgoal_triplet": 4}.get(unit, 8)
    assert (rows["trajectory"].diff() == 0).all() == (unit != "sequence_include_reset")
    if unit.startswith("sequence"):
        assert rows["step"].diff().max() == (2 if unit == "sequence_dilation" else 1)
    if unit in ("sequence_pad", "sequence_stop"):
        assert batch["validity_mask"].all() == (unit == "sequence_stop")


@checks("replay_buffers.Hindsight")
def _(batch, workload, strategy):
    changed = batch[batch["desired_goal"].squeeze(-1) >= 0]
    distance = changed["desired_goal"] - changed["achieved_goal"]
    assert 190 < len(changed) < 220 and changed["next", "reward"].equal(distance)
    assert (distance.min() >= 0) == (strategy in ("future", "final"))
    assert (distance.abs().max() < 200) == (strategy != "random")


@checks("replay_buffers.TwoBuffers")
def _(batch, workload, mixture):
    assert batch.numel() == 256 and 1 < batch["next", "reward"].mean() < 2


@checks("replay_buffers.RoutedEnsemble")
def _(batch, workload, operation):
    if operation == "sample":
        assert batch.numel() == 256
        assert torch.isin(batch["observation"], workload.content["observation"]).all()
    else:
        workload.renew()
        workload.call()
        assert len(workload.buffer[3]) == 32
        assert workload.buffer[3][:]["observation"].equal(workload.content["observation"][:, 3])


@checks("replay_buffers.Query")
def _(found, workload, predicate):
    assert [trajectory.length for trajectory in found] == [200] * 10
    assert all(trajectory.total_reward == 200 for trajectory in found)


@checks("replay_buffers.UpdateIfPresent")
def _(updated, workload):
    assert updated == 128


@checks("replay_buffers.Readiness")
def _(answer, workload, method):
    assert len(answer.unique()) > 16 if method == "client" else answer is True


@checks("replay_buffers.TokenDataset")
def _(samples, workload):
    assert [len(sample["input_ids"]) for sample in samples] == [128] * 256
    assert all(sample["input_ids"].any() for sample in samples)


@checks("replay_buffers.StorageLoader")
def _(batch, workload, dataset):
    assert batch["observation"].shape == (256, 64) and batch["observation"].std() > 0.5


@checks("replay_buffers.BufferLoader")
def _(batch, workload, workers):
    assert batch["large"].shape == (32, 3, 128, 128) and batch["large"].mean() > 100
    assert len(multiprocessing.active_children()) == workers


@checks("replay_buffers.Windowing")
def _(batch, workload, window):
    if window == "frames":
        assert batch["frames"][:, 3].equal(batch["pixels"][:, :4].flatten(1, 2))
    else:
        assert batch["vla_action", "chunk"][:, 0].equal(batch["action"][:, :8])
