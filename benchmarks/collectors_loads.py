"""Collectors under load: large observations, slow envs, many workers and many weights."""

import importlib
import inspect
import multiprocessing
import time
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule

from .support import absent, collection, figures, real, simulators, skips
from .support.bridges import collector_class
from .support.devices import DEVICES
from .support.payload_env import PayloadEnv
from .support.toy_envs import IdleEnv
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import collectors, data, envs, modules


class _Collecting(Workload):
    gate: Points = []

    def start(self, kind: str, env: Any, frames: int, policy: Any = None, **options: Any) -> Call:
        """Returns the call that takes the next batch. Without a policy, actions are random."""
        self.collector = collector_class(kind)(
            env, policy, frames_per_batch=frames, total_frames=-1, **options
        )
        self.cleanup.callback(self.collector.shutdown)
        return partial(next, iter(self.collector))

    def new_buffer(self, frames: int, device: str = "cpu") -> Any:
        """It holds two batches, so that the warm-up has touched all of its memory."""
        self.buffer = data.ReplayBuffer(storage=data.LazyTensorStorage(2 * frames, device=device))
        return {"replay_buffer": self.buffer, "extend_buffer": True}

    def share_buffer(self, env: Any) -> None:
        single = collector_class("single")(env, None, frames_per_batch=4, total_frames=-1)
        collection.share_with_workers(self.buffer, single)


class Images(_Collecting):
    """Frames of 4 x 84 x 84 floats reach a buffer: the collector writes them, or its caller."""

    version = "1"
    param_names = ["writer", "frames", "device"]
    params = [["caller", "collector"], [100, 200], DEVICES]
    gate = [{"writer": "collector", "frames": 100}]
    image_size = 84
    sizes = {"frames": real.LENGTH, "image_size": real.CAMERA}

    def build(self, writer: str, frames: int) -> Call:
        env = PayloadEnv((4, self.image_size, self.image_size), actions=4, device=self.device)
        attached = self.new_buffer(frames, self.device)
        if writer == "collector":
            return self.start("single", env, frames, **attached)
        batch = self.start("single", env, frames)
        return lambda: self.buffer.extend(batch())

    def time_batch(self, *_: Any) -> None:
        self.call()


class AttachedBuffer(_Collecting):
    """100 frames of a simulator, or 64 of 65,536 floats, go to an attached buffer on the CPU."""

    version = "1"
    param_names = ["collector", "env", "device"]
    params = [["single", "sync"], ["cheetah", "pong", "payload"], DEVICES]
    invalid = [
        {"collector": "sync", "env": "pong"},
        {"collector": "single", "env": "payload"},
        {"env": "payload", "device": "cuda"},
    ]
    # A worker's start decides what it copies to the buffer, in lines that every collector runs.
    gate = [{"collector": "sync", "env": "payload"}]
    multiprocess = [{"collector": "sync"}]
    workers = 2
    sizes = {"workers": (real.WORKERS, {"collector": ["sync"]})}

    def build(self, kind: str, env: str) -> Call:
        makers: dict[str, Call] = {
            "cheetah": partial(simulators.short_cheetah, self.device),
            "pong": simulators.short_pong,
            "payload": partial(PayloadEnv, (65_536,)),
        }
        make = makers[env]
        # Made here for every kind, so that a missing simulator skips before workers start.
        one, frames = make(), self.workers * (32 if env == "payload" else 50)
        attached = self.new_buffer(frames)
        if kind == "sync":
            self.share_buffer(one)
        source = one if kind == "single" else [make] * self.workers
        return self.start(kind, source, frames, device=self.device, **attached)

    def time_batch(self, *_: Any) -> None:
        self.call()


class ManyTrajectories(_Collecting):
    """32 steps of 128 envs. Their episodes of eight steps go to an attached buffer, whole."""

    version = "1"
    gate: Points = [{}]
    rows = 128
    sizes = {"rows": real.ENVS}

    def build(self) -> Call:
        skips.require_release("0.12", "trajs_per_batch")
        env, frames = IdleEnv(self.rows), 32 * self.rows
        env._lengths.fill_(8)
        has_modes = (
            "replay_write_mode" in inspect.signature(collector_class("single").__init__).parameters
        )
        whole = {"replay_write_mode": "trajectory"} if has_modes else {"trajs_per_batch": 32}
        return self.start("single", env, frames, **whole, **self.new_buffer(frames))

    def time_batch(self) -> None:
        self.call()


