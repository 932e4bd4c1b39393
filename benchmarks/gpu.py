"""Sizes at which a large GPU, and not Python, is meant to set the time. CUDA only.

Their sizes are already those of users, so they declare no axes. The tests lower `rows`, `batch`,
`trajectories` or `envs` to check the cases without a GPU.
"""

from functools import partial
from typing import Any

import torch
from tensordict import TensorDict

from . import estimators, estimators_modules, losses, policies, recurrent, transforms
from .support import absent, loss
from .support.figures import variant
from .support.skips import require_extension
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data

_CUDA = ["cuda"]


def _first_rows(self: Workload) -> Any:
    """The first 16 rows of a result. The gate saves outputs to disk, and whole ones take GiBs."""
    return Workload.outputs(self)[:16]


class Loss(loss.Loss):
    """Forward and backward on 131,072 transitions: the batches of `losses`, repeated."""

    version = "1"
    param_names = ["loss", "device"]
    params = [["DQN", "SAC", "TD3", "ClipPPO", "IQL"], _CUDA]
    gate: Points = [{"measure": ["time", "track"]}]
    rows = 131_072
    sizes = {}

    def make(self) -> tuple[Any, Any]:
        module, batch = getattr(losses, self._name)().make()
        return module, batch[torch.arange(self.rows * len(batch) // batch.numel()) % len(batch)]

    def build(self, name: str, mode: str = "eager") -> Call:
        self._name = name
        return super().build("backward", mode)


class Returns(Workload):
    """The vectorised estimators, on 4,096 trajectories of 1,024 steps."""

    version = "1"
    param_names = ["estimator", "device"]
    params = [["gae", "td_lambda"], _CUDA]
    rows = 4096

    def build(self, estimator: str, form: str = "vectorised") -> Call:
        return estimators.estimate(estimator, form, (self.rows, 1024, 1), 0.95, self.device)

    def time_estimate(self, *_: Any) -> None:
        self.call()


class WithCritic(estimators_modules.WithCritic):
    """1,024 trajectories of 64 steps, with 1 GiB of observations and 1 GiB of next ones."""

    version = "1"
    params = [["gae", "gae_shifted"], [4096], _CUDA]
    gate: Points = [{}]
    trajectories = 1024
    sizes = {}
    outputs = _first_rows


class Recurrent(policies.Recurrent):
    """512 sequences of 64 steps, with 1,024 hidden units."""

    version = "1"
    params = [["lstm", "gru"], ["sequence"], _CUDA]
    batch, hidden = 512, 1024
    sizes = {}
    outputs = _first_rows


class Resets(recurrent.Resets):
    """256 sequences of 128 steps, with 512 hidden units."""

    version = "1"
    params = [recurrent.CELLS, ["pad", "scan", "triton"], _CUDA]
    batch = 256
    sizes = {}
    outputs = _first_rows
    time_compiled = variant(
        recurrent.Resets.time_compiled, params=[*params[:2], ["default"], _CUDA]
    )


class RecurrentTraining(recurrent.Training):
    """4,096 sequences of 64 steps, with 256 hidden units. 3% of the steps are resets."""

    version = "1"
    params = [
        recurrent.CELLS,
        ["pad", "scan", "scan_recompute", "triton", "triton_recompute"],
        _CUDA,
    ]
    gate: Points = []
    batch, length, hidden, reset_rate = 4096, 64, 256, 0.03
    sizes = {}
    outputs = _first_rows


class Pixels(transforms.Pixels):
    """2,048 envs with images of 96 x 96: a reset and four steps."""

    version = "1"
    params = [["to_tensor_image", "chain"], _CUDA]
    gate: Points = [{}]
    envs, length = 2048, 4
    sizes = {}
    outputs = _first_rows


class Replay(Workload):
    """Batches of 16,384 stacks of Atari frames, in a full buffer of four batches (1.7 GiB)."""

    version = "1"
    param_names = ["operation", "device"]
    params = [["sample", "sample_slices", "sample_prioritized", "extend"], _CUDA]
    rows = 16_384
    outputs = _first_rows

    def build(self, operation: str) -> Call:
        capacity, sampler = 4 * self.rows, data.RandomSampler()
        if operation == "sample_slices":
            sampler = data.SliceSampler(slice_len=16, traj_key="trajectory")
        elif operation == "sample_prioritized":
            require_extension(self.device)
            sampler = data.PrioritizedSampler(capacity, 0.7, 0.5)
        storage = data.LazyTensorStorage(capacity, device=self.device)
        self.buffer = data.TensorDictReplayBuffer(
            storage=storage, sampler=sampler, batch_size=self.rows
        )
        for first in range(0, capacity, self.rows):
            steps = torch.arange(first, first + self.rows, device=self.device)
            pixels = steps.to(torch.uint8).view(-1, 1, 1, 1).repeat(1, 4, 84, 84)
            entries = {"step": steps, "trajectory": steps // 64, "pixels": pixels}
            self.new = TensorDict(entries, [self.rows], device=self.device)
            self.buffer.extend(self.new.copy())
        if operation == "extend":
            return lambda: self.buffer.extend(self.new.copy())
        return partial(self.buffer.sample)

    def time_batch(self, *_: Any) -> None:
        self.call()
