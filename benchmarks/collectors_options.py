"""The collectors' options, one at a time: batches of 128 frames under a neural policy."""

import itertools
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import InteractionType, TensorDictSequential

from .support import absent, collection, options, real, skips
from .support import networks as nets
from .support.collection import Collecting
from .support.devices import DEVICES
from .support.toy_envs import IdleEnv
from .support.workload import Call, Points, Workload, rounded_up

with absent.tolerated():
    from torchrl import collectors, data, modules

_SHARED: options.Options = {
    "split_trajs": ("0.8", {"split_trajs": True}),
    "reset_at_each_iter": ("0.8", {"reset_at_each_iter": True}),
    "postproc": ("0.8", {}),
    "no_buffers": ("0.8", {"use_buffers": False}),
    "policy_factory": ("0.8", {}),
    "padded_trajectories": ("0.14", {"trajs_per_batch": 16, "traj_format": "padded"}),
    "flat_trajectories": ("0.14", {"trajs_per_batch": 16, "traj_format": "cat"}),
    "compact_obs": ("0.13", {"compact_obs": True}),
    "recurrent_policy": ("0.13", {"auto_register_policy_transforms": True}),
}
_SINGLE: options.Options = {
    **_SHARED,
    "set_truncated": ("0.8", {"set_truncated": True}),
    "max_frames_per_traj": ("0.8", {"max_frames_per_traj": 5}),
    "init_random_frames": ("0.8", {"init_random_frames": 2**40}),
    "deterministic": ("0.8", {}),
    "return_same_td": ("0.8", {"return_same_td": True}),
    "plain_module": ("0.8", {}),
    "no_device": ("0.8", {"device": None}),
    "no_traj_ids": ("0.13", {"track_traj_ids": False}),
    "track_policy_version": ("0.13", {"track_policy_version": True}),
    "post_collect_hook": ("0.13", {"post_collect_hook": lambda batch: batch["action"].zero_()}),
    "trajectories_to_buffer": ("0.15", {"replay_write_mode": "trajectory"}),
    "single_trajectories_to_buffer": (
        "0.15",
        {"replay_write_mode": "trajectory", "trajs_per_write": 1},
    ),
    "steps_to_buffer": ("0.8", {"extend_buffer": False}),
    "store_on_cpu": ("0.8", {"storing_device": "cpu"}),
    "env_on_cpu": ("0.8", {"env_device": "cpu"}),
    "no_cuda_sync": ("0.8", {"no_cuda_sync": True}),
    "cudagraph_policy": ("0.8", {"cudagraph_policy": True}),
    "compiled_policy": ("0.8", {"compile_policy": True}),
}
_WORKERS: options.Options = {
    **_SHARED,
    # It fails on batched envs before this release.
    "split_trajs": ("0.11", {"split_trajs": True}),
    "cat_envs": ("0.8", {"cat_results": 0}),
    "cat_time": ("0.8", {"cat_results": -1}),
    "update_at_each_batch": ("0.8", {"update_at_each_batch": True}),
    "uneven_shares": ("0.11", {"frames_per_batch": [32, 96], "cat_results": -1}),
}


class _PlainPolicy(torch.nn.Module):
    """The collector wraps it, and takes its input from the name of the argument."""

    def __init__(self, observations: int) -> None:
        super().__init__()
        self.network = nets.mlp(observations, nets.ACTIONS, 2)

    def forward(self, observation: Any) -> Any:
        return self.network(observation)


def _env(option: str, rows: int, device: str, **sizes: Any) -> Any:
    env = IdleEnv(rows, device="cpu" if option == "env_on_cpu" else device, **sizes)
    if "trajectories" in option:
        # Every 128 frames then complete 16. Otherwise some calls would find theirs ready.
        env._lengths = torch.tensor([[4], [8], [16], [16]], device=device)[torch.arange(rows) % 4]
    return env.add_truncated_keys() if option == "set_truncated" else env


def _recurrent_policy(device: str, observations: int) -> Any:
    memory = modules.GRUModule(
        observations, nets.FEATURES, in_key="observation", out_key="features"
    )
    return TensorDictSequential(memory, nets.head(nets.ACTIONS, "action")).to(device)


