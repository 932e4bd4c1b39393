import multiprocessing

from . import checks, finite


@checks("collectors.Cheetah", "collectors.Pong")
def _(batch, workload, kind):
    assert batch.numel() == 100 and batch["next", "step_count"].max() == 50
    assert len(multiprocessing.active_children()) == (0 if kind == "single" else 2)
    if type(workload).__name__ == "Pong":
        assert batch["pixels"].shape[-3:] == (210, 160, 3) and batch["pixels"].any()
    else:
        assert batch["velocity"].std() > 0.1


@checks("collectors_neural.Batch")
def _(batch, workload, kind, into):
    if into == "buffer":
        assert batch is None and len(workload.buffer) == 256
        written = workload.buffer.write_count
        workload.call()
        assert workload.buffer.write_count > written
        batch = workload.buffer[:]
    assert batch.numel() == (256 if into == "buffer" else 128) and batch["next", "done"].any()
    assert batch["action"].std() > 0.1 and finite(batch["action"])
    assert (batch["next", "reward"] == 1).all()
    assert len(multiprocessing.active_children()) >= (0 if kind == "single" else 2)


@checks("collectors_neural.WeightSync")
def _(result, workload):
    # One of the two sets of weights is all zeros.
    acting = []
    for _ in range(3):
        workload.call()
        acting.append(bool(next(workload.batches)["loc"].any()))
    assert acting in ([True, False, True], [False, True, False])


@checks("collectors_neural.Lifetime")
def _(batch, workload, kind):
    assert (
        batch.numel() == 128 and finite(batch["action"]) and not multiprocessing.active_children()
    )
