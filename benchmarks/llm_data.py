"""Chats, tokens and rollouts of language models. No model or tokenizer is downloaded."""

import tempfile
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict, lazy_stack, set_list_to_stack

from .support import absent, collection, options, skips
from .support.toy_envs import IdleEnv
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data

_WORDS = ["end", "unknown", "ask", "answer"]


def _tokenizer() -> Any:
    """A token for each of `_WORDS`."""
    transformers, tokenizers = skips.optional("transformers"), skips.optional("tokenizers")
    vocabulary = {word: index for index, word in enumerate(_WORDS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "unknown"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="end", pad_token="end"
    )


class Chats(Workload):
    """Eight chats of four turns: into a `History`, out of it as text, and parsed back."""

    version = "1"
    param_names = ["operation"]
    params = [["from_chats", "with_content", "apply_chat_template", "from_text"]]
    gate: Points = []

    def build(self, operation: str) -> Call:
        history = skips.api("torchrl.data.llm", "History", "0.10")
        self.cleanup.enter_context(set_list_to_stack(True))
        turns = [("user", "ask ask"), ("assistant", "answer")] * 2
        if operation == "with_content":
            part = partial(data.ContentBase, type="text")
            chat = [{"role": who, "content": part(text=text)} for who, text in turns]
        else:
            chat = [{"role": who, "content": text} for who, text in turns]
        if operation in ("from_chats", "with_content"):
            return partial(history.from_chats, [chat] * 8)
        if operation == "from_text":
            written = "".join(f"<|im_start|>{who}\n{text}<|im_end|>\n" for who, text in turns)
            return partial(history.from_text, [written] * 8, chat_template_name="chatml_format")
        render = history.from_chats([chat] * 8).apply_chat_template
        return partial(render, tokenizer=_tokenizer(), chat_template_name="chatml_format")

    def time_chats(self, *_: Any) -> None:
        self.call()


class Tokenize(Workload):
    """64 prompts of 20 words, alone or with labels of 10, padded to 64 tokens."""

    version = "1"
    param_names = ["texts"]
    params = [["plain", "labelled"]]
    gate: Points = []

    def build(self, texts: str) -> Call:
        kind = data.TensorDictTokenizer if texts == "plain" else data.PromptTensorDictTokenizer
        sample = {"prompt": ["ask " * 20] * 64, "label": ["answer " * 10] * 64}
        return partial(kind(_tokenizer(), max_length=64, key="prompt"), sample)

    def time_tokenize(self, *_: Any) -> None:
        self.call()


class TokensToDisk(Workload):
    """The valid half of 1,024 sequences of 128 tokens goes to a memory map."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        folder = self.cleanup.enter_context(tempfile.TemporaryDirectory())
        entries = {"ids": torch.randint(1024, (1024, 128)), "valid": torch.arange(1024) % 2 == 0}
        store = data.TokenizedDatasetLoader.dataset_to_tensordict
        return partial(store, TensorDict(entries, [1024]), folder, "train", valid_mask_key="valid")

    def time_store(self) -> None:
        self.call()


class TopRewards(Workload):
    """A buffer's transform keeps the best two of eight answers to a prompt."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        selector = skips.api("torchrl.data.llm", "TopKRewardSelector", "0.10")
        self.buffer = data.ReplayBuffer(storage=data.LazyStackStorage(2))
        best = selector(8, 2, prompt_key="prompt", verbose=False)
        self.buffer.append_transform(best)
        outcomes = (
            {"reward": torch.full((3, 1), float(reward)), "done": torch.tensor([True])}
            for reward in range(8)
        )
        answers = [lazy_stack([TensorDict(prompt="ask", next=outcome)]) for outcome in outcomes]

        def select() -> None:
            # It never forgets a prompt's answers, and would select anew after each further one.
            best.queues.clear()
            for answer in answers:
                self.buffer.extend(answer)

        return select

    def time_extend(self) -> None:
        self.call()


class Rollout(Workload):
    """Four generated answers of 16 tokens become steps, and the KL coefficient is updated."""

    version = "1"
    param_names = ["controller"]
    params = [["constant", "adaptive"]]
    gate: Points = []

    def build(self, controller: str) -> Call:
        skips.optional("transformers")
        if controller == "constant":
            schedule = data.ConstantKLController(kl_coef=0.1)
        else:
            schedule = data.AdaptiveKLController(init_kl_coef=0.1, target=6, horizon=10**9)

        def reward_model(input_ids: Any, attention_mask: Any) -> Any:
            return None, attention_mask.sum(1).float()

        maker = data.RolloutFromModel(
            None, None, reward_model, max_new_tokens=16, kl_scheduler=schedule
        )
        generated = torch.randint(1000, (4, 48))
        prompts = data.PromptData(
            generated[:, :32], torch.ones(4, 32), torch.full((4,), 32), batch_size=[4]
        )

        def make_steps() -> Any:
            batch = prompts.mask_label()
            steps = maker.create_rollout_td(
                batch, generated, torch.zeros(4, 16, 1), torch.ones(4, 16)
            )
            maker.step_scheduler()
            return steps

        return make_steps

    def time_steps(self, *_: Any) -> None:
        self.call()


_YIELDS: options.Options = {
    "steps": ("0.10", {"dialog_turns_per_batch": 40}),
    "trajectories": ("0.10", {"yield_completed_trajectories": True}),
    "last_steps": ("0.10", {"yield_only_last_steps": True, "yield_completed_trajectories": True}),
}


class Collect(Workload):
    """`LLMCollector` on an env of one row without text: 40 steps, or an episode of 10."""

    version = "1"
    param_names = ["yields"]
    params = [list(_YIELDS)]
    gate: Points = []

    def build(self, yields: str) -> Call:
        collector = skips.api("torchrl.collectors.llm", "LLMCollector", "0.10")(
            IdleEnv(1), policy=collection.policy("cpu"), **options.keywords(_YIELDS, yields)
        )
        self.cleanup.callback(collector.shutdown)
        return partial(next, iter(collector))

    def time_batch(self, *_: Any) -> None:
        self.call()
