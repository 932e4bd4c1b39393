import torch

from . import checks


@checks("data_tools.Postprocess")
def _(batch, workload, operation):
    if operation == "split_trajectories":
        assert batch["mask"].sum(1).tolist() == [20, 60, 120, 200] * 8
    else:
        assert batch["next", "reward"].max() == (1.75 if operation == "multi_step" else 200)


@checks("data_tools.Hash")
def _(hashes, workload, function):
    assert hashes[:128].equal(hashes[128:]) and len(hashes.unique()) == 128


@checks("data_tools.Map")
def _(found, workload, operation):
    if operation == "set":
        workload.values["action"].normal_()
        workload.call()
        found = workload.map[workload.keys]
    assert found["action"].equal(workload.values["action"])


@checks("data_tools.Forest")
def _(result, workload, operation):
    vertices = result.get_tree(workload.root).num_vertices() if operation == "extend" else result
    assert vertices == 5


@checks("data_tools.Schedulers")
def _(result, workload):
    before = {name: getattr(workload.target, name) for name in ("linear", "stepped", "custom")}
    workload.call()
    assert all(getattr(workload.target, name) > value for name, value in before.items())


@checks("data_tools.ActionTokens")
def _(actions, workload, tokenizer):
    assert 0 < (actions - workload.actions).abs().max() < 2 / 255


@checks("data_tools.VideoReferences")
def _(clip, workload):
    assert clip.shape == (100,) and (clip.frame_index.diff() >= 99).all()


@checks("data_tools.JoinedVideos")
def _(clip, workload):
    assert clip.frame_index.equal(torch.arange(200).repeat(50))


@checks("data_tools.RobotDataset")
def _(batch, workload):
    assert batch["action"].shape == (64, 4) and batch["action"].std() > 0.1
