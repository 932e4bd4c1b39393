"""Three small training programs. Each is a function that runs one iteration."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from tensordict.nn import TensorDictModule, TensorDictSequential

from . import absent, simulators
from . import networks as nets
from .bridges import collector_class

with absent.tolerated():
    from torchrl import data, modules, objectives

_FRAMES = 32
_UPDATES = 2


class Program:
    """PPO and SAC on Pendulum, DQN on CartPole: 32 frames, then two updates."""

    def __init__(self, algorithm: str, device: str, cleanup: ExitStack) -> None:
        self._device, self._cleanup = device, cleanup
        self._env = simulators.gymnasium_env(
            "CartPole-v1" if algorithm == "dqn" else "Pendulum-v1", device
        )
        self._env.set_seed(0)
        self._observations = self._env.observation_spec["observation"].shape[-1]
        self.iterate: Callable[[], Any] = getattr(self, f"_{algorithm}")()

    def _start(self, loss: Any, policy: Any) -> None:
        self.loss = loss.to(self._device)
        self._optimiser = torch.optim.Adam(loss.parameters(), 3e-4)
        collector = collector_class("single")(
            self._env,
            policy.to(self._device),
            frames_per_batch=_FRAMES,
            total_frames=-1,
            # Without it, batches come back on the CPU.
            device=None if self._device == "cpu" else self._device,
        )
        self._cleanup.callback(collector.shutdown)
        self._batches = iter(collector)

    def _optimise(self, batch: Any) -> Any:
        terms = self.loss(batch)
        total: Any = sum(value for key, value in terms.items() if key.startswith("loss"))
        self._optimiser.zero_grad()
        total.backward()
        self._optimiser.step()
        return terms.detach()

    def _ppo(self) -> Callable[[], Any]:
        actor = nets.small_policy(self._env.action_spec, self._observations)
        critic = modules.ValueOperator(nets.mlp(self._observations, 1, 2), ["observation"])
        self._start(objectives.ClipPPOLoss(actor, critic), actor)
        gae = objectives.value.GAE(gamma=0.99, lmbda=0.95, value_network=critic).to(self._device)

        def iterate() -> Any:
            batch = gae(next(self._batches))
            parts = torch.randperm(_FRAMES, device=self._device).chunk(_UPDATES)
            return [self._optimise(batch[part]) for part in parts][-1]

        return iterate

    def _sac(self) -> Callable[[], Any]:
        actor = nets.small_policy(self._env.action_spec, self._observations)
        network = nets.mlp(self._observations + 1, 1, 2)
        critic = TensorDictModule(network, ["observation", "action"], ["state_action_value"])
        self._start(objectives.SACLoss(actor, critic, action_spec=self._env.action_spec), actor)
        return self._off_policy()

    def _dqn(self) -> Callable[[], Any]:
        spec = self._env.action_spec
        actor = modules.QValueActor(nets.mlp(self._observations, 2, 2), spec=spec)
        exploring = TensorDictSequential(actor, modules.EGreedyModule(spec, eps_init=0.2))
        self._start(objectives.DQNLoss(actor, action_space=spec, delay_value=True), exploring)
        return self._off_policy()

    def _off_policy(self) -> Callable[[], Any]:
        targets = objectives.SoftUpdate(self.loss, tau=0.005)
        storage = data.LazyTensorStorage(1024, device=self._device)
        buffer = data.TensorDictReplayBuffer(storage=storage, batch_size=64)
        # Full from the start, so that no iteration is cheaper than the next.
        buffer.extend(next(self._batches).repeat(1024 // _FRAMES))

        def iterate() -> Any:
            buffer.extend(next(self._batches))
            for _ in range(_UPDATES):
                terms = self._optimise(buffer.sample())
                targets.step()
            return terms

        return iterate