class _WithOption(Collecting, Workload):
    param_names = ["option", "device"]
    throughput = "frames", collection.FRAMES

    def batches(self, kind: str, option: str, table: options.Options, **more: Any) -> Call:
        arguments = {"device": self.device, **options.keywords(table, option), **more}
        if "trajs_per_batch" in arguments:
            # At any size, a call must collect whole episodes, and as many as it returns.
            self.envs, self.length = rounded_up(self.envs, 4), rounded_up(self.length, 32)
            arguments["trajs_per_batch"] = self.frames(kind) // 8
        if option == "policy_factory":
            arguments["policy_factory"] = partial(collection.policy, self.device, self.observations)
        elif option == "recurrent_policy":
            arguments["policy"] = _recurrent_policy(self.device, self.observations)
        else:
            arguments.setdefault("policy", self.policy())
        if option == "postproc":
            arguments["postproc"] = data.MultiStep(gamma=0.5, n_steps=3)
        arguments.setdefault("frames_per_batch", self.frames(kind))
        self.throughput = "frames", self.frames(kind)
        collector = self.collector(kind, env=self.env_maker(partial(_env, option)), **arguments)
        self.cleanup.callback(collector.shutdown)
        self.given = set(arguments)
        collector.set_seed(0)
        return partial(next, iter(collector))


class Single(_WithOption):
    """One process, and an env of four rows whose episodes have 10 to 13 steps.

    Where whole trajectories are collected, they have 4 to 16.
    """

    version = "1"
    params = [list(_SINGLE), DEVICES]
    invalid = [
        {
            "option": ["store_on_cpu", "env_on_cpu", "no_cuda_sync", "cudagraph_policy"],
            "device": "cpu",
        }
    ]
    gate = [{"option": "postproc"}]
    sizes = Collecting.sizes | {
        "keys": (real.KEYS, {"option": options.all_but(_SINGLE, "plain_module")})
    }

    def build(self, option: str) -> Call:
        more: dict[str, Any] = {}
        if option == "deterministic":
            more["exploration_type"] = InteractionType.DETERMINISTIC
        if option == "plain_module":
            more["policy"] = _PlainPolicy(self.observations).to(self.device)
        if option in ("cudagraph_policy", "compiled_policy"):
            more["policy"] = nets.deterministic_actor(self.observations).to(self.device)
        if option == "compiled_policy":
            skips.require_compiler()
            self.cleanup.callback(torch.compiler.reset)
        if option.endswith("to_buffer"):
            storage = data.LazyTensorStorage(self.frames("single"), device=self.device)
            self.buffer = more["replay_buffer"] = data.ReplayBuffer(storage=storage)
        return self.batches("single", option, _SINGLE, **more)

    def time_batch(self, *_: Any) -> None:
        self.call()


class Workers(_WithOption):
    """Two synchronous workers, each with the env of `Single`."""

    version = "1"
    params = [list(_WORKERS), DEVICES]
    gate: Points = []
    multiprocess: Points = [{}]
    # `uneven_shares` is of two workers and 128 frames.
    sizes = {
        axis: (size, {"option": options.all_but(_WORKERS, "uneven_shares")})
        for axis, size in (Collecting.sizes | {"workers": real.WORKERS}).items()
    }

    def build(self, option: str) -> Call:
        return self.batches("sync", option, _WORKERS)

    def time_batch(self, *_: Any) -> None:
        self.call()


