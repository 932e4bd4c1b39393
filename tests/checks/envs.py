from . import checks, finite


@checks("envs.Cheetah")
def _(rollout, workload, env, steps):
    assert rollout.shape == ((3, steps) if env in ("serial", "parallel") else (steps,))
    assert finite(rollout["next", "reward"]) and rollout["velocity"].std() > 0.1
    if env == "step_counter":
        assert rollout["next", "done"].sum() == steps // 50


@checks("envs.NonTensor")
def _(rollout, workload, env, break_when_any_done, steps):
    assert rollout.shape == ((steps,) if env == "single" else (2, steps))
    first_env = rollout if env == "single" else rollout[0]
    assert first_env[-1]["next", "count"] == steps
    assert not rollout["next", "done"].any() and finite(rollout["next", "reading"])


@checks("envs.StepMDP")
def _(step, workload, layout, *choices):
    entries = step["agent"] if layout == "nested" else step
    kept = {choice.removeprefix("keep_") for choice in choices if choice.startswith("keep_")}
    assert set(entries.keys()) == kept | {"observation"}
    assert entries["observation"] == 1


@checks("envs_overhead.Idle")
def _(rollout, workload, kind):
    rows = {"bare": (), "transformed": (), "serial": (2,), "parallel": (2,)}.get(kind, (16,))
    assert rollout.shape == (*rows, 30)
    episodes = [30 // (10 + row) for row in range(16)] if rows == (16,) else [3] * max(rows or [1])
    assert rollout["next", "done"].view(-1, 30).sum(1).tolist() == episodes
    if kind.endswith("transformed"):
        assert (rollout["next", "episode_reward"] == rollout["next", "step_count"]).all()
        assert rollout["next", "step_count"].max() == (25 if rows else 10)


@checks("envs_overhead.Wrapped")
def _(rollout, workload, library):
    assert len(rollout) == len(workload.raw()) == 50 and rollout["action"].std() > 0.1
    assert workload.track_ratio_to_raw() > 0
