import multiprocessing

from . import checks, finite


@checks(
    "collectors_loads.Images", "collectors_loads.AttachedBuffer", "collectors_loads.ManyWorkers"
)
def _(result, workload, *params):
    written = workload.buffer.write_count
    workload.call()
    assert workload.buffer.write_count - written >= 64
    actions = workload.buffer[:]["action"].float()
    assert actions.std() > 0.1 and actions.abs().max() <= 1 and actions.any(-1).all()


@checks("collectors_loads.ManyTrajectories")
def _(result, workload):
    written = workload.buffer.write_count
    workload.call()
    assert workload.buffer.write_count - written == 32 * 128
    assert workload.buffer[:16]["next", "done"].flatten().tolist() == ([False] * 7 + [True]) * 2


@checks("collectors_loads.Preempted")
def _(batch, workload):
    assert len(multiprocessing.active_children()) >= 2 and batch["action"].abs().max() > 0
    assert 50 <= (batch["collector", "traj_ids"] >= 0).sum() <= 100


@checks("collectors_loads.CompactObservations")
def _(batch, workload, floats):
    assert batch["observation"].shape == (4, 32, floats) and "observation" not in batch["next"]
    assert finite(batch["observation"])


@checks("collectors_loads.SlowBatch")
def _(batch, workload):
    assert batch.shape == (2, 2) and len(multiprocessing.active_children()) >= 2
    assert workload.track_time_beyond_the_envs() >= 0


@checks("collectors_loads.WeightUpdate")
def _(result, workload, policy):
    assert workload.batch()["action"].any()
    workload.weights.zero_()
    workload.call()
    # Asynchronous workers finish their batches with the old weights first.
    assert any(not workload.batch()["action"].any() for _ in range(6))


@checks("collectors_loads.WideEnv")
def _(batch, workload):
    assert batch["action"].shape == (workload.rows, 8, 1) and batch["action"].all()


@checks("collectors_loads.AsyncBatched")
def _(batch, workload, transport, resets, envs):
    assert batch.numel() == 256 and finite(batch["action"]) and batch["action"].any()
    assert batch["next", "reward"].max() <= (16 if resets == "slow_reset" else 200)
    if transport.startswith("process_slots"):
        assert workload.collector.server_backend == "process"
