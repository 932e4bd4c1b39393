import torch

from . import checks


@checks("replay.Sample", "replay.Iterate")
def _(batch, workload, storage, sampler):
    assert batch.shape == (256,)
    assert batch["camera", "pixels"].shape == (256, 3, 32, 32) and batch["vector"].std() > 0.5
    if sampler == "without_replacement":
        assert len(batch["index"].unique()) == 256
    if sampler == "prioritized":
        assert {"priority_weight", "_weight"} & set(batch.keys())
    if sampler == "slice":
        trajectories = batch["trajectory"].view(8, 32)
        assert (trajectories == trajectories[:, :1]).all()
    for _ in range(45):  # More than an epoch.
        assert 0 < len(workload.call()) <= 256


@checks("replay.Populate")
def _(buffer, workload, storage, sampler):
    assert len(buffer) == 400 and buffer[399]["vector"].shape == (5,)
    workload.renew()
    assert len(workload._subject[0]) == 0


@checks("replay.ExtendAndSample")
def _(sample, workload, capacity, mode):
    assert sample.shape == (3, 1) and len(workload._subject) == capacity
    assert torch.isin(sample, workload._subject[:]).all()


@checks("replay_training.Write")
def _(result, workload, operation, storage, sampler):
    workload.new["observation"] = torch.randn_like(workload.new["observation"])
    index = workload.call()
    assert len(workload.buffer) == 4096
    index = int(index) if operation == "add" else index
    assert workload.buffer[index]["observation"].equal(workload.new["observation"])


@checks("replay_training.Priorities")
def _(result, workload, source):
    workload.buffer.update_priority(workload.sampled["index"], 1.0)
    workload.call()
    favoured = torch.isin(workload.buffer.sample()["index"], workload.sampled["index"])
    assert favoured.sum() > 128


@checks("replay_training.Prefetch")
def _(batches, workload, prefetch):
    assert [len(batch) for batch in batches] == [256] * 16
    assert not batches[0]["index"].equal(batches[1]["index"])


@checks("replay_training.Compressed")
def _(result, workload, operation):
    if operation == "extend":
        workload.items["vector"].normal_()
        workload.call()
        result = workload.buffer[list(range(16))]
    assert len(result) == len(workload.buffer) == 16
    for item in result.unbind(0):
        (source,) = [it for it in workload.items if it["vector"].equal(item["vector"])]
        assert item["camera", "pixels"].equal(source["camera", "pixels"])


@checks("replay_training.Checkpoint")
def _(result, workload, operation, sampler):
    buffer, folder = workload.buffer, workload.folder
    save = workload.call if operation == "save" else lambda: buffer.dumps(folder)
    load = workload.call if operation == "load" else lambda: buffer.loads(folder)
    saved = buffer[:].clone().set("observation", torch.randn(4096, 8))
    buffer.extend(saved.clone())
    save()
    buffer.extend(saved.clone().zero_())
    load()
    assert buffer[:]["observation"].equal(saved["observation"])


@checks("replay_samplers.Consume")
def _(batch, workload):
    steps = torch.cat([batch["step"], *(workload.call()["step"] for _ in range(10))])
    first = steps[steps >= 0]
    assert len(first.unique()) == len(first) > 2000, "a step came twice"
    assert len(first) < len(steps) and len(workload.buffer) == 10_000


@checks("replay_samplers.")
def _(batch, workload, sampler, capacity=10_000, fill=10_000):
    steps = batch["step"]
    assert steps.numel() == 256 and steps.max() < fill and len(steps.unique()) > 100
    if "slice" in sampler:
        assert (steps.view(8, 32).diff() == 1).all()
        assert (batch["trajectory"].view(8, 32).diff() == 0).all()
    if sampler == "without_replacement":
        assert len(steps.unique()) == 256
    for _ in range(45):  # More than an epoch.
        assert workload.call()["step"].numel() == 256


@checks("replay_samplers.Option")
def _(batch, workload, option):
    assert len(batch) == 64 and len(batch["step"].unique()) > 32
    if option == "unshuffled":
        assert (batch["step"].diff() == 1).all()
    if option.startswith("priority"):
        assert len(batch.get("priority_weight", batch.get("_weight", None)).unique()) > 1
    if option == "max_staleness":
        assert batch["trajectory"].min() == 98
    if option.startswith("group"):
        assert (batch["trajectory"].view(8, 8).diff() == 0).all()
        chosen = {
            "group_recency": {*range(32, 40)},
            "group_reward": {*range(8)},
            "group_variance": {*range(4), *range(36, 40)},
        }
        assert set(batch["step_count"].tolist()) <= chosen.get(option, {*range(40)})


@checks("replay_samplers.PriorityReduction")
def _(result, workload, reduction):
    errors = workload.batch["td_error"].mul_(2)
    workload.call()
    stored = workload.buffer.sampler._sum_tree[int(workload.batch["index"].flatten()[0])]
    assert abs(stored - getattr(errors[0], reduction)()) < 1e-2


@checks("replay_samplers.PromptGroups")
def _(batch, workload, items):
    assert (batch["prompt"].view(8, 8).diff() == 0).all() and len(batch["prompt"].unique()) == 8


@checks("replay_samplers.LargePrioritized", "replay_samplers.PrioritizedPlacement")
def _(index, workload, size):
    items = size if isinstance(size, int) else 1_000_000
    # A uniform draw has a mean of a half.
    assert len(index) == 65_536 and 0.57 < index.double().mean() / items < 0.63
