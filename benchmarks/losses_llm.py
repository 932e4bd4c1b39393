"""Losses for language models, on a model so small that TorchRL's share of the time shows."""

from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.modules.distributions import discrete

from .support import networks as nets
from .support.loss import Loss

_VOCABULARY = 256


class _TinyModel(TensorDictModule):
    def __init__(self) -> None:
        network = torch.nn.Sequential(
            torch.nn.Embedding(_VOCABULARY, 32),
            nets.CausalAttention(32),
            torch.nn.Linear(32, _VOCABULARY),
        )
        super().__init__(network, [("tokens", "full")], ["logits"])

    def get_dist(self, batch: Any, **_: Any) -> Any:
        logits = self(batch.copy())["logits"]
        return discrete.LLMMaskedCategorical(logits=logits, mask=batch["response"])


class GRPO(Loss):
    """Eight sequences of 32 tokens, half of them the response."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        # Slow to import, and needed by no other case.
        from torchrl.objectives.llm import GRPOLoss

        model, tokens = _TinyModel(), torch.randint(_VOCABULARY, (8, 32))
        entries = {
            ("tokens", "full"): tokens,
            "response": (torch.arange(32) >= 16).repeat(8, 1),
            "advantage": torch.randn(8, 1, 1).repeat(1, 32, 1),
        }
        batch = TensorDict(entries, [8])
        with torch.no_grad():
            current = model.get_dist(batch).log_prob(tokens)
        batch["log_probs", "full"] = current + 0.1 * torch.randn_like(current)
        return GRPOLoss(model, masking_strategy="generic"), batch