class AsyncWorker(Workload):
    """`AsyncCollector`: one worker that runs ahead. A call takes four batches."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    gate: Points = []
    multiprocess: Points = [{}]

    def build(self) -> Call:
        collector = skips.api("torchrl.collectors", "AsyncCollector", "0.11")(
            partial(IdleEnv, 4, device=self.device),
            collection.policy(self.device),
            frames_per_batch=collection.FRAMES,
            total_frames=-1,
            device=self.device,
        )
        self.cleanup.callback(collector.shutdown)
        batches = iter(collector)
        return lambda: [next(batches) for _ in range(4)][-1]

    def time_batches(self, *_: Any) -> None:
        self.call()


_BATCHED: options.Options = {
    "postproc": ("0.14", {}),
    "completed_trajectories": ("0.14", {"yield_completed_trajectories": True}),
    "to_buffer": ("0.14", {}),
}


class AsyncBatched(Workload):
    """`AsyncBatchedCollector` takes 120 frames from four envs on threads, in episodes of 10."""

    version = "1"
    param_names = ["option"]
    params = [list(_BATCHED)]
    gate: Points = []
    multiprocess: Points = [{}]
    # The envs run ahead, so one call alone could time the hand-over of finished frames.
    number = 4

    def build(self, option: str) -> Call:
        arguments = options.keywords(_BATCHED, option)
        if option == "postproc":
            arguments["postproc"] = lambda batch: batch.set("doubled", 2 * batch["action"])
        if option == "to_buffer":
            self.buffer = data.ReplayBuffer(storage=data.LazyTensorStorage(240))
            arguments["replay_buffer"] = self.buffer
        skips.require_arguments(collectors.AsyncBatchedCollector, arguments)
        collector = collectors.AsyncBatchedCollector(
            [IdleEnv] * 4,
            policy=collection.policy("cpu"),
            frames_per_batch=120,
            env_backend="threading",
            **arguments,
        )
        self.cleanup.callback(collector.shutdown)
        batches = iter(collector)
        if option == "completed_trajectories":
            return lambda: [next(batches) for _ in range(12)]
        return partial(next, batches)

    def time_batch(self, *_: Any) -> None:
        self.call()


_EVALUATIONS: options.Options = {
    "blocking": ("0.12", {}),
    "background": ("0.12", {}),
    "process": ("0.12", {"backend": "process"}),
    "per_env": ("0.15", {"episode_sampling": "per_env"}),
}


class Evaluate(Workload):
    """`Evaluator` plays eight episodes: in the caller's thread, in its own, or in a process."""

    version = "1"
    param_names = ["mode", "device"]
    params = [list(_EVALUATIONS), DEVICES]
    gate: Points = []
    multiprocess = [{"mode": ["background", "process"]}]

    def build(self, mode: str) -> Call:
        arguments = options.keywords(_EVALUATIONS, mode)
        env, policy = partial(IdleEnv, device=self.device), partial(collection.policy, self.device)
        if mode == "process":
            arguments |= {"env": env, "policy_factory": policy}
        else:
            arguments |= {"env": env(), "policy": policy()}
        evaluator = collectors.Evaluator(num_trajectories=8, max_steps=20, **arguments)
        self.cleanup.callback(evaluator.shutdown)

        def in_background() -> Any:
            evaluator.trigger_eval()
            return evaluator.wait()

        return in_background if mode == "background" else partial(evaluator.evaluate)

    def time_evaluate(self, *_: Any) -> None:
        self.call()


class Profiled(Collecting, Workload):
    """A new collector records its second batch with torch's profiler, and stops."""

    version = "1"
    gate: Points = []
    warmup_calls = 1

    def build(self) -> Call:
        skips.require_release("0.11", "enable_profile")
        policy = self.policy()

        def profile() -> Any:
            traces: list[Any] = []
            collector = self.collector("single", policy)
            collector.enable_profile(
                num_rollouts=2, activities=["cpu"], with_stack=False, on_trace_ready=traces.append
            )
            list(itertools.islice(collector, 3))
            collector.shutdown()
            return traces

        return profile

    def time_profile(self) -> None:
        self.call()


class Updater(Workload):
    """The weight updaters that came before `torchrl.weight_update` copy a policy's weights."""

    version = "1"
    param_names = ["updater", "device"]
    params = [["vanilla", "multi_processed"], DEVICES]
    gate: Points = []

    def build(self, updater: str) -> Call:
        skips.require_release("0.10", "This form of push_weights")
        self.source, self.target = (
            TensorDict.from_module(collection.policy(self.device)).data for _ in range(2)
        )
        if updater == "vanilla":
            pusher = collectors.VanillaWeightUpdater(policy_weights=self.target)
        else:
            pusher = collectors.MultiProcessedWeightUpdater(
                get_server_weights=None, policy_weights={0: self.target}
            )
        return partial(pusher.push_weights, self.source)

    def time_push(self, *_: Any) -> None:
        self.call()
