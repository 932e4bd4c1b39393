"""Policies at work: actors, their distributions, exploration and memory."""

from typing import Any

import torch
from tensordict import TensorDict

from .support import absent, real
from .support import networks as nets
from .support.devices import DEVICES
from .support.workload import Call, Sizes, Workload

with absent.tolerated():
    from torchrl import data, modules
    from torchrl.envs import ExplorationType, set_exploration_type


def _inference(workload: Workload, policy: Any, batch: Any) -> Call:
    workload.cleanup.enter_context(torch.no_grad())
    workload.cleanup.enter_context(set_exploration_type(ExplorationType.RANDOM))
    policy, batch = policy.to(workload.device), batch.to(workload.device)
    return lambda: policy(batch.copy())


class Actor(Workload):
    version = "1"
    param_names = ["actor", "batch", "device"]
    params = [["deterministic", "gaussian", "categorical", "greedy"], [1, 256], DEVICES]
    gate = [{"actor": ["gaussian", "categorical", "greedy"], "batch": 1}]
    observations = nets.OBSERVATIONS
    sizes = {"batch": real.ENVS, "observations": real.OBSERVATIONS}

    def build(self, kind: str, batch: int) -> Call:
        size = self.observations
        make: dict[str, Call] = {
            "deterministic": lambda: nets.deterministic_actor(size),
            "gaussian": lambda: nets.small_policy(data.Bounded(-1, 1, (nets.ACTIONS,)), size),
            "categorical": lambda: nets.categorical_actor(size, return_log_prob=True),
            "greedy": lambda: nets.greedy_actor(size),
        }
        actor, steps = make[kind](), nets.transitions(batch, observations=size)
        return _inference(self, actor, steps.select("observation"))

    def time_act(self, *_: Any) -> None:
        self.call()


class Distribution(Workload):
    """Make a distribution over 256 rows, draw from it, and take the log-probability."""

    version = "1"
    param_names = ["distribution", "device"]
    params = [
        [
            *("tanh_normal", "truncated_normal", "one_hot", "masked_categorical"),
            *("normal", "delta", "tanh_delta", "masked_one_hot", "ordinal", "one_hot_ordinal"),
        ],
        DEVICES,
    ]
    gate = [{"distribution": ["tanh_normal", "masked_categorical"]}]
    batch, actions = 256, nets.ACTIONS
    sizes = {"batch": real.BATCH, "actions": real.ACTIONS}

    def build(self, kind: str) -> Call:
        numbers = torch.randn(self.batch, self.actions).to(self.device) / 2
        scale, allowed = torch.ones_like(numbers), numbers > numbers.amin(-1, keepdim=True)
        make: dict[str, Call] = {
            "tanh_normal": lambda: modules.TanhNormal(numbers, scale),
            "truncated_normal": lambda: modules.TruncatedNormal(numbers, scale),
            "one_hot": lambda: modules.OneHotCategorical(logits=numbers),
            "masked_categorical": lambda: modules.MaskedCategorical(logits=numbers, mask=allowed),
            "normal": lambda: modules.IndependentNormal(numbers, scale),
            "delta": lambda: modules.Delta(numbers),
            "tanh_delta": lambda: modules.TanhDelta(numbers),
            "masked_one_hot": lambda: modules.MaskedOneHotCategorical(numbers, mask=allowed),
            "ordinal": lambda: modules.Ordinal(numbers),
            "one_hot_ordinal": lambda: modules.OneHotOrdinal(numbers),
        }

        def draw() -> Any:
            distribution = make[kind]()
            action = distribution.sample()
            return action, distribution.log_prob(action)

        return draw

    def time_draw(self, *_: Any) -> None:
        self.call()


class Exploration(Workload):
    """Noise on 16 actions, without the actor."""

    version = "1"
    param_names = ["noise", "device"]
    params = [["epsilon_greedy", "gaussian", "ornstein_uhlenbeck"], DEVICES]
    gate = [{"noise": ["epsilon_greedy", "ornstein_uhlenbeck"]}]
    batch = 16
    sizes = {"batch": real.ENVS}

    def build(self, noise: str) -> Call:
        spec = data.Bounded(-1, 1, (nets.ACTIONS,), device=self.device)
        if noise == "epsilon_greedy":
            spec = data.OneHot(nets.ACTIONS, device=self.device)
            module = modules.EGreedyModule(spec, eps_init=0.5)
        elif noise == "gaussian":
            module = modules.AdditiveGaussianModule(spec)
        else:
            module = modules.OrnsteinUhlenbeckProcessModule(spec)
        self.actions = spec.rand((self.batch,))
        starts = torch.zeros(self.batch, 1, dtype=torch.bool)
        return _inference(
            self, module, TensorDict(action=self.actions, is_init=starts, batch_size=self.batch)
        )

    def time_explore(self, *_: Any) -> None:
        self.call()


class Recurrent(Workload):
    """16 rows with 64 hidden units: one step, or 64 steps of which about one in 20 is a reset."""

    version = "1"
    param_names = ["cell", "mode", "device"]
    params = [["lstm", "gru"], ["step", "sequence"], DEVICES]
    batch, length, hidden = 16, 64, 64
    sizes: Sizes = {"batch": real.SEQUENCES, "length": (real.LENGTH, {"mode": ["sequence"]})}

    def build(self, cell: str, mode: str) -> Call:
        module_class = modules.LSTMModule if cell == "lstm" else modules.GRUModule
        self.module = module_class(
            nets.OBSERVATIONS, self.hidden, in_key="observation", out_key="features"
        )
        shape = (self.batch, self.length) if mode == "sequence" else (self.batch,)
        batch = nets.transitions(*shape).select("observation")
        batch["is_init"] = torch.rand(*shape, 1) < 0.05
        for key in set(self.module.in_keys) - set(batch.keys()):
            batch[key] = torch.zeros(*shape, 1, self.hidden)
        self.cleanup.enter_context(modules.set_recurrent_mode(mode == "sequence"))
        return _inference(self, self.module, batch)

    def time_forward(self, *_: Any) -> None:
        self.call()
