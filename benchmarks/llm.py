"""Log-probabilities of chats under a real language model."""

from typing import Any

import tensordict
import torch
from tensordict import TensorDict

from .support.devices import DEVICES
from .support.skips import Skip, optional
from .support.workload import Call, Points, Workload

_MODELS = {
    "smollm2_135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "qwen2_5_05b": "Qwen/Qwen2.5-0.5B",
}
_SHORT = ["Which way does the cart move?", "To the left, then it stops."]
_LONG = [
    "The pole leans a little to the right and the cart is near the edge of the track.",
    "Push right just long enough to get under the pole, then ease back towards the middle "
    "of the track before the episode ends.",
]


def _download(name: str) -> str:
    hub = optional("huggingface_hub")
    try:
        return str(hub.snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    except OSError as error:
        raise Skip(f"the optional model {name} could not be downloaded") from error


class TransformersWrapper(Workload):
    """Four two-turn chats of uneven length, without generation."""

    version = "1"
    param_names = ["model", "batching", "device"]
    params = [["smollm2_135m", "qwen2_5_05b"], ["packed", "padded"], DEVICES]
    gate: Points = []
    rounds = 1
    timeout = 1200

    def build(self, model: str, batching: str) -> Call:
        transformers = optional("transformers")
        # Slow to import, and needed by no other case.
        from torchrl.data.llm import History
        from torchrl.modules import llm

        folder = _download(_MODELS[model])
        network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self.cleanup.enter_context(tensordict.set_list_to_stack(True))
        self.cleanup.enter_context(torch.device(self.device))
        wrapper = llm.TransformersWrapper(
            network.to(self.device),
            tokenizer=transformers.AutoTokenizer.from_pretrained(folder),
            generate=False,
            pad_model_input=batching == "padded",
            pad_output=False,
        )
        chats = History(
            role=[["user", "assistant"]] * 4, content=[_SHORT, _LONG] * 2, batch_size=(4, 2)
        )
        history = llm.ChatHistory(full=chats, batch_size=(4,))
        batch = TensorDict({"history": history}, [4]).to_lazystack(0)
        return lambda: wrapper(batch.copy())

    def time_log_probs(self, *_: Any) -> None:
        self.call()
