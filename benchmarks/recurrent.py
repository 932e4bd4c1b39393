"""LSTM and GRU modules on sequences with resets: their back ends and options."""

from typing import Any

import torch
from tensordict import TensorDict

from .support import absent, real, skips
from .support.devices import DEVICES
from .support.figures import attributes
from .support.workload import Call, Points, Sizes, Workload, peakmem

with absent.tolerated():
    from torchrl import modules

CELLS = ["lstm", "gru"]
_SCAN, _TRITON = {"recurrent_backend": "scan"}, {"recurrent_backend": "triton"}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "pad": {},
    "scan": _SCAN,
    "triton": _TRITON,
    "scan_recompute": _SCAN | {"recurrent_recompute": "full"},
    "triton_recompute": _TRITON | {"recurrent_recompute": "full"},
    "no_resets": {},
    "two_layers": {"num_layers": 2},
    "dropout": {"num_layers": 2, "dropout": 0.1},
    "no_bias": {"bias": False},
    "bidirectional": {"bidirectional": True},
    "projection": {"proj_size": 32},
    "python_based": {"python_based": True},
    "auto": {"recurrent_backend": "auto"},
    "triton_bfloat16": _TRITON | {"recurrent_compute_dtype": torch.bfloat16},
    "triton_tf32": _TRITON | {"recurrent_matmul_precision": "tf32"},
}


class _Sequences(Workload):
    param_names = ["cell", "backend", "device"]
    gate: Points = []
    batch: int
    length: int
    sizes: Sizes = {"batch": real.SEQUENCES, "length": real.LENGTH}
    inputs, hidden, reset_rate = 32, 64, 0.03

    def prepare(self, cell: str, option: str) -> None:
        """Sets `module`, in recurrent mode, and `sequences` whose stored states are zero."""
        arguments = _ARGUMENTS[option]
        if "recurrent_backend" in arguments:
            skips.require_release("0.13", "recurrent_backend")
        if option.startswith("triton"):
            skips.optional("triton")
        if option in ("bidirectional", "projection"):
            skips.require_release("0.13", f"Support for {option} layers")
        module_class = modules.LSTMModule if cell == "lstm" else modules.GRUModule
        self.module = module_class(
            self.inputs, self.hidden, in_key="observation", out_key="features", **arguments
        ).to(self.device)
        shape = (self.batch, self.length)
        batch = TensorDict(observation=torch.randn(*shape, self.inputs), batch_size=shape)
        batch["is_init"] = torch.rand(*shape, 1) < self.reset_rate * (option != "no_resets")
        layers = arguments.get("num_layers", 1) * (1 + arguments.get("bidirectional", False))
        sizes = arguments.get("proj_size", self.hidden), self.hidden
        for key, size in zip(self.module.in_keys[1:-1], sizes, strict=False):
            batch[key] = torch.zeros(*shape, layers, size)
        self.sequences = batch.to(self.device)
        self.cleanup.enter_context(modules.set_recurrent_mode(True))

    def build(self, cell: str, option: str, mode: str = "eager") -> Call:
        self.prepare(cell, option)
        self.cleanup.enter_context(torch.no_grad())
        forward = self.module
        if mode != "eager":
            skips.require_compiler()
            self.warmup_calls, forward = 3, self.compile(forward, mode=mode)
        return lambda: forward(self.sequences.copy())["features"]


class Resets(_Sequences):
    """Forward on 4 sequences of 128 steps, with 512 hidden units. 3% of the steps are resets."""

    version = "1"
    params = [CELLS, ["pad", "scan"], DEVICES]
    batch, length, hidden = 4, 128, 512

    def time_eager(self, *_: Any) -> None:
        self.call()

    @attributes(
        param_names=["cell", "backend", "mode", "device"],
        params=[CELLS, ["pad", "scan"], ["default"], DEVICES],
        rounds=1,
        timeout=1200,
    )
    def time_compiled(self, *_: Any) -> None:
        self.call()


class Option(_Sequences):
    """Forward on 16 sequences of 64 steps, with one option changed."""

    version = "1"
    param_names = ["cell", "option", "device"]
    _on_gpu = ["triton_bfloat16", "triton_tf32"]
    _layers = ["two_layers", "dropout", "no_bias", "bidirectional", "projection"]
    params = [CELLS, ["no_resets", *_layers, "python_based", "auto", *_on_gpu], DEVICES]
    invalid: Points = [
        {"cell": "gru", "option": "projection"},
        {"option": _on_gpu, "device": "cpu"},
    ]
    gate: Points = [
        {"cell": "lstm", "option": "no_resets"},
        {"cell": "gru", "option": "python_based"},
    ]
    batch, length = 16, 64

    def time_forward(self, *_: Any) -> None:
        self.call()


class Training(_Sequences):
    """Forward and backward on 4 sequences of 300 steps. About one step in 300 is a reset."""

    version = "1"
    params = [CELLS, ["pad", "scan", "scan_recompute"], DEVICES]
    gate: Points = [{"measure": "time", "cell": "lstm", "backend": "pad"}]
    batch, length, reset_rate = 4, 300, 1 / 300
    warmup_calls = 1

    def build(self, cell: str, option: str, mode: str = "eager") -> Call:
        self.prepare(cell, option)

        def forward_and_backward() -> Any:
            self.module.zero_grad()
            features = self.module(self.sequences.copy())["features"]
            features.square().mean().backward()
            return features.detach()

        return forward_and_backward

    def time_backward(self, *_: Any) -> None:
        self.call()

    peakmem_backward = peakmem()
