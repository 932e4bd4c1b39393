"""Transforms that change what a step or a reset of the env is."""

from functools import partial
from typing import Any

import torch
from tensordict.nn import TensorDictModule

from .support import absent, simulators, skips
from .support import networks as nets
from .support.devices import DEVICES
from .support.toy_envs import IdleEnv
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data, envs, modules

_recent = partial(skips.api, "torchrl.envs.transforms")


class Decisions(Workload):
    """25 decisions of a policy, each of which is one or five steps of the env."""

    version = "1"
    param_names = ["transform", "steps", "device"]
    params = [["multi_action", "closed_loop", "macro"], [1, 5], DEVICES]
    invalid: Points = [{"transform": "macro", "steps": 1}]
    gate: Points = []

    def build(self, name: str, steps: int) -> Call:
        self.base = IdleEnv(device=self.device)
        self.base._lengths += 1000
        action, key = self.base.action_spec.rand(), "action"
        if name == "multi_action":
            env = envs.TransformedEnv(self.base, envs.MultiAction(stack_rewards=True))
            action = action.repeat(steps, 1)
        elif name == "macro":
            macro = _recent("MacroPrimitiveTransform", "0.13")(macro_steps=steps, execute=True)
            env = envs.TransformedEnv(self.base, macro)
            action = _recent("TargetMacroAction", "0.13").move(action, steps=steps)[0]
        else:
            closed_loop, key = _recent("ClosedLoopMultiAction", "0.15"), "command"
            follow = TensorDictModule(torch.nn.Identity(), [key], ["action"])
            commands = data.Composite(command=data.Bounded(-1, 1, (nets.ACTIONS,)))
            controller = modules.LowLevelController(follow, commands.to(self.device))
            env = closed_loop.from_env(self.base, controller, steps=steps)
        return partial(env.rollout, 25, TensorDictModule(lambda: action, [], [key]))

    def time_rollout(self, *_: Any) -> None:
        self.call()


class _SelfResettingEnv(IdleEnv):
    def _step(self, tensordict: Any) -> Any:
        following = super()._step(tensordict)
        self._steps = self._steps * ~following["done"]
        return following


class AutoReset(Workload):
    """32 steps of four envs that reset themselves: idle ones, or gymnasium's CartPoles."""

    version = "1"
    param_names = ["env", "device"]
    params = [["idle", "gymnasium"], DEVICES]
    gate: Points = []

    def build(self, kind: str) -> Call:
        if kind == "idle":
            # The metaclass of envs takes this argument, and adds the transform.
            env = _SelfResettingEnv(4, device=self.device, auto_reset=True)  # type: ignore[call-arg]
        else:
            gymnasium = skips.optional("gymnasium")
            poles = [partial(gymnasium.make, "CartPole-v1", max_episode_steps=8)] * 4
            vector = gymnasium.vector.SyncVectorEnv(poles, autoreset_mode="SameStep")
            env = envs.GymWrapper(vector, device=self.device)
            env.set_seed(0)
        return partial(env.rollout, 32, break_when_any_done=False)

    def time_rollout(self, *_: Any) -> None:
        self.call()


class EndOfLife(Workload):
    """`EndOfLifeTransform`'s part of a step of Pong, without the emulator."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        transform = envs.EndOfLifeTransform()
        self.env = simulators.short_pong().append_transform(transform)
        self.cleanup.callback(self.env.close)
        step = self.env.rand_step(self.env.reset())
        following = step["next"].exclude("lives", "end-of-life")
        step["lives"] += 1
        return lambda: transform._step(step, following.copy())

    def time_step(self, *_: Any) -> None:
        self.call()
