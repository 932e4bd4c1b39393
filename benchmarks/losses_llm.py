"""Losses for language models, on a model so small that TorchRL's share of the time shows."""

from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule

from .support import absent, real
from .support import networks as nets
from .support.loss import Loss, RareLoss
from .support.skips import api, require_release
from .support.workload import Points, Sizes

with absent.tolerated():
    from torchrl.modules.distributions import discrete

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


class _OnTokens(Loss):
    batch, length = 8, 32
    sizes: Sizes = {"batch": real.CHATS, "length": real.TOKENS}

    def tokens(self) -> Any:
        return torch.randint(_VOCABULARY, (self.batch, self.length))

    def response_mask(self) -> Any:
        return (torch.arange(self.length) >= self.length // 2).repeat(self.batch, 1)

    def chats(self) -> Any:
        """Chats that are already tokens and have their masks."""
        entries = {
            ("history", "full"): self.tokens(),
            ("masks", "all_attention_mask"): torch.ones(self.batch, self.length, dtype=torch.bool),
            ("masks", "all_assistant_mask"): self.response_mask(),
        }
        return TensorDict(entries, [self.batch]).to_lazystack(0)

    def log_probs(self) -> Any:
        return -5 - torch.rand(self.batch, self.length)


class GRPO(_OnTokens):
    """Eight sequences of 32 tokens, half of them the response."""

    version = "1"
    loss_name, since = "GRPOLoss", "0.10"

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives.llm", self.loss_name, self.since)
        model, tokens = _TinyModel(), self.tokens()
        entries = {
            ("tokens", "full"): tokens,
            "response": self.response_mask(),
            "advantage": torch.randn(self.batch, 1, 1).repeat(1, self.length, 1),
        }
        batch = TensorDict(entries, [self.batch])
        with torch.no_grad():
            current = model.get_dist(batch).log_prob(tokens)
        batch["log_probs", "full"] = current + 0.1 * torch.randn_like(current)
        return loss_class(model, masking_strategy="generic"), batch


class DAPO(RareLoss, GRPO):
    """`DAPO`, on the batch of `GRPO`."""

    version = "1"
    loss_name, since = "DAPO", "0.11"

    def make(self) -> tuple[Any, Any]:
        require_release("0.14.1", "A DAPO that takes GRPO's arguments")
        return super().make()


class CISPO(RareLoss, GRPO):
    """`CISPOLoss`, on the batch of `GRPO`."""

    version = "1"
    loss_name, since = "CISPOLoss", "0.11"


class _TokenLogProbs(_TinyModel):
    def forward(self, batch: Any) -> Any:
        tokens = batch["history", "full"]
        chosen = self.module(tokens).log_softmax(-1).gather(-1, tokens.unsqueeze(-1)).squeeze(-1)
        return batch.set(("log_probs", "full"), chosen)


class SFT(RareLoss, _OnTokens):
    """With the penalty on the divergence from a reference model."""

    version = "1"
    gate: Points = [{}]

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives.llm", "SFTLoss", "0.10")
        loss = loss_class(_TokenLogProbs(), tokenizer=object(), kl_to_ref_coeff=0.1)
        return loss, self.chats().set(loss.tensor_keys.ref_log_prob, self.log_probs())


class Distillation(RareLoss, _OnTokens):
    """`DistillationLoss`, with the teacher's log-probabilities in the batch."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives.llm", "DistillationLoss", "0.14")
        loss = loss_class(_TokenLogProbs())
        return loss, self.chats().set(loss.tensor_keys.teacher_log_prob, self.log_probs())


class RewardModel(RareLoss, _OnTokens):
    """Eight pairs of sequences of 32 tokens."""

    version = "1"

    def make(self) -> tuple[Any, Any]:
        loss_class = api("torchrl.objectives.llm", "RewardModelLoss", "0.15")
        network = (
            _TinyModel()
            .module[:2]
            .extend([torch.nn.Flatten(), torch.nn.Linear(32 * self.length, 1)])
        )
        pairs = {(side, "input_ids"): self.tokens() for side in ("chosen", "rejected")}
        return loss_class(TensorDictModule(network, ["input_ids"], ["score"])), TensorDict(
            pairs, [self.batch]
        )
