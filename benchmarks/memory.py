"""The memory that a workload itself needs, workers and GPU included, and whether it grows."""

import multiprocessing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictSequential

from .support import absent, buffers, collection, figures, meter, probes, resident
from .support.devices import DEVICES
from .support.toy_envs import IdleEnv
from .support.training import Program
from .support.workload import Call, Points

with absent.tolerated():
    from torchrl.envs import ParallelEnv


class _ReportingEnv(IdleEnv):
    """Tells the meter what a spawned worker holds on the GPU."""

    def __init__(self, notes: Path, *batch: int, **options: Any) -> None:
        super().__init__(*batch, **options)
        self._notes = notes
        if multiprocessing.parent_process():
            meter.note_start(notes)

    def _step(self, tensordict: Any) -> Any:
        meter.note_gpu_memory(self._notes)
        return super()._step(tensordict)


class _Metered(collection.Collecting):
    param_names = ["work", "device"]
    sizes = {}

    def build(self, work: str) -> Call:
        resident.require_support()
        if self.device == "cuda":
            # Loads the context and the kernels, which take far more than the workload.
            self._work_of("collect" if work == _IN_WORKERS else work)()
        self.meter = self.cleanup.enter_context(resident.metering())
        return self._work_of(work)

    def _work_of(self, work: str) -> Call:
        if work == "rollout":
            env = IdleEnv(4, pixels=True, device=self.device)
            return partial(env.rollout, 32, break_when_any_done=False)
        if work.startswith("collect"):
            kind = "single" if work == "collect" else "sync"
            policy = self.policy()
            spawned = kind == "sync" and self.device == "cuda"
            make: Call = partial(_ReportingEnv, self.meter.notes) if spawned else IdleEnv
            collector = self.collector(kind, policy, self.env_maker(make, pixels=True))
            self.cleanup.callback(collector.shutdown)
            return partial(next, iter(collector))
        if work.startswith("sample"):
            sampler = "random" if work == "sample" else "prioritized"
            return self._extend_and_sample(
                buffers.empty_buffer("tensor", sampler, 512, self.device)
            )
        return Program(work.removeprefix("train_"), self.device, self.cleanup).iterate

    def _extend_and_sample(self, buffer: Any) -> Call:
        frames = torch.ones(1, 4, 84, 84, dtype=torch.uint8, device=self.device)
        buffer.extend(TensorDict(pixels=frames, batch_size=1).expand(512).copy())

        def step() -> Any:
            buffer.extend(TensorDict(pixels=frames, batch_size=1))
            return buffer.sample()

        return step


_WORK = [
    *("rollout", "collect", "sample", "sample_prioritized"),
    *("train_ppo", "train_sac", "train_dqn"),
]
_IN_WORKERS = "collect_in_workers"
_STRETCH = 8


class Peak(_Metered):
    """What building the workload keeps, and the most that three calls add to it.

    Batches of images are a large part of it, so that one more copy of a batch shows.
    """

    version = "1"
    params = [[*_WORK, _IN_WORKERS], DEVICES]
    gate = [{"work": ["collect", _IN_WORKERS, "sample", "train_sac"]}]
    multiprocess = [{"work": _IN_WORKERS}]
    floor = 1_000_000

    @figures.sampled("bytes")
    def track_own_peak(self, *_: Any) -> int:
        self.meter.forget_peaks()
        for _call in range(3):
            self.call()
        return self.meter.peak()


class Growth(_Metered):
    """Bytes that each iteration of a loop leaves behind."""

    version = "1"
    params = [_WORK, DEVICES]
    gate: Points = [{"work": ["collect", "sample", "train_sac"]}]
    warmup_calls = 8
    floor = 500

    @figures.sampled("bytes")
    def track_growth_per_iteration(self, *_: Any) -> float:
        return probes.growth(self._level_after_call, _STRETCH)[0]

    def _level_after_call(self) -> list[int]:
        self.call()
        return [self.meter.in_use()]


class GrowthWithWorkers(Growth):
    """Coarser: a worker's memory is known only to the page."""

    params = [[_IN_WORKERS], DEVICES]
    gate: Points = []
    multiprocess: Points = [{}]
    floor = 16_000


class GrowthOfBackward(Growth):
    """Forward and backward through ten tensordict modules of `Linear(250, 250)`, on 100 rows."""

    params = [["sequential"], DEVICES]
    gate: Points = []

    def _work_of(self, work: str) -> Call:
        layers = (torch.nn.Linear(250, 250, device=self.device) for _ in range(10))
        network = TensorDictSequential(*(TensorDictModule(layer, ["x"], ["x"]) for layer in layers))
        batch = TensorDict(x=torch.randn(100, 250, device=self.device), batch_size=100)
        self.network = network
        return lambda: network(batch.copy())["x"].sum().backward()


class GrowthOfParallelEnv(GrowthWithWorkers):
    """Rollouts of two parallel envs, under a policy whose weights need gradients."""

    params = [["policy_with_gradients"], ["cpu"]]

    def _work_of(self, work: str) -> Call:
        env = ParallelEnv(2, IdleEnv)
        self.cleanup.callback(env.close)
        return partial(env.rollout, 15, collection.policy("cpu"), break_when_any_done=False)


class PeakOfSparseBuffer(Peak):
    """A buffer for a million images of 32 x 32, which is 1 GB, gets 100 of them at a time."""

    params = [["tensor"], ["cpu"]]
    gate: Points = []
    multiprocess: Points = []

    def _work_of(self, work: str) -> Call:
        self.buffer = buffer = buffers.empty_buffer(work, "random", 1_000_000, "cpu")
        images = TensorDict(pixels=torch.ones(100, 32, 32, dtype=torch.uint8), batch_size=100)
        return lambda: buffer.extend(images.copy())
