"""The base class of the losses: a subclass only says how to make the loss and its batch."""

from abc import abstractmethod
from typing import Any

import torch

from . import networks as nets
from . import real
from .devices import DEVICES
from .figures import attributes
from .skips import require_compiler
from .workload import Call, Points, Sizes, Workload, peakmem

PASSES = ["forward", "backward"]


def _in_a_new_step(evaluate: Call) -> Call:
    """Frees the last call's outputs. While they await a backward pass, no graph is replayed."""

    def step(batch: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return evaluate(batch)

    return step


class Loss(Workload):
    """The loss of one batch, on small networks. `backward` adds the backward pass."""

    param_names = ["pass", "device"]
    params = [PASSES, DEVICES]
    gate: Points = [{"measure": "time", "pass": "backward"}]
    batch, observations = 128, nets.OBSERVATIONS
    sizes: Sizes = {"batch": real.BATCH, "observations": real.OBSERVATIONS}
    """`make` must read these, as `transitions` does, or the class must declare its own."""

    writes_to_batch = False

    @abstractmethod
    def make(self) -> tuple[Any, Any]:
        """The loss module and a batch for it, on the CPU."""

    def transitions(self, *steps: int) -> Any:
        return nets.transitions(self.batch, *steps, observations=self.observations)

    def discrete_transitions(self) -> Any:
        return nets.discrete_transitions(self.batch, observations=self.observations)

    def build(self, passes: str, mode: str = "eager") -> Call:
        loss, batch = self.make()
        self.loss, batch = loss.to(self.device), batch.to(self.device)
        self.throughput = "samples", len(batch)
        evaluate: Call = self._on_a_copy if self.writes_to_batch else self.loss
        # The first call creates the value estimator, which cannot be traced.
        evaluate(batch)
        self.warmup_calls = 1 if mode == "eager" else 3
        if mode != "eager":
            require_compiler()
            evaluate = self.compile(self.loss, mode=mode, fullgraph=True)
        if mode == "reduce-overhead":
            evaluate = _in_a_new_step(evaluate)
        if passes == "forward":
            return lambda: evaluate(batch)
        parameters = list(self.loss.parameters())

        def forward_and_backward() -> Any:
            for parameter in parameters:
                parameter.grad = None
            terms = evaluate(batch)
            total: Any = sum(value for key, value in terms.items() if key.startswith("loss"))
            total.backward()
            return terms

        return forward_and_backward

    def _on_a_copy(self, batch: Any) -> Any:
        return self.loss(batch.copy())

    def outputs(self) -> Any:
        terms = super().outputs()
        return terms, {name: parameter.grad for name, parameter in self.loss.named_parameters()}

    def time_eager(self, *_: Any) -> None:
        self.call()

    peakmem_eager = peakmem()


class RareLoss(Loss):
    """A loss with one timing on each device, forward and backward, in the full profile."""

    params = [["backward"], DEVICES]
    gate: Points = []
    peakmem_eager = None  # type: ignore[assignment]


class CompiledLoss(Loss):
    """A loss that is also measured under `torch.compile`."""

    gate: Points = [{"measure": "time"}]

    @attributes(
        param_names=["pass", "mode", "device"],
        params=[PASSES, ["default", "reduce-overhead"], DEVICES],
        # reduce-overhead means CUDA graphs.
        invalid=[{"mode": "reduce-overhead", "device": "cpu"}],
        quick=[],
        gate=[],
        rounds=1,
        timeout=1200,
    )
    def time_compiled(self, *_: Any) -> None:
        self.call()
