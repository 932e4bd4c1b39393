"""`TransformerModule`, with four layers of width 256."""

from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictSequential

from .support import absent, skips
from .support import networks as nets
from .support.devices import DEVICES
from .support.toy_envs import IdleEnv
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import envs, modules


class Transformer(Workload):
    """Eight envs: 16 steps with the cache, a window of 32 steps, or a rollout of 16 steps."""

    version = "1"
    param_names = ["work", "device"]
    params = [["steps", "steps_autocast", "window", "rollout"], DEVICES]
    gate: Points = []

    def build(self, work: str) -> Call:
        module_class = skips.api("torchrl.modules", "TransformerModule", "0.15")
        self.module = module_class(
            *(nets.OBSERVATIONS, 256, 4),
            num_heads=8,
            max_seq_len=64,
            in_key="observation",
            out_key="features",
        ).to(self.device)
        self.cleanup.enter_context(torch.no_grad())
        if work == "rollout":
            head = TensorDictModule(nets.mlp(256, nets.ACTIONS, 0), ["features"], ["action"])
            policy = TensorDictSequential(self.module, head.to(self.device))
            env = envs.TransformedEnv(IdleEnv(8, device=self.device), envs.InitTracker())
            return lambda: env.rollout(16, policy, break_when_any_done=False)
        shape = (8, 32 if work == "window" else 16)
        starts = (torch.arange(shape[1]) % 16 == 0).view(-1, 1).repeat(8, 1, 1)
        entries = {"observation": torch.randn(*shape, nets.OBSERVATIONS), "is_init": starts}
        batch = TensorDict(entries, shape).to(self.device)
        if work == "window":
            self.cleanup.enter_context(modules.set_recurrent_mode(True))
            return lambda: self.module(batch.copy())
        if work == "steps_autocast":
            self.cleanup.enter_context(torch.autocast(self.device, torch.bfloat16))
        steps = batch.unbind(1)
        return lambda: torch.stack([self.module(step.copy()) for step in steps], 1)

    def time_forward(self, *_: Any) -> None:
        self.call()
