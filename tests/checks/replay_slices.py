import torch

from . import checks


def whole_slices(batch, length, key="step"):
    rows = batch.reshape(-1, length)
    consecutive = (rows[key].diff() == 1).all() and (rows["trajectory"].diff() == 0).all()
    return batch.numel() == 256 and consecutive


@checks("replay_slices.Option")
def _(batch, workload, option):
    batches = [batch, *(workload.call() for _ in range(20))]
    assert all(batch["step"].diff().median() == 1 or option == "pad_output" for batch in batches)
    assert batch["observation"].isfinite().all()
    if option in ("short_slices", "span"):
        assert 64 <= min(map(len, batches)) < 256
    elif option == "pad_output":
        assert {len(batch) for batch in batches} == {256}
        assert not all(batch["collector", "mask"].all() for batch in batches)
    else:
        assert all(whole_slices(batch, 32) for batch in batches)
    if option == "unshuffled":
        assert (batch["trajectory"].diff() >= 0).all()


@checks("replay_slices.TwoDimensional")
def _(batch, workload, sampler):
    assert batch.shape == (256,) and len((batch["step"] // 1250).unique()) > 1
    assert bool(whole_slices(batch, 32)) == sampler.endswith("slice")
    assert ("prioritized" in sampler) == bool({"priority_weight", "_weight"} & set(batch.keys()))


@checks("replay_slices.BoundaryCache")
def _(batch, workload, cache, layout, steps):
    assert batch.shape == ((32, 8) if layout == "batch_time" else (256,))
    assert whole_slices(batch, 8, "step_count")
    assert (batch["index"].reshape(32, 8).diff() == 1).all() == (layout != "fragmented")


@checks("replay_slices.Boundaries")
def _(result, workload, cache_values, steps, episode):
    pairs = result[0][0].view(256, 2)
    assert (pairs.diff() == 1).all() and (pairs[:, 1] % episode != 0).all()
    assert pairs.max() > steps // 2


@checks("replay_slices.Windows")
def _(result, workload, *params):
    index, info = result
    episode = params[2] if len(params) == 3 else 256
    windows = (index[0] if isinstance(index, tuple) else index).view(256, 109)
    assert ((windows // episode).diff() == 0).all() and windows.diff().max() == 1
    assert info["validity_mask"].any() and not info["validity_mask"].all()


@checks("replay_slices.BoundaryKernel")
def _(result, workload, mode):
    from_start, to_stop = result
    assert from_start.cpu().equal(torch.linspace(0, 999_999, 256).long() % 256)
    assert ((from_start + to_stop)[:-1] == 255).all()
