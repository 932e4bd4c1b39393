"""Graph breaks, recompilations and compile time under `torch.compile`, without `fullgraph`."""

import time
from abc import abstractmethod
from typing import Any

import torch

from . import losses
from .support import absent, figures
from .support.devices import DEVICES
from .support.skips import require_compiler
from .support.workload import Call, Points, SteadyState

with absent.tolerated():
    from torchrl.data import LazyTensorStorage, RandomSampler, ReplayBuffer

_LOSSES: dict[str, Any] = {
    loss.__name__: loss
    for loss in (
        *(losses.DQN, losses.DDPG, losses.SAC, losses.REDQ, losses.DeprecatedREDQ, losses.CQL),
        *(losses.TD3, losses.A2C, losses.ClipPPO, losses.Reinforce, losses.IQL),
    )
}


class _Traced(SteadyState):
    """The `eager` backend only traces. Breaks and recompilations do not depend on the backend."""

    warmup_calls = 0
    timeout = 1200

    @abstractmethod
    def subject(self, name: str) -> tuple[Call, Any]:
        """What to compile, and its argument."""

    def build(self, name: str, backend: str) -> Call:
        function, argument = self.subject(name)
        if backend == "inductor":
            require_compiler()
            # With caches on, the compile time would be that of reading a cache.
            self.cleanup.enter_context(torch.compiler.config.patch(force_disable_caches=True))
        compiled = self.compile(function, backend=backend)
        counters = torch._dynamo.utils.counters
        counters.clear()
        started = time.perf_counter()
        compiled(argument)
        self.seconds = time.perf_counter() - started
        # torch counts a branch on a tensor, and any break inside a loop, as "unimplemented".
        self.breaks = sum(sum(counters[kind].values()) for kind in ("graph_break", "unimplemented"))
        self.frames = counters["frames"]["total"]
        for _ in range(3):
            compiled(argument)
        self.recompilations = counters["frames"]["total"] - self.frames
        return lambda: compiled(argument)

    @figures.attributes(
        unit="graph breaks", version="2", judged="limit", invalid=[{"backend": "inductor"}]
    )
    def track_graph_breaks(self, *_: Any) -> int:
        return int(self.breaks)

    @figures.attributes(unit="recompilations", judged="limit", invalid=[{"backend": "inductor"}])
    def track_recompilations(self, *_: Any) -> int:
        """Frames compiled by the second to fourth call."""
        return int(self.recompilations)

    @figures.attributes(unit="seconds", judged="evidence")
    def track_compile_time(self, *_: Any) -> float:
        """The first call, with the compiler's caches off."""
        return self.seconds


class Loss(_Traced):
    version = "1"
    param_names = ["loss", "backend", "device"]
    params = [list(_LOSSES), ["eager", "inductor"], DEVICES]
    gate = [{"loss": ["DQN", "SAC", "ClipPPO"], "backend": "eager"}]

    def subject(self, name: str) -> tuple[Call, Any]:
        loss, batch = (part.to(self.device) for part in _LOSSES[name]().make())
        # The first call creates the value estimator, which cannot be traced.
        loss(batch)
        return loss, batch


class Replay(_Traced):
    version = "1"
    param_names = ["work", "backend", "device"]
    params = [["extend_and_sample"], ["eager", "inductor"], DEVICES]
    gate: Points = []

    def subject(self, name: str) -> tuple[Call, Any]:
        storage = LazyTensorStorage(100_000, device=self.device, compilable=True)
        buffer = ReplayBuffer(
            storage=storage, sampler=RandomSampler(), batch_size=3, compilable=True
        )

        def extend_and_sample(numbers: Any) -> Any:
            buffer.extend(numbers)
            return buffer.sample()

        return extend_and_sample, torch.randn(10_000, 1).to(self.device)
