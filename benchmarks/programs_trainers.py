"""Parts of TorchRL's trainers, and what they do between two updates."""

import os
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from . import losses, losses_offline
from .support import absent, collection, skips
from .support import networks as nets
from .support.bridges import collector_class
from .support.devices import DEVICES
from .support.figures import attributes
from .support.toy_envs import IdleEnv
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data, objectives

_ALGORITHMS = "torchrl.trainers.algorithms"


class FQLUpdate(Workload):
    """One update of `FQLTrainer`: 256 of 32,768 stored transitions, with small networks."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    gate: Points = []

    def build(self, mode: str = "eager") -> Call:
        trainer_class = skips.api(_ALGORITHMS, "FQLTrainer", "0.15")
        self.loss = losses_offline.FQL().make()[0].to(self.device)
        self.loss.make_value_estimator(gamma=0.99)
        buffer = data.TensorDictReplayBuffer(storage=data.LazyTensorStorage(32_768), batch_size=256)
        buffer.extend(nets.transitions(32_768))
        if mode != "eager":
            skips.require_compiler()
            self.cleanup.callback(torch.compiler.reset)
        trainer = trainer_class(
            loss_module=self.loss,
            optimizer=torch.optim.Adam(self.loss.parameters(), 3e-4),
            replay_buffer=buffer,
            target_net_updater=objectives.SoftUpdate(self.loss, tau=0.005),
            offline_steps=0,
            device=self.device,
            compile_loss=mode != "eager",
            auto_log_optim_steps=False,
        )
        update: Call = trainer.update
        return update

    def time_eager(self, *_: Any) -> None:
        self.call()

    @attributes(
        param_names=["mode", "device"], params=[["default"], DEVICES], rounds=1, timeout=1200
    )
    def time_compiled(self, *_: Any) -> None:
        self.call()


class Telemetry(Workload):
    """What `PPOTrainer` computes for its log from a batch of 128 x 10 steps."""

    version = "1"
    param_names = ["telemetry"]
    params = [["minimal", "standard"]]
    gate: Points = []

    def build(self, telemetry: str) -> Call:
        skips.require_release("0.15", "PPOTrainer's telemetry")
        self.batch = nets.trajectories(128, 10, nets.OBSERVATIONS)
        self.batch["is_init"] = self.batch["next", "done"].roll(1, 1)
        self.batch["collector", "traj_ids"] = torch.arange(128).view(128, 1).repeat(1, 10)
        collector = SimpleNamespace(
            init_random_frames=0,
            update_policy_weights_=lambda *_: None,
            shutdown=lambda: None,
            stats=lambda: {"frames": 1280, "batches": 1},
        )
        self.trainer = skips.api(_ALGORITHMS, "PPOTrainer", "0.10")(
            collector=collector,
            total_frames=1280,
            frame_skip=1,
            optim_steps_per_batch=1,
            loss_module=losses.ClipPPO().make()[0],
            optimizer=None,
            progress_bar=False,
            add_gae=False,
            log_actions=False,
            telemetry=telemetry,
        )
        self.trainer.collected_frames = 1280

        def log() -> None:
            # The trainer keeps every value that it has logged.
            self.trainer._log_dict.clear()
            self.trainer._pre_steps_log_hook(self.batch)

        return log

    def time_log(self, *_: Any) -> None:
        self.call()


class Resume(Workload):
    """A trainer loads a checkpoint with 200,000 transitions, and takes the first sample of them."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        part = partial(skips.api, "torchrl.trainers", since="0.8")
        file = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()), "trainer.pt")
        self.cleanup.enter_context(mock.patch.dict(os.environ, CKPT_BACKEND="torch"))
        collector = collector_class("single")(
            IdleEnv(4), collection.policy("cpu"), frames_per_batch=4, total_frames=-1
        )
        self.cleanup.callback(collector.shutdown)
        trainer = part("Trainer")(
            collector=collector,
            total_frames=4,
            frame_skip=1,
            optim_steps_per_batch=1,
            loss_module=nets.trunk(),
            progress_bar=False,
            save_trainer_file=file,
        )
        self.buffer = data.TensorDictReplayBuffer(storage=data.LazyTensorStorage(200_000))
        part("ReplayBufferTrainer")(self.buffer, batch_size=256).register(trainer)
        self.buffer.extend(nets.transitions(200_000))
        trainer.save_trainer(force_save=True)

        def resume() -> Any:
            trainer.load_from_file(file)
            return self.buffer.sample(256)

        return resume

    def time_resume(self) -> None:
        self.call()


class AdaptiveRate(Workload):
    """`KLAdaptiveLR` halves the learning rate after a large divergence, and doubles it again."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        optimizer = torch.optim.Adam(nets.trunk().parameters(), 1e-3)
        scheduler = skips.api("torchrl.objectives", "KLAdaptiveLR", "0.14")(
            optimizer, 0.01, factor=2.0
        )

        def rate_after(divergence: Any) -> Any:
            scheduler.step(divergence)
            return scheduler.get_last_lr()[0]

        divergences = torch.tensor([0.1, 0.001]).unbind()
        return lambda: [rate_after(divergence) for divergence in divergences]

    def time_step(self, *_: Any) -> None:
        self.call()
