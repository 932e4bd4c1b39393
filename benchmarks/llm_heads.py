"""Reward and value heads on a GPT-2 of one layer and width 32, with random weights."""

import tempfile
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict

from .support import absent, skips
from .support.devices import DEVICES
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import modules


class Head(Workload):
    """Eight sequences of 32 tokens."""

    version = "1"
    param_names = ["head", "device"]
    params = [["actor_value", "reward", "gpt2_reward"], DEVICES]
    gate: Points = []

    def build(self, head: str) -> Call:
        transformers = skips.optional("transformers")
        special = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
        config = transformers.GPT2Config(
            vocab_size=256, n_embd=32, n_layer=1, n_head=2, num_labels=1, **special
        )
        self.tokens = torch.randint(1, 256, (8, 32)).to(self.device)
        inputs = {"input_ids": self.tokens, "attention_mask": torch.ones_like(self.tokens)}
        self.cleanup.enter_context(torch.no_grad())
        if head == "gpt2_reward":
            skips.require_release("0.13.3", "GPT2RewardModel's pad_token_id")
            with tempfile.TemporaryDirectory() as folder:
                transformers.GPT2LMHeadModel(config).save_pretrained(folder)
                model = skips.api("torchrl.modules.models", "GPT2RewardModel", "0.10")(folder, 0)
            score = partial(model.eval().to(self.device), **inputs)
            return lambda: score()[1]
        if head == "reward":
            wrapper = skips.api("torchrl.modules.llm", "HFRewardModelWrapper", "0.14")
            network, key = transformers.GPT2ForSequenceClassification(config), "reward"
            model = wrapper(network, token_key="input_ids", attention_mask_key="attention_mask")
        else:
            config.return_dict = False
            model, key = (
                modules.LMHeadActorValueOperator(transformers.GPT2LMHeadModel(config)),
                "state_value",
            )
        model, batch = model.eval().to(self.device), TensorDict(inputs, [8])
        return lambda: model(batch.copy())[key]

    def time_score(self, *_: Any) -> None:
        self.call()