class ManyWorkers(_Collecting):
    """Asynchronous workers write Pong to one buffer. A call waits for 100 frames of each env."""

    version = "1"
    param_names = ["workers", "envs_per_worker"]
    params = [[2, 16], [1, 2]]
    invalid = [{"workers": 16, "envs_per_worker": 2}]
    multiprocess: Points = [{}]
    # Each worker runs a batch ahead, so one call alone could time only their hand-over.
    number = 4
    warmup_calls = 1
    timeout = 600
    sizes = {"workers": real.WORKERS}

    def build(self, workers: int, envs_per_worker: int) -> Call:
        make: Call = simulators.short_pong
        if envs_per_worker > 1:
            make = partial(envs.ParallelEnv, envs_per_worker, make)
        frames = 100 * envs_per_worker
        attached = self.new_buffer(frames)
        self.buffer.append_transform(lambda steps: steps.reshape(-1), invert=True)
        self.share_buffer(make())
        batch = self.start("async", [make] * workers, frames, **attached)
        self.throughput = "frames", frames * workers
        return lambda: [batch() for _ in range(workers)]

    def time_round(self, *_: Any) -> None:
        self.call()


class Preempted(_Collecting):
    """Two workers on cheetah-run. The first to finish its 50 frames interrupts the other."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    multiprocess: Points = [{}]

    def build(self) -> Call:
        # Earlier releases can interrupt both workers after a step or two, which would look fast.
        skips.require_release("0.14", "Preemption that waits for a worker")
        make = partial(simulators.short_cheetah, self.device)
        make().close()
        options = {"preemptive_threshold": 0.9, "cat_results": "stack", "device": self.device}
        return self.start("sync", [make, make], 100, **options)

    def time_batch(self, *_: Any) -> None:
        self.call()


class CompactObservations(_Collecting):
    """128 frames from four parallel envs, without the next observations."""

    version = "1"
    param_names = ["floats"]
    params = [[65_536, 262_144]]
    multiprocess: Points = [{}]

    def build(self, floats: int) -> Call:
        skips.require_release("0.13", "compact_obs")
        env = envs.ParallelEnv(4, partial(PayloadEnv, (floats,)))
        return self.start("single", env, 128, compact_obs=True)

    def time_batch(self, *_: Any) -> None:
        self.call()


class SlowBatch(_Collecting):
    """Two synchronous workers whose envs sleep for 1.1 s a batch."""

    version = "1"
    multiprocess: Points = [{}]
    warmup_calls = 1

    def build(self) -> Call:
        return self.start("sync", [partial(PayloadEnv, step_seconds=0.55)] * 2, 4)

    def time_batch(self) -> None:
        self.call()

    @figures.attributes(floor=0.05)
    @figures.sampled("seconds")
    def track_time_beyond_the_envs(self) -> float:
        started = time.perf_counter()
        self.call()
        return time.perf_counter() - started - 1.1


def _policy(inputs: int, outputs: int, widths: list[int]) -> Any:
    network = modules.MLP(in_features=inputs, out_features=outputs, num_cells=widths)
    return TensorDictModule(network, ["observation"], ["action"])


class WeightUpdate(_Collecting):
    """A policy's weights go to two workers.

    `wide_async` takes a batch of 64 and sends two million weights through shared memory.
    `deep_piped` sends 130 small tensors through `MultiProcessWeightSyncScheme`.
    """

    version = "1"
    param_names = ["policy"]
    params = [["wide_async", "deep_piped"]]
    multiprocess: Points = [{}]

    def build(self, policy: str) -> Call:
        scheme = skips.api("torchrl.weight_update", "MultiProcessWeightSyncScheme", "0.11")
        two = [partial(PayloadEnv, (7,), actions=7)] * 2
        actor = _policy(7, 7, [1024] * 3 if policy == "wide_async" else [64] * 64)
        # Copies: the workers would see a change to shared weights without any update.
        self.weights = TensorDict.from_module(actor).data.clone()
        if policy == "deep_piped":
            self.batch = self.start(
                "sync", two, 20, actor, weight_sync_schemes={"policy": scheme()}
            )
            self.batch()
            return partial(self.collector.update_policy_weights_, self.weights)
        # As in collectors.py: one call alone could time the hand-over of a finished batch.
        self.number = 4
        self.batch = self.start("async", two, 64, actor)

        def collect_and_update() -> None:
            self.batch()
            self.collector.update_policy_weights_(self.weights)

        return collect_and_update

    def time_update(self, *_: Any) -> None:
        self.call()


class WideEnv(_Collecting):
    """Eight steps of 4,096 envs with 1,024 observations, under a policy in CUDA graphs."""

    version = "1"
    param_names = ["device"]
    params = [["cuda"]]
    warmup_calls = 3
    rows = 4096

    def build(self) -> Call:
        skips.require_compiler()
        self.cleanup.callback(torch.compiler.reset)
        env = PayloadEnv((1024,), rows=(self.rows,), device=self.device)
        policy = _policy(1024, 1, [64, 64]).to(self.device)
        options = {"compile_policy": {"mode": "reduce-overhead", "warmup": 1}}
        return self.start("single", env, 8 * self.rows, policy, device=self.device, **options)

    def time_compiled(self, *_: Any) -> None:
        self.call()


def _pixel_policy(width: int) -> Any:
    convolutions = modules.ConvNet(
        in_features=3,
        num_cells=[16, 32, 32],
        kernel_sizes=[8, 4, 3],
        strides=[4, 2, 1],
        activation_class=torch.nn.ReLU,
    )
    head = modules.MLP(32 * 7 * 7, 6, num_cells=[width] * 2, activation_class=torch.nn.ReLU)
    network = torch.nn.Sequential(_Scale(), convolutions, head, torch.nn.Tanh())
    return TensorDictModule(network, ["observation"], ["action"])


class _Scale(torch.nn.Module):
    def forward(self, pixels: Any) -> Any:
        return pixels / 255


_TRANSPORTS: dict[str, dict[str, Any]] = {
    "queue": {"transport": "driver", "env_exchange": "queue"},
    "shm": {"transport": "driver", "env_exchange": "shm"},
    "shm_grouped": {"transport": "driver", "env_exchange": "shm", "envs_per_worker": 4},
    "shm_cudagraph": {"transport": "driver", "env_exchange": "shm"},
    "process_slots": {"transition_chunk_size": 1},
    "process_slots_chunked": {"transition_chunk_size": 64},
    "threads": {"transport": "driver", "env_backend": "threading"},
}
_VARIANTS = [name for name in _TRANSPORTS if name not in ("shm", "process_slots")]


class AsyncBatched(_Collecting):
    """256 frames of 3 x 84 x 84 from envs that take 1 ms a step, under a convolutional policy.

    `parallel_env` is the plain collector, for comparison. With `slow_reset`, episodes have 16
    steps and one env takes 200 ms to reset.
    """

    version = "1"
    param_names = ["transport", "resets", "envs", "device"]
    params = [["parallel_env", *_TRANSPORTS], ["uniform", "slow_reset"], [8, 32, 64], DEVICES]
    invalid = [
        {"envs": [32, 64], "device": "cpu"},
        {"envs": 8, "device": "cuda"},
        {"transport": "shm_cudagraph", "device": "cpu"},
        {"transport": _VARIANTS, "resets": "slow_reset"},
        {"transport": ["parallel_env", *_VARIANTS], "envs": 64},
        {"resets": "slow_reset", "envs": 64},
    ]
    multiprocess: Points = [{}]
    # The envs run ahead, so one call alone could time the hand-over of finished frames.
    number = 4
    warmup_calls = 1

    def build(self, transport: str, resets: str, count: int) -> Call:
        slow = resets == "slow_reset"
        make = partial(PayloadEnv, (3, 84, 84), dtype=torch.uint8, actions=6, step_seconds=0.001)
        makers = [
            partial(make, episode_steps=16 if slow else 200, reset_seconds=0.2 * (slow and not i))
            for i in range(count)
        ]
        policy = partial(_pixel_policy, 256 if self.device == "cpu" else 1024)
        devices = {"policy_device": self.device, "storing_device": "cpu"}
        if transport == "parallel_env":
            env = envs.ParallelEnv(count, makers, num_threads=1)
            return self.start("single", env, 256, policy(), env_device="cpu", **devices)
        skips.require_release("0.14", "AsyncBatchedCollector with these transports")
        server = importlib.import_module("torchrl.modules.inference_server")
        static = {"static_batch_size": count} if transport == "shm_cudagraph" else {}
        arguments = {"env_backend": "multiprocessing", **_TRANSPORTS[transport]}
        # Before `env_exchange` came, `transport` took no name.
        skips.require_arguments(collectors.AsyncBatchedCollector, [*arguments, "env_exchange"])
        if transport.startswith("process_slots"):
            # Left to itself it would spawn the workers, where the other transports fork them.
            arguments["transport"] = server.ProcessSlotTransport(
                make().fake_tensordict().select("observation"),
                TensorDict(action=torch.zeros(6), policy_version=torch.tensor(0)),
                num_slots=count,
                ctx=multiprocessing.get_context(),
            )
        self.collector = collectors.AsyncBatchedCollector(
            makers,
            policy_factory=policy,
            frames_per_batch=256,
            server_config=server.InferenceServerConfig(
                max_batch_size=count, timeout=0.001, **static
            ),
            device_config=server.InferenceDeviceConfig(output_device="cpu", **devices),
            **arguments,
        )
        self.cleanup.callback(self.collector.shutdown)
        return partial(next, iter(self.collector))

    def time_batch(self, *_: Any) -> None:
        self.call()
