"""TorchRL's ready-made networks, on plain tensors and without gradients."""

from functools import partial
from typing import Any

import torch

from .support import absent, real, skips
from .support import networks as nets
from .support.devices import DEVICES
from .support.figures import attributes
from .support.workload import Call, Points, Sizes, Workload

with absent.tolerated():
    from torchrl import modules

_recent = partial(skips.api, "torchrl.modules")
_AGENTS = 4
_VECTOR, _ACTION, _IMAGE = (nets.OBSERVATIONS,), (nets.ACTIONS,), (3, 64, 64)


class _Forward(Workload):
    param_names = ["network", "device"]
    gate: Points = []
    table: dict[str, tuple[Any, ...]]
    """A function that makes the network, then the shape of one row of each input."""
    batch = 8
    sizes: Sizes = {"batch": real.BATCH}

    def build(self, name: str) -> Call:
        make, *shapes = self.table[name]
        self.cleanup.enter_context(torch.no_grad())
        network, inputs = make(), [torch.rand(self.batch, *shape) for shape in shapes]
        # Lazy layers get their weights here, the same for each device.
        network(*inputs)
        self.inputs = [tensor.to(self.device) for tensor in inputs]
        return partial(network.to(self.device), *self.inputs)

    def time_forward(self, *_: Any) -> None:
        self.call()


def _dueling_mlp() -> Any:
    return skips.api("torchrl.modules.models", "DuelingMlpDQNet", "0.10")(nets.ACTIONS)


class Network(_Forward):
    """Eight rows of 8 numbers, or of 3 x 64 x 64 pixels."""

    version = "1"
    table = {
        "conv": (lambda: modules.ConvNet(3, num_cells=[8, 8], strides=2), _IMAGE),
        "conv3d": (lambda: modules.Conv3dNet(3, num_cells=[8, 8], strides=2), (3, 8, 32, 32)),
        "dueling_mlp": (_dueling_mlp, _VECTOR),
        "dueling_cnn": (lambda: modules.DuelingCnnDQNet(nets.ACTIONS), _IMAGE),
        "ddpg_mlp_actor": (lambda: modules.DdpgMlpActor(nets.ACTIONS), _VECTOR),
        "ddpg_mlp_critic": (lambda: modules.DdpgMlpQNet(), _VECTOR, _ACTION),
        "ddpg_cnn_actor": (lambda: modules.DdpgCnnActor(nets.ACTIONS), _IMAGE),
        "ddpg_cnn_critic": (lambda: modules.DdpgCnnQNet(), _IMAGE, _ACTION),
        "noisy": (lambda: modules.NoisyLinear(nets.OBSERVATIONS, nets.WIDTH), _VECTOR),
        "noisy_lazy": (lambda: modules.NoisyLazyLinear(nets.WIDTH), _VECTOR),
        "squeeze": (lambda: modules.Squeeze2dLayer(), (nets.WIDTH, 1, 1)),
    }
    params = [list(table), DEVICES]


def _team_mlp(centralized: bool, share_params: bool) -> tuple[Any, ...]:
    options = {
        "centralized": centralized,
        "share_params": share_params,
        "depth": 2,
        "num_cells": nets.WIDTH,
    }
    return lambda: modules.MultiAgentMLP(*_VECTOR, *_ACTION, _AGENTS, **options), (
        _AGENTS,
        *_VECTOR,
    )


class Team(_Forward):
    """Eight rows of four agents."""

    version = "1"
    table = {
        "shared": _team_mlp(False, True),
        "separate": _team_mlp(False, False),
        "centralized": _team_mlp(True, False),
        "conv": (
            lambda: modules.MultiAgentConvNet(
                _AGENTS, False, False, in_features=3, num_cells=[8, 8]
            ),
            (_AGENTS, 3, 32, 32),
        ),
        "vdn_mixer": (lambda: modules.VDNMixer(_AGENTS, "cpu"), (_AGENTS, 1)),
    }
    params = [list(table), DEVICES]
    gate: Points = [{"network": "separate"}]


def _with_scan(layer: Any) -> Any:
    skips.require_release("0.13", "use_scan")
    return layer(*_VECTOR, 64, use_scan=True)


def _block_gru(name: str, **options: Any) -> Any:
    return _recent(name, "0.14")(*_VECTOR, 64, projection_size=64, **options)


class RecurrentLayer(_Forward):
    """The recurrent layers that are written in Python: a step of eight rows, or 32 steps."""

    version = "1"
    _steps = (32, *_VECTOR)
    table = {
        "lstm_cell": (lambda: modules.LSTMCell(*_VECTOR, 64), _VECTOR),
        "gru_cell": (lambda: modules.GRUCell(*_VECTOR, 64), _VECTOR),
        "lstm_scan": (lambda: _with_scan(modules.LSTM), _steps),
        "gru_scan": (lambda: _with_scan(modules.GRU), _steps),
        "block_gru_cell": (lambda: _block_gru("DreamerV3BlockGRUCell"), _VECTOR),
        "block_gru": (lambda: _block_gru("DreamerV3BlockGRU"), _steps),
        "block_gru_scan": (
            lambda: _block_gru("DreamerV3BlockGRU", recurrent_backend="scan"),
            _steps,
        ),
    }
    params = [list(table), DEVICES]


def _gpt2(actor: Any) -> Any:
    skips.optional("transformers")
    config = modules.DecisionTransformer.DTConfig(n_embd=32, n_layer=1, n_head=2, n_inner=64)
    return actor(*_VECTOR, *_ACTION, config).eval()


class DecisionTransformer(_Forward):
    """Eight windows of 20 steps, through a GPT-2 of one layer and width 32."""

    version = "1"
    _window = (20, *_VECTOR), (20, *_ACTION), (20, 1)
    table = {
        "offline": (lambda: _gpt2(modules.DTActor), *_window),
        "online": (lambda: _gpt2(modules.OnlineDTActor), *_window),
    }
    params = [list(table), DEVICES]


class Flow(Workload):
    """64 actions, each from ten Euler steps of a flow."""

    version = "1"
    param_names = ["device"]
    params = [DEVICES]
    gate: Points = []

    def build(self, mode: str = "eager") -> Call:
        self.velocity = modules.MLP(21, nets.ACTIONS, 1, 64).to(self.device)
        model = _recent("FlowMatchingModel", "0.15")(self.velocity, nets.ACTIONS).to(self.device)
        self.inputs = (
            torch.randn(64, 16).to(self.device),
            torch.randn(64, nets.ACTIONS).to(self.device),
        )
        self.cleanup.enter_context(torch.no_grad())
        if mode != "eager":
            skips.require_compiler()
            model = self.compile(model, mode=mode, fullgraph=True)
        return partial(model, *self.inputs)

    def time_eager(self, *_: Any) -> None:
        self.call()

    @attributes(
        param_names=["mode", "device"], params=[["default"], DEVICES], rounds=1, timeout=1200
    )
    def time_compiled(self, *_: Any) -> None:
        self.call()
